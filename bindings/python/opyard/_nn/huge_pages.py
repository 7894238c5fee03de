"""Host memory in huge pages. A step streams through its weights and its cache, and with small
pages that misses the TLB every 4 KB.
"""

import math
import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar

import torch
from torch import Tensor

HUGE_PAGE = 2**21
ARENA_BYTES = 2**28  # only the part that is written takes memory
CACHE_LINE = 64


def huge_bytes(size: int) -> Tensor:
    """uint8 `[size]`, aligned to a huge page."""
    try:
        memory = mmap.mmap(-1, size + 2 * HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"cannot allocate {size:,} bytes: {error.strerror}") from None
    with suppress(OSError):  # the kernel may have been built without them
        memory.madvise(mmap.MADV_HUGEPAGE)
    whole = torch.frombuffer(memory, dtype=torch.uint8)
    return whole[-whole.data_ptr() % HUGE_PAGE :][:size]


class _Arena:
    def __init__(self) -> None:
        self._free = torch.empty(0, dtype=torch.uint8, device="cpu")

    def take(self, size: int) -> Tensor:
        if size > len(self._free):
            self._free = huge_bytes(max(size, ARENA_BYTES))
        taken, self._free = self._free[:size], self._free[size + -size % CACHE_LINE :]
        return taken


_arena: ContextVar[_Arena | None] = ContextVar("arena", default=None)


@contextmanager
def sharing_huge_pages() -> Iterator[None]:
    """Weights that are packed meanwhile lie side by side, and so are freed only all together."""
    token = _arena.set(_Arena())
    try:
        yield
    finally:
        _arena.reset(token)


def bytes_for_weights(shape: Sequence[int], device: torch.device) -> Tensor:
    arena = _arena.get()
    if arena is None or device.type != "cpu":
        return torch.empty(shape, dtype=torch.uint8, device=device)
    return arena.take(math.prod(shape)).view(shape)
