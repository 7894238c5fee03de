"""Turns the scheduler's chunks into the tensors that the operators take."""

from array import array
from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from .._models.step import Batch, LastTokens
from .pages import PAGE_SIZE, pages_for
from .scheduler import Chunk
from .transfers import upload, upload_batch

NO_SLOT = -1  # the cache writers skip it
NOT_YET_KNOWN = 0  # in place of a token that is still on the device
_TYPE_CODES = {torch.int32: "i", torch.int64: "q"}
_DTYPES = {code: dtype for dtype, code in _TYPE_CODES.items()}

BatchArrays = dict[str, "array[int]"]  # the values of each of a Batch's tensors, in one axis


def _as_tensor(values: "array[int]") -> Tensor:
    return torch.frombuffer(values, dtype=_DTYPES[values.typecode])


def integers(values: Sequence[int], dtype: torch.dtype) -> Tensor:
    """As `torch.tensor` on the host, and several times as fast."""
    return _as_tensor(array(_TYPE_CODES[dtype], values))


def _joined_rows(rows: Sequence[list[int]], width: int) -> "array[int]":
    table = array("i", [0]) * (len(rows) * width)
    for number, row in enumerate(rows):
        values = array("i", row[:width])
        table[number * width : number * width + len(values)] = values
    return table


def padded_table(rows: Sequence[list[int]], width: int) -> Tensor:
    """int32 `[len(rows), width]` on the host. Rows are cut, or filled with zeros."""
    return _as_tensor(_joined_rows(rows, width)).view(len(rows), width)


def table_width(chunks: list[Chunk]) -> int:
    return pages_for(max(chunk.stop for chunk in chunks))


def batch_arrays(chunks: list[Chunk], width: int, padding: int = 0) -> BatchArrays:
    """`padding` adds sequences of one token that read and write no page."""
    token_ids: list[int] = []
    positions: list[int] = []
    slots: list[int] = []
    query_ends = [0]
    for sequence, start, stop in chunks:
        token_ids += sequence.token_ids[start:stop] or [NOT_YET_KNOWN]
        positions += range(start, stop)
        slots_of_pages: list[int] = []
        for page in sequence.pages[start // PAGE_SIZE : pages_for(stop)]:
            slots_of_pages += range(page * PAGE_SIZE, (page + 1) * PAGE_SIZE)
        skipped = start % PAGE_SIZE
        slots += slots_of_pages[skipped : skipped + stop - start]
        query_ends.append(len(token_ids))
    query_ends += range(len(token_ids) + 1, len(token_ids) + padding + 1)
    zeros = [0] * padding
    return {
        "token_ids": array("q", token_ids + zeros),
        "positions": array("q", positions + zeros),
        "slot_mapping": array("q", slots + [NO_SLOT] * padding),
        "block_table": _joined_rows(
            [chunk.sequence.pages for chunk in chunks] + [[]] * padding, width
        ),
        "cu_seqlens_q": array("i", query_ends),
        "seq_lens": array("i", [chunk.stop for chunk in chunks] + zeros),
    }


def batch_from_arrays(arrays: BatchArrays) -> Batch:
    """Tensors that share the arrays' memory."""
    batch = Batch(**{name: _as_tensor(values) for name, values in arrays.items()})
    return batch._replace(block_table=batch.block_table.view(len(batch.seq_lens), -1))


def make_batch(chunks: list[Chunk], width: int, padding: int = 0) -> Batch:
    """A batch on the host."""
    return batch_from_arrays(batch_arrays(chunks, width, padding))


def last_tokens(chunks: list[Chunk], device: torch.device) -> LastTokens:
    ends = accumulate(chunk.stop - chunk.start for chunk in chunks)
    rows = integers([end - 1 for end in ends], torch.int64)
    alone = [chunk._replace(start=chunk.stop - 1) for chunk in chunks]
    batch = make_batch(alone, table_width(chunks))
    return LastTokens(upload(rows, device), upload_batch(batch, device))
