"""vLLM's Triton expert layer, for block-scaled FP8 weights and FP8 activations.

Unlike the other kernels that we time, it needs vLLM's Python modules.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import torch
from torch import Tensor

from ..timing import timer
from ..workload import Batch, FloatLayer
from .vllm import topk_softmax

BLOCK = 128


class Tile(NamedTuple):
    routes: int
    outputs: int
    warps: int
    stages: int

    def config(self) -> dict[str, int]:
        sizes = {"BLOCK_SIZE_M": self.routes, "BLOCK_SIZE_N": self.outputs, "BLOCK_SIZE_K": BLOCK}
        rest = {"GROUP_SIZE_M": 16, "num_warps": self.warps, "num_stages": self.stages}
        return sizes | rest


FEW_ROUTES = 32  # with fewer routes per expert than this, the small tiles are tried
# vLLM has no tuned tiles for our shapes on an H100. These resemble its tiles for other shapes.
SMALL_TILES = Tile(16, 64, 4, 5), Tile(16, 128, 4, 4), Tile(64, 64, 4, 4), Tile(64, 128, 4, 4)
LARGE_TILES = Tile(64, 128, 4, 4), Tile(128, 128, 8, 4), Tile(64, 256, 8, 4)


def is_installed() -> bool:
    return find_spec("vllm.model_executor") is not None


class TritonExperts:
    weighted = True

    def __init__(self, _: ExitStack, layer: FloatLayer) -> None:
        self.layer = layer
        package = import_module("vllm.model_executor.layers.fused_moe")
        module = import_module("vllm.model_executor.layers.fused_moe.fused_moe")
        self._override, self._run = package.override_config, module.fused_experts_impl
        projections = layer.gate_up, layer.down
        self._codes = [each.plain["qweight"].view(torch.float8_e4m3fn) for each in projections]
        self._scales = [each.block_scales for each in projections]
        self._tile: Tile | None = None  # None leaves the choice to vLLM

    def tune(self, batches: Sequence[Batch]) -> None:
        """Finds the fastest tile for these batches. Later calls to `bind` use it."""

        def trial(tile: Tile | None) -> float:
            clock = timer([self._bind(batch, tile) for batch in batches], batches[0].x.device)
            return min(clock(), clock())

        has_few_routes = batches[0].topk_ids.numel() < FEW_ROUTES * batches[0].model.experts
        self._tile = min([None, *(SMALL_TILES if has_few_routes else LARGE_TILES)], key=trial)

    def bind(self, batch: Batch) -> Callable[[], Tensor]:
        return self._bind(batch, self._tile)

    def _bind(self, batch: Batch, tile: Tile | None) -> Callable[[], Tensor]:
        def layer() -> Tensor:
            with self._override(tile.config() if tile else None):
                out: Tensor = self._run(
                    batch.x,
                    *self._codes,
                    *batch.route(topk_softmax),
                    inplace=False,
                    use_fp8_w8a8=True,
                    w1_scale=self._scales[0],
                    w2_scale=self._scales[1],
                    block_shape=[BLOCK, BLOCK],
                )
            return out

        return layer
