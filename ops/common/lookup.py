"""What the embeddings' references share."""

from torch import Tensor

from .maths import signed, widen


def look_up(ids: Tensor, table: Tensor, scale: float, out: Tensor) -> None:
    ids = signed(ids).long()
    in_table = (ids >= 0) & (ids < len(table))
    out.zero_()
    out[in_table] = (widen(table[ids[in_table]]) * scale).to(out.dtype)
