"""The quantised expert block as a torch module."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from .._operators import quantized_experts
from .._runtime.defaults import DEFAULT_GROUP_SIZE
from .._runtime.errors import ArgumentError, speaking_as
from ..torch_ops import _OPS
from .activations import check_activations
from .packed import Packed, explain_refusal
from .plain import Weights
from .quantize import activations_dtype, choose_format, quantize_checked

Formats = str | tuple[str, str] | None
HIDDEN_ACTS = "silu", "gelu", "gelu_tanh", "swigluoai"


def _format_pair(format: Formats) -> tuple[str | None, str | None]:
    pair: Any = format if isinstance(format, tuple) and len(format) == 2 else (format, format)
    return pair[0], pair[1]


class Experts(torch.nn.Module):
    """The experts of one mixture-of-experts layer, held once, packed for their device and slot.

    `gate_up` and `down` are each `(qweight, scales, qzeros or None)` in the moe_wna16 layout.
    An order is `[E, K]`, for GPTQ's `desc_act`: the stable argsort of each expert's `g_idx`.
    `bit` means the format int4 or int8, unless `format` names one, or one for each projection.
    Then a projection may map the names of its format's tensors to them, and `dtype` is that of the
    activations. The biases, `hidden_act`, `activations` and `batch_invariant` are those of
    `quantized_experts`.
    """

    __module__ = "opyard._experts"  # the name that pickles keep

    hidden_act: Any = "silu"
    swiglu_alpha, swiglu_limit = 1.702, 7.0
    activations: Any = None
    batch_invariant = False

    def __init__(
        self,
        gate_up: Weights,
        down: Weights,
        bit: int = 4,
        *,
        slot: int | None = None,
        gate_up_order: Tensor | None = None,
        down_order: Tensor | None = None,
        format: Formats = None,
        dtype: torch.dtype | None = None,
        gate_up_bias: Tensor | None = None,
        down_bias: Tensor | None = None,
        hidden_act: str = hidden_act,
        swiglu_alpha: float = swiglu_alpha,
        swiglu_limit: float = swiglu_limit,
        activations: str | None = None,
        batch_invariant: bool = False,
    ) -> None:
        super().__init__()
        if hidden_act not in HIDDEN_ACTS:
            choices = ", ".join(HIDDEN_ACTS)
            raise ArgumentError(f"Experts: hidden_act: {hidden_act!r} is not one of {choices}")
        self.hidden_act = hidden_act
        self.swiglu_alpha, self.swiglu_limit = swiglu_alpha, swiglu_limit
        formats = _format_pair(format)
        extras = {"order": gate_up_order, "bias": gate_up_bias}
        first = Packed("Experts: gate_up", gate_up, bit, formats[0], True, slot, dtype, **extras)
        extras = {"order": down_order, "bias": down_bias}
        second = Packed("Experts: down", down, bit, formats[1], False, slot, dtype, **extras)
        self.gate_up, self.down = first, second
        with speaking_as("Experts"):
            check_activations(activations, first.format, second.format)
        self.activations, self.batch_invariant = activations, batch_invariant
        needed = (
            [first.experts, first.in_features, first.out_features // 2],
            first.dtype,
            first.device,
        )
        found = (
            [second.experts, second.out_features, second.in_features],
            second.dtype,
            second.device,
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
        group_size: int = DEFAULT_GROUP_SIZE,
        *,
        dtype: torch.dtype | None = None,
        slot: int | None = None,
        format: Formats = None,
        **keywords: Any,
    ) -> "Experts":
        """Round `[E, 2I, H]` and `[E, H, I]` weights to the nearest level, with zero points.

        A `group_size` of -1 gives one group for each row, and the default gives mxfp4, q4_0 and
        q8_0 their own groups of 32. `dtype` is that of the activations: by default float16 for
        float16 weights, and bfloat16 for any others. Other keywords go to the constructor.
        """
        with speaking_as("Experts.quantize"):
            first_format, last_format = (choose_format(bit, each) for each in _format_pair(format))
            dtype = activations_dtype(gate_up, dtype)
            first = quantize_checked("gate_up", gate_up, 3, first_format, group_size, dtype)
            second = quantize_checked("down", down, 3, last_format, group_size, dtype)
        return cls(first, second, bit, slot=slot, format=format, dtype=dtype, **keywords)

    def forward(
        self,
        x: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        *,
        expert_map: Tensor | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """`[..., H]` from `x [..., H]` and `[..., top_k]` routes. Invalid ids add nothing."""
        if not isinstance(x, Tensor):
            raise ArgumentError(f"Experts: x: expected a torch tensor, got {type(x).__name__}")
        if x.ndim > 2:
            return self._forward_rows(x, topk_weights, topk_ids, expert_map, out)
        if out is None:
            out = torch.empty_like(x)
        modules: Any = self._modules
        gate_up, down = modules["gate_up"], modules["down"]
        # torch.compile traces twice if it meets floats, so they go only where they are read.
        clamp: Any = {}
        if self.hidden_act == "swigluoai":
            clamp = {"swiglu_alpha": self.swiglu_alpha, "swiglu_limit": self.swiglu_limit}
        try:
            (_OPS.quantized_experts if is_compiling() else quantized_experts)(
                x,
                gate_up._buffers["packed_bytes"],
                down._buffers["packed_bytes"],
                topk_weights,
                topk_ids,
                out,
                gate_up_order=gate_up._buffers["order"],
                down_order=down._buffers["order"],
                expert_map=expert_map,
                gate_up_bias=gate_up._buffers["bias"],
                down_bias=down._buffers["bias"],
                hidden_act=self.hidden_act,
                activations=self.activations,
                batch_invariant=self.batch_invariant,
                gate_up_layout=gate_up.layout,
                down_layout=down.layout,
                slot=gate_up.slot,
                **clamp,
            )
        except ArgumentError as error:
            raise explain_refusal("Experts", gate_up, x, error) from None
        return out

    def _forward_rows(
        self,
        x: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        expert_map: Tensor | None,
        out: Tensor | None,
    ) -> Tensor:
        """Flattens the leading axes. Those of the routes may be flat already."""
        if out is None:
            out = x.new_empty(x.shape)
        elif not (isinstance(out, Tensor) and out.shape == x.shape and out.is_contiguous()):
            raise ArgumentError(f"Experts: out: expected a contiguous tensor {list(x.shape)}")
        weights, ids = (
            t.flatten(0, -2) if isinstance(t, Tensor) and t.shape[:-1] == x.shape[:-1] else t
            for t in (topk_weights, topk_ids)
        )
        rows = out.flatten(0, -2)
        Experts.forward(self, x.flatten(0, -2), weights, ids, expert_map=expert_map, out=rows)
        return out
