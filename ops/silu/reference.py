import torch
from torch import Tensor

from ..common.maths import widen


def silu(input: Tensor, out: Tensor) -> None:
    out.copy_(torch.nn.functional.silu(widen(input)))
