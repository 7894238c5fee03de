"""vLLM's operators, called directly so that their times exclude our linked slots' overhead."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Protocol

import torch
from torch import Tensor

from ..._runtime.build import CONTRACTS, TORCH_DEVICES
from ..._runtime.resolver import attempt
from ..report import Report
from ..workload import AnyLayer, Batch


def load(report: Report, device: torch.device) -> bool:
    """Loads the vLLM libraries that this build's contracts name. Returns whether all loaded."""
    wanted = [c["wanted"] for c in CONTRACTS if TORCH_DEVICES[c["platform"]] == device.type]
    found = [attempt(one) for one in wanted if one["distribution"] == "vllm"]
    reasons = [one for one in found if isinstance(one, str)]
    versions = [one["version"] for one in found if not isinstance(one, str)]
    if not found:
        report.setting["vllm"] = "needs WITH_LINKED=ON"
    elif reasons:
        report.setting["vllm"] = reasons[0]
    else:
        report.setting["vllm"] = versions[0]
    return bool(found) and not reasons


def call(operator: Any, **known: object) -> Any:
    """Calls an operator with the arguments that its schema names, so any vLLM version works."""
    return operator(
        *(known.get(a.name, a.default_value) for a in operator.default._schema.arguments)
    )


def topk_softmax(logits: Tensor, bias: None, _: None, renormalize: bool, *outputs: Tensor) -> None:
    names = "topk_weights", "topk_indices", "token_expert_indices"
    named = dict(zip(names, outputs, strict=True))
    call(torch.ops._moe_C.topk_softmax, gating_output=logits, renormalize=renormalize, **named)


def moe_align_block_size(ids: Tensor, _: None, experts: int, block: int, *plan: Tensor) -> None:
    torch.ops._moe_C.moe_align_block_size(ids, experts, block, *plan, None)


class Gemm(Protocol):
    weighted: bool

    def block_size(self, routes: int) -> int: ...
    def __call__(
        self, x: Tensor, plan: list[Tensor], routing_weights: Tensor, top_k: int
    ) -> Tensor:
        """Returns one row for each route. `top_k` is 1 for the down projection."""


class Pipeline:
    """The sequence of kernels that vLLM launches for an expert layer, with a choice of GEMM."""

    def __init__(
        self, gemms: Callable[[Any], Sequence[Gemm]], _: ExitStack, layer: AnyLayer
    ) -> None:
        self._gate_up, self._down = gemms(layer)
        self.layer, self.weighted = layer, self._down.weighted

    def bind(self, batch: Batch) -> Callable[[], Tensor]:
        routes, top_k = batch.topk_ids.numel(), batch.model.top_k
        gate_up_block, down_block = self._gate_up.block_size(routes), self._down.block_size(routes)

        def layer() -> Tensor:
            routing_weights, ids = batch.route(topk_softmax)
            plan = batch.align(moe_align_block_size, ids, gate_up_block)
            gated = batch.x.new_empty(routes, batch.model.inner)
            torch.ops._C.silu_and_mul(gated, self._gate_up(batch.x, plan, routing_weights, top_k))
            if down_block != gate_up_block:
                plan = batch.align(moe_align_block_size, ids, down_block)
            products, out = self._down(gated, plan, routing_weights, 1), torch.empty_like(batch.x)
            torch.ops._moe_C.moe_sum(products.unflatten(0, (-1, top_k)), out)
            return out

        return layer
