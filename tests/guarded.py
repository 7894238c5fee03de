"""Tensors between guard bytes, which show a write that goes astray."""

import ctypes
from contextlib import contextmanager

import torch

PROCESS = ctypes.CDLL(None)
HAS_SANITIZER = hasattr(PROCESS, "__asan_poison_memory_region")
GUARD = 256
POISON = 0xFE  # -1.7e38 or NaN as a float, and negative but not -1 as an index
INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def as_bits(tensor):
    """The same memory as integers, which torch copies and compares whatever their bits."""
    return tensor.view(INTEGERS[tensor.itemsize])


def same_bytes(memory, other):
    return torch.equal(memory.view(torch.int64), other.view(torch.int64))


def _distinct(tensor):
    """The tensor without the repeats that broadcasting makes, which torch refuses to write."""
    return tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]


class Guarded:
    """A tensor's strides and offset in the middle of poisoned memory.

    It has the tensor's values too if the call reads it.
    """

    def __init__(self, tensor, device, *, is_read, is_written):
        self.is_written = is_written
        self._itemsize = tensor.itemsize
        offset = GUARD // tensor.itemsize + tensor.storage_offset()
        self._geometry = tensor.shape, tensor.stride(), offset
        size = GUARD + tensor.untyped_storage().nbytes() + GUARD
        memory = torch.full([size + -size % 8], POISON, dtype=torch.uint8)
        if is_read:
            _distinct(self._elements_in(memory)).copy_(_distinct(as_bits(tensor)))
        self.memory = memory.to(device)
        self.before = self.memory.clone()
        self.view = self.memory.view(tensor.dtype).as_strided(*self._geometry)

    def _elements_in(self, memory):
        return memory.view(INTEGERS[self._itemsize]).as_strided(*self._geometry)

    def is_unchanged(self):
        return same_bytes(self.memory, self.before)

    def rest_is_intact(self):
        """Whether every byte that the call may not write is as it was."""
        if not self.is_written:
            return self.is_unchanged()
        allowed = self.before.clone()
        self._elements_in(allowed).copy_(self._elements_in(self.memory))
        return same_bytes(self.memory, allowed)


@contextmanager
def fenced(tensors):
    """Under AddressSanitizer, even reading a guard byte is a fault."""
    if not HAS_SANITIZER:
        yield
        return

    def mark(verb, tensor):
        ends = ((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
        size = (sum(ends) + 1) * tensor.itemsize if tensor.numel() else 0
        function = getattr(PROCESS, f"__asan_{verb}_memory_region")
        function(ctypes.c_void_p(tensor.data_ptr()), ctypes.c_size_t(size))

    for tensor in tensors:
        mark("poison", tensor.memory)
        mark("unpoison", tensor.view)
    try:
        yield
    finally:
        for tensor in tensors:
            mark("unpoison", tensor.memory)
