from torch import Tensor

from ..common.formats import Layout
from ..common.lookup import look_up
from ..common.maths import widen
from ..common.packed import dequantize_packed


def quantized_embedding(
    ids: Tensor, packed: Tensor, out: Tensor, layout: Layout, vocab_size: int, scale: float
) -> None:
    table = dequantize_packed(packed, vocab_size, layout, 0, None).to(widen(out).dtype)
    look_up(ids, table, scale, out)
