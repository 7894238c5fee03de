import torch
from torch import Tensor


def fill(out: Tensor, value: float) -> None:
    # `fill_` refuses a value that overflows a float dtype, where a conversion gives an infinity.
    out.copy_(torch.tensor(value, dtype=torch.float64).to(out.dtype))
