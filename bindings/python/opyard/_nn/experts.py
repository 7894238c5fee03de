"""The quantised expert block as a torch module."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from .._operators import fused_experts
from .._runtime.errors import ArgumentError, speaking_as
from ..torch_ops import _OPS
from .packed import Packed, Triple
from .quantize import quantize_checked


class Experts(torch.nn.Module):
    """The experts of one mixture-of-experts layer, held once, packed for their device and slot.

    `gate_up` and `down` are each `(qweight, scales, qzeros or None)` in the moe_wna16 layout.
    An order is `[E, K]`, for GPTQ's `desc_act`: the stable argsort of each expert's `g_idx`.
    """

    def __init__(
        self,
        gate_up: Triple,
        down: Triple,
        bit: int = 4,
        *,
        slot: int | None = None,
        gate_up_order: Tensor | None = None,
        down_order: Tensor | None = None,
    ) -> None:
        super().__init__()
        first = Packed("Experts: gate_up", gate_up, bit, True, slot, order=gate_up_order)
        second = Packed("Experts: down", down, bit, False, slot, order=down_order)
        self.gate_up, self.down = first, second
        needed = (
            [first.experts, first.in_features, first.out_features // 2],
            first.packed.dtype,
            first.packed.device,
        )
        found = (
            [second.experts, second.out_features, second.in_features],
            second.packed.dtype,
            second.packed.device,
        )
        if needed != found:
            raise ArgumentError(
                "Experts: down: to follow gate_up it must be {} with {} scales on {}, "
                "but is {} with {} scales on {}".format(*needed, *found)
            )

    @classmethod
    def quantize(
        cls,
        gate_up: Tensor,
        down: Tensor,
        bit: int = 4,
        group_size: int = 128,
        *,
        dtype: torch.dtype | None = None,
        slot: int | None = None,
    ) -> "Experts":
        """Round `[E, 2I, H]` and `[E, H, I]` weights to the nearest level, with zero points.

        A `group_size` of -1 gives one group for each row. `dtype` is that of the activations: by
        default float16 for float16 weights, and bfloat16 for any others.
        """
        with speaking_as("Experts.quantize"):
            first = quantize_checked("gate_up", gate_up, 3, bit, group_size, dtype)
            second = quantize_checked("down", down, 3, bit, group_size, first.scales.dtype)
        return cls(first, second, bit, slot=slot)

    def forward(
        self,
        x: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        *,
        expert_map: Tensor | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """`[M, H]` from `x [M, H]` and `[M, top_k]` routes. Routes out of range add nothing."""
        if not isinstance(x, Tensor):
            raise ArgumentError(f"Experts: x: expected a torch tensor, got {type(x).__name__}")
        if out is None:
            out = torch.empty_like(x)
        modules: Any = self._modules
        first = modules["gate_up"]
        up, down = first._buffers, modules["down"]._buffers
        (_OPS.fused_experts if is_compiling() else fused_experts)(
            x,
            up["packed"],
            down["packed"],
            up["order"],
            down["order"],
            topk_weights,
            topk_ids,
            expert_map,
            first.bit,
            out,
            slot=first.slot,
        )
        return out
