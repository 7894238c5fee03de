"""Turns the scheduler's chunks into the tensors that the operators take."""

from array import array
from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from .._models.step import Batch, LastTokens
from .pages import PAGE_SIZE, pages_for
from .scheduler import Chunk

NO_SLOT = -1  # the cache writers skip it
NOT_YET_KNOWN = 0  # in place of a token that is still on the device
_TYPE_CODES = {torch.int32: "i", torch.int64: "q"}


def integers(values: Sequence[int], dtype: torch.dtype) -> Tensor:
    """As `torch.tensor` on the host, and several times as fast."""
    return torch.frombuffer(array(_TYPE_CODES[dtype], values), dtype=dtype)


def padded_table(rows: Sequence[list[int]], width: int) -> Tensor:
    """int32 `[len(rows), width]` on the host. Rows are cut, or filled with zeros."""
    table = array("i", [0]) * (len(rows) * width)
    for number, row in enumerate(rows):
        values = array("i", row[:width])
        table[number * width : number * width + len(values)] = values
    return torch.frombuffer(table, dtype=torch.int32).view(len(rows), width)


def table_width(chunks: list[Chunk]) -> int:
    return pages_for(max(chunk.stop for chunk in chunks))


def make_batch(chunks: list[Chunk], width: int, padding: int = 0) -> Batch:
    """A batch on the host. `padding` adds sequences of one token that read and write no page."""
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
    return Batch(
        token_ids=integers(token_ids + zeros, torch.int64),
        positions=integers(positions + zeros, torch.int64),
        slot_mapping=integers(slots + [NO_SLOT] * padding, torch.int64),
        block_table=padded_table(
            [chunk.sequence.pages for chunk in chunks] + [[]] * padding, width
        ),
        cu_seqlens_q=integers(query_ends, torch.int32),
        seq_lens=integers([chunk.stop for chunk in chunks] + zeros, torch.int32),
    )


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Does not wait for the device. The driver has staged memory that is not pinned on return."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def joined_bytes(batch: Batch) -> Tensor:
    """One copy to a device is quicker than six."""
    return torch.cat([tensor.flatten().view(torch.uint8) for tensor in batch])


def batch_in(memory: Tensor, like: Batch) -> Batch:
    """Views of what `joined_bytes` gave. They are aligned, since the widest dtypes come first."""
    parts = memory.split_with_sizes([tensor.nbytes for tensor in like])
    views = (part.view(t.dtype).view(t.shape) for part, t in zip(parts, like, strict=True))
    return Batch(*views)


def upload_batch(batch: Batch, device: torch.device) -> Batch:
    if device.type == "cpu":
        return batch
    return batch_in(upload(joined_bytes(batch), device), batch)


def last_tokens(chunks: list[Chunk], device: torch.device) -> LastTokens:
    ends = accumulate(chunk.stop - chunk.start for chunk in chunks)
    rows = integers([end - 1 for end in ends], torch.int64)
    alone = [chunk._replace(start=chunk.stop - 1) for chunk in chunks]
    batch = make_batch(alone, table_width(chunks))
    return LastTokens(upload(rows, device), upload_batch(batch, device))


class Download:
    """A copy to the host that waits only for the work before it, and holds up none after it."""

    def __init__(self, tensor: Tensor) -> None:
        self._done = None
        if not tensor.is_cuda:
            self._copy = tensor.cpu()
            return
        stream = torch.cuda.Stream(tensor.device)
        stream.wait_stream(torch.cuda.current_stream(tensor.device))
        with torch.cuda.stream(stream):
            self._copy = tensor.to("cpu", non_blocking=True)
        self._done = stream.record_event()

    def wait(self) -> Tensor:
        if self._done is not None:
            self._done.synchronize()
        return self._copy
