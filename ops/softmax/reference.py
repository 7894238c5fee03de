from torch import Tensor

from ..common.maths import widen


def softmax(input: Tensor, out: Tensor) -> None:
    shares = widen(input).softmax(-1)
    # In a long row torch's softmax loses the small terms of its sum, and `sum` does not.
    out.copy_(shares / shares.sum(-1, keepdim=True))
