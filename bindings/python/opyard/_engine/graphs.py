"""Replays decode steps as CUDA graphs, so that the device never waits for Python.

A graph has fixed shapes and addresses. So a batch is padded to one of a few shapes, and copied
into the tensors that its graph was captured with. Lengths are in those tensors, and may differ.
"""

import gc
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .._models.step import Batch
from .batches import make_batch, table_width
from .scheduler import Chunk
from .transfers import batch_in_bytes, joined_bytes, upload

ROW_STEP = 8
NARROWEST_TABLE = 128  # pages


def _next_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


def padded_width(width: int) -> int:
    return max(_next_power_of_two(width), NARROWEST_TABLE)


def padded_shape(rows: int, width: int) -> tuple[int, int]:
    """Rows go 1, 2, 4, 8, 16, 24 and so on, and the block table's width doubles."""
    padded_rows = min(_next_power_of_two(rows), -(-rows // ROW_STEP) * ROW_STEP)
    return padded_rows, padded_width(width)


class Graph(NamedTuple):
    memory: Tensor
    inputs: Batch  # within `memory`
    output: Tensor
    replay: Callable[[], None]


class DecodeGraphs:
    """Captures each shape when it is first needed."""

    def __init__(self, forward: Callable[[Batch], Tensor], device: torch.device) -> None:
        self._forward, self._device = forward, device
        self._graphs: dict[tuple[int, int], Graph] = {}
        self._first: torch.cuda.CUDAGraph | None = None  # later ones share its memory

    def run(self, chunks: list[Chunk], token_ids: Tensor | None = None) -> Tensor:
        """Each chunk is one token, which `token_ids` may give on the device.

        The next run, of any shape, may overwrite the result.
        """
        rows, width = shape = padded_shape(len(chunks), table_width(chunks))
        batch = make_batch(chunks, width, padding=rows - len(chunks))
        joined = joined_bytes(batch)
        if shape not in self._graphs:
            memory = upload(joined, self._device)
            inputs = batch_in_bytes(memory, batch)
            self._graphs[shape] = Graph(memory, inputs, *self._capture(inputs))
        graph = self._graphs[shape]
        graph.memory.copy_(joined, non_blocking=True)
        if token_ids is not None:
            graph.inputs.token_ids[: len(chunks)].copy_(token_ids)
        graph.replay()
        return graph.output[: len(chunks)]

    def _capture(self, inputs: Batch) -> tuple[Tensor, Callable[[], None]]:
        # Kernels are loaded on their first launch, which a capture may not allow. This run writes
        # to the cache only where the replay will.
        self._forward(inputs)
        graph = torch.cuda.CUDAGraph()
        pool = None if self._first is None else self._first.pool()
        stream = torch.cuda.Stream(self._device)
        # The collector could destroy some other graph meanwhile, and that would end the capture.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            with (
                # A capture creates torch's RNG state, which others update outside inference mode.
                torch.inference_mode(False),
                torch.cuda.device(self._device),
                torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"),
                torch.inference_mode(),
            ):
                output = self._forward(inputs)
        finally:
            if was_collecting:
                gc.enable()
        if self._first is None:
            self._first = graph
        return output, graph.replay
