"""Times `moe_wna16_gemm` on gate-up projections: our kernel against vLLM's at its best tile."""

from functools import partial
from itertools import product

import torch
from torch import Tensor

from ..._nn.devices import platform_of
from ..._operators import moe_align_block_size, moe_wna16_gemm
from ..._runtime.catalog import slots
from ..race import OURS, race, require_close
from ..report import Figures, Report
from ..timing import Step, timer
from ..workload import GPU_GRID, Batch, Layer

LINKED, CALLS, TOKENS = 16, 16, [1, 4, 16, 64, 256]
TILES = list(product((128, 256, 1024), (128, 256, 512)))
TOLERANCE = 0.03  # vLLM's kernel accumulates in 16 bits


def _measure(layer: Layer, batches: list[Batch], has_peer: bool) -> Figures:
    (tokens, top_k), device = batches[0].topk_ids.shape, batches[0].x.device
    block = min(16, tokens)
    plans = [b.align(moe_align_block_size, b.topk_ids, block) for b in batches]

    def draw() -> None:
        for batch, (routes, experts, total) in zip(batches, plans, strict=True):
            batch.draw()
            ids, count = batch.topk_ids, batch.model.experts
            moe_align_block_size(ids, None, count, block, routes, experts, total)

    def multiply(slot: int, tile: tuple[int, int], x: Tensor, plan: list[Tensor]) -> Tensor:
        out = x.new_empty(tokens, top_k, layer.gate_up.qweight.shape[1])
        indices, sizes = (plan[0], plan[1], plan[2]), (top_k, block, *tile, layer.bit)
        moe_wna16_gemm(x, *layer.gate_up, None, *indices, *sizes, out, slot=slot)
        return out

    def steps(slot: int, tile: tuple[int, int]) -> list[Step]:
        return [partial(multiply, slot, tile, b.x, p) for b, p in zip(batches, plans, strict=True)]

    def trial(tile: tuple[int, int]) -> float:
        clock = timer(steps(LINKED, tile)[:4], device)
        return min(clock(), clock())

    calls = {OURS: steps(0, TILES[0])}
    if has_peer:
        calls["linked"] = steps(LINKED, min(TILES, key=trial))
    figures, results = race(calls, device, draw)
    for number, exact in enumerate(layer.per_route(batches, whole=False)):
        for name, found in results.items():
            require_close(name, found[number], exact, TOLERANCE)
    return figures


def run(report: Report, device: torch.device, tokens: list[int] | None) -> None:
    has_peer = LINKED in slots("moe_wna16_gemm", platform_of(device))
    models, _ = GPU_GRID
    for model in models:
        layer = Layer.random(model, device)
        for count in tokens or TOKENS:
            batches = [Batch(model, count, device) for _ in range(CALLS)]
            figures = _measure(layer, batches, has_peer)
            report.rows.append({"model": model.name, "tokens": count, **figures})
    report.summarize()
