"""Times `topk_softmax` and `moe_align_block_size` against vLLM's."""

from functools import partial
from itertools import product

import torch
from torch import Tensor

from ..._operators import moe_align_block_size, topk_softmax
from ..._runtime.errors import DeviceError
from ..peers import vllm
from ..race import OURS, race, require_close
from ..report import Report
from ..workload import Batch, Model, Router, draw_all

ROUTERS = (8, 2), (60, 4), (128, 8), (256, 8), (384, 8)  # (experts, top_k)
TOKENS, CALLS, BLOCK_SIZE = [1, 64, 4096, 32768], 16, 16


def _check_choice(name: str, batch: Batch, outputs: list[Tensor]) -> None:
    weights, ids = outputs
    require_close(name, weights, batch.topk_weights, 1e-4)
    # Experts that tie may come in either order.
    found, exact = (batch.logits.gather(1, i.long()).float() for i in (ids, batch.topk_ids))
    require_close(name, found, exact, 1e-4)


def _check_plan(name: str, batch: Batch, outputs: list[Tensor]) -> None:
    routes, experts, total = outputs
    ids = batch.topk_ids.flatten()
    places = torch.where(routes[: int(total)] < len(ids))[0]
    listed, order = routes[places].sort()
    complete = torch.equal(listed, torch.arange(len(ids)).to(listed))
    if not (complete and torch.equal(experts[places[order] // BLOCK_SIZE], ids)):
        raise DeviceError(f"bench: {name}'s routes are not sorted by expert")


def run(report: Report, device: torch.device, tokens: list[int] | None) -> None:
    routers: dict[str, Router] = {OURS: topk_softmax}
    aligners: dict[str, Router] = {OURS: moe_align_block_size}
    if vllm.load(report, device):
        routers["vllm"], aligners["vllm"] = vllm.topk_softmax, vllm.moe_align_block_size
    for (experts, top_k), count in product(ROUTERS, tokens or TOKENS):
        batches = [Batch(Model("", experts, top_k, 0, 0), count, device) for _ in range(CALLS)]
        choices = {n: [partial(b.route, f) for b in batches] for n, f in routers.items()}
        plans = {
            n: [partial(b.align, f, b.topk_ids, BLOCK_SIZE) for b in batches]
            for n, f in aligners.items()
        }
        for operator, calls, check in (
            ("topk_softmax", choices, _check_choice),
            ("moe_align_block_size", plans, _check_plan),
        ):
            figures, results = race(calls, device, partial(draw_all, batches))
            for name, found in results.items():
                for batch, outputs in zip(batches, found, strict=True):
                    check(name, batch, outputs)
            sizes = {"experts": experts, "top_k": top_k, "tokens": count}
            report.rows.append({"operator": operator, **sizes, **figures})
    report.rows.sort(key=lambda row: str(row["operator"]))
    report.summarize(by="operator")
