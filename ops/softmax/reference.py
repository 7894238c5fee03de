from torch import Tensor

from ..common.maths import widen


def softmax(input: Tensor, out: Tensor) -> None:
    probabilities = widen(input).softmax(-1)
    # In a long row torch's softmax loses the small terms of its sum, and `sum` does not.
    out.copy_(probabilities / probabilities.sum(-1, keepdim=True))
