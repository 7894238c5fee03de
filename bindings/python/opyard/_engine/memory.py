"""Chooses the size of the KV cache, and the longest context."""

import os

import torch

from .._models.decoder import Decoder
from .._runtime.errors import ArgumentError
from .pages import PAGE_SIZE, pages_for

LONGEST_CONTEXT = 2**24  # float32 holds every position up to here
USUAL_CACHE_TOKENS = 65536


def _spare_bytes(decoder: Decoder) -> int:
    device = decoder.device
    if device.type == "cpu":
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") - decoder.weight_bytes
    runtime = torch.get_device_module(device)
    runtime.empty_cache()  # of what loading left behind
    return int(runtime.mem_get_info(device)[0])


def plan_cache(
    decoder: Decoder, max_context: int | None, cache_tokens: int | None
) -> tuple[int, int]:
    """The number of pages, and the longest context, which always fits in them."""
    context = max_context or min(decoder.architecture.max_context, LONGEST_CONTEXT)
    affordable = max(_spare_bytes(decoder), 0) // decoder.page_bytes(PAGE_SIZE)
    if cache_tokens is None:
        wanted = pages_for(max(context, USUAL_CACHE_TOKENS))
        pages = max(min(wanted, affordable // 2), pages_for(max_context or 1))
    else:
        pages = pages_for(cache_tokens)
    if pages > affordable:
        name = "max_context" if cache_tokens is None else "cache_tokens"
        raise ArgumentError(
            f"{name}: {decoder.device} has memory for a cache of {affordable * PAGE_SIZE} tokens, "
            f"but {pages * PAGE_SIZE} are needed"
        )
    return pages, min(context, pages * PAGE_SIZE)
