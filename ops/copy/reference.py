from torch import Tensor


def copy(input: Tensor, out: Tensor) -> None:
    out.copy_(input)
