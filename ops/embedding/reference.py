from torch import Tensor

from ..common.lookup import look_up


def embedding(ids: Tensor, weight: Tensor, out: Tensor, scale: float) -> None:
    look_up(ids, weight, scale, out)
