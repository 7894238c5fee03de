"""A layer's second half: a dense MLP, or a mixture of experts."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .. import _operators as ops
from .._checkpoints.mix import LayerKind
from .architecture import Architecture, MoeSpec
from .loader import Loader
from .norm import ResidualNorm
from .step import Step

# What checkpoints call a layer's experts, and their router. The first is transformers' own name.
BLOCK_NAMES = "mlp", "block_sparse_moe"
ROUTER_NAMES = "gate", "router.layer", "router"


class Mlp:
    def __init__(
        self, loader: Loader, name: str, model: Architecture, size: int, bias: bool
    ) -> None:
        kind: LayerKind = "mlp" if model.moe is None else "other"
        rows = {f"{name}.gate_proj": size, f"{name}.up_proj": size}
        self._gate_up = loader.linear(rows, model.hidden_size, bias, kind)
        self._down = loader.linear({f"{name}.down_proj": model.hidden_size}, size, bias, kind)
        operator = f"{model.activation}_and_mul"
        self._activate = partial(getattr(ops, operator), slot=loader.slots.of(operator))
        self._size = size

    def _allocate(self, step: Step) -> tuple[Tensor, Tensor]:
        return step.new_tensor(2 * self._size), step.new_tensor(self._size)

    def forward(self, x: Tensor, residual: Tensor, norm: ResidualNorm, step: Step) -> None:
        """Applies the norm, and then replaces `x` with the result."""
        norm.forward(x, residual)
        self.project(x, step)

    def project(self, x: Tensor, step: Step) -> None:
        gate_up, gated = step.buffers((Mlp, self._size), self._allocate)
        self._gate_up.forward(x, out=gate_up)
        self._activate(gate_up, gated)
        self._down.forward(gated, out=x)


class Router:
    def __init__(self, loader: Loader, name: str, hidden_size: int, spec: MoeSpec) -> None:
        self._spec, self._batch_invariant = spec, loader.batch_invariant
        self._is_fused = spec.scoring != "sigmoid" and spec.groups == 1
        if self._is_fused:
            self._bias = loader.vector(f"{name}.bias", spec.experts) if spec.bias else None
            self._weight = loader.floats(name, spec.experts, hidden_size)
            self._slot = loader.slots.of("fused_norm_router")
            return
        self._linear = loader.float_linear(name, spec.experts, hidden_size, spec.bias)
        if spec.scoring == "sigmoid":
            bias_name = f"{name}.e_score_correction_bias"
            self._choice_bias = loader.vector(bias_name, spec.experts, torch.float32)
            self._slot = loader.slots.of("grouped_topk")
        else:
            self._slot = loader.slots.of("grouped_topk_softmax")

    def _allocate(self, step: Step) -> tuple[Tensor, Tensor, Tensor]:
        logits = step.new_tensor(self._spec.experts, dtype=torch.float32)
        weights = step.new_tensor(self._spec.top_k, dtype=torch.float32)
        return logits, weights, step.new_tensor(self._spec.top_k, dtype=torch.int32)

    def route(
        self, x: Tensor, residual: Tensor, norm: ResidualNorm, step: Step
    ) -> tuple[Tensor, Tensor]:
        """Applies the norm, and returns each token's routing weights and its experts."""
        spec = self._spec
        logits, weights, ids = step.buffers(Router, self._allocate)
        if self._is_fused:
            ops.fused_norm_router(
                x,
                residual,
                norm.weight,
                self._weight,
                x,
                residual,
                weights,
                ids,
                router_bias=self._bias,
                eps=norm.eps,
                residual_scale=norm.residual_scale,
                renormalize=spec.renormalize,
                routed_scaling_factor=spec.routed_scale,
                batch_invariant=self._batch_invariant,
                slot=self._slot,
            )
            return weights, ids
        norm.forward(x, residual)
        self._linear.forward(x, out=logits)
        if spec.scoring == "sigmoid":
            rule = spec.groups, spec.top_groups, spec.renormalize, spec.routed_scale
            ops.grouped_topk(logits, self._choice_bias, None, *rule, weights, ids, slot=self._slot)
        else:
            ops.grouped_topk_softmax(
                logits,
                weights,
                ids,
                n_group=spec.groups,
                topk_group=spec.top_groups,
                renormalize=spec.renormalize,
                routed_scaling_factor=spec.routed_scale,
                slot=self._slot,
            )
        return weights, ids


def _activation(model: Architecture, spec: MoeSpec) -> dict[str, Any]:
    """The routed experts' activation, as keywords of `Experts`."""
    if spec.clamped_swiglu is not None:
        alpha, limit = spec.clamped_swiglu
        return {"hidden_act": "swigluoai", "swiglu_alpha": alpha, "swiglu_limit": limit}
    return {"hidden_act": model.activation}


class MixtureOfExperts:
    def __init__(self, loader: Loader, layer_name: str, model: Architecture, spec: MoeSpec) -> None:
        checkpoint, hidden = loader.checkpoint, model.hidden_size
        blocks = [f"{layer_name}.{name}" for name in BLOCK_NAMES]
        block = next((name for name in blocks if name in checkpoint.blocks), blocks[0])
        routers = [f"{block}.{name}" for name in ROUTER_NAMES]
        router = next((name for name in routers if name in checkpoint.matrices), routers[0])
        shape = spec.experts, hidden, spec.intermediate_size
        self._experts = loader.experts(block, shape, spec.bias, _activation(model, spec))
        self._router = Router(loader, router, hidden, spec)

        self._shared = self._shared_gate = None
        if spec.shared_size > 0:
            name = f"{block}.{spec.shared_name}"
            self._shared = Mlp(loader, name, model, spec.shared_size, spec.shared_bias)
            self._add_shared = partial(ops.scale_and_add, slot=loader.slots.of("scale_and_add"))
        if spec.shared_gate_name is not None:
            self._shared_gate = loader.float_linear(f"{block}.{spec.shared_gate_name}", 1, hidden)
        self._hidden_size = hidden

    def _allocate(self, step: Step) -> tuple[Tensor, Tensor]:
        return step.new_tensor(self._hidden_size), step.new_tensor(1, dtype=torch.float32)

    def forward(self, x: Tensor, residual: Tensor, norm: ResidualNorm, step: Step) -> None:
        """Applies the norm, and then replaces `x` with the result."""
        weights, ids = self._router.route(x, residual, norm, step)
        if self._shared is None:
            self._experts.forward(x, weights, ids, out=x)
            return
        routed, gate = step.buffers(MixtureOfExperts, self._allocate)
        self._experts.forward(x, weights, ids, out=routed)
        if self._shared_gate is not None:
            self._shared_gate.forward(x, out=gate)
        self._shared.project(x, step)
        self._add_shared(x, x, gate=None if self._shared_gate is None else gate, addend=routed)
