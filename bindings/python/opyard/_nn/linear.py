"""A quantised dense layer as a torch module."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from .._operators import quantized_linear
from .._runtime.defaults import DEFAULT_GROUP_SIZE
from .._runtime.errors import ArgumentError, speaking_as
from ..torch_ops import _OPS
from .activations import check_activations
from .packed import Packed, aligned, explain_refusal
from .plain import Weights
from .quantize import activations_dtype, choose_format, quantize_checked


class Linear(Packed):
    """`x @ W.T + bias`, with the weights held once, packed for their device and slot.

    `weights` is `(qweight, scales, qzeros or None)`: one expert of the moe_wna16 layout, without
    the first axis. `order` is `[K]`, for GPTQ's `desc_act`: the stable argsort of `g_idx`.
    `bit` means the format int4 or int8, unless `format` names one. Then `weights` may map the names
    of that format's tensors to them, and `dtype` is that of the activations. `activations` and
    `batch_invariant` are those of `quantized_linear`.
    """

    __module__ = "opyard._linear"  # the name that pickles keep

    stacked = False
    activations: Any = None
    batch_invariant = False

    def __init__(
        self,
        weights: Weights,
        bias: Tensor | None = None,
        bit: int = 4,
        *,
        slot: int | None = None,
        order: Tensor | None = None,
        format: str | None = None,
        dtype: torch.dtype | None = None,
        activations: str | None = None,
        batch_invariant: bool = False,
    ) -> None:
        super().__init__("Linear", weights, bit, format, False, slot, dtype, order=order, bias=bias)
        with speaking_as("Linear"):
            check_activations(activations, self.format)
        self.activations, self.batch_invariant = activations, batch_invariant

    @classmethod
    def quantize(
        cls,
        weight: Tensor,
        bias: Tensor | None = None,
        bit: int = 4,
        group_size: int = DEFAULT_GROUP_SIZE,
        *,
        dtype: torch.dtype | None = None,
        slot: int | None = None,
        format: str | None = None,
        activations: str | None = None,
        batch_invariant: bool = False,
    ) -> "Linear":
        """Round `[N, K]` weights as `Experts.quantize` does."""
        with speaking_as("Linear.quantize"):
            format, dtype = choose_format(bit, format), activations_dtype(weight, dtype)
            weights = quantize_checked("weight", weight, 2, format, group_size, dtype)
        return cls(
            weights,
            bias,
            bit,
            slot=slot,
            format=format,
            dtype=dtype,
            activations=activations,
            batch_invariant=batch_invariant,
        )

    def forward(self, x: Tensor, *, out: Tensor | None = None) -> Tensor:
        """`[..., N]` from `x [..., K]`."""
        if not isinstance(x, Tensor):
            raise ArgumentError(f"Linear: x: expected a torch tensor, got {type(x).__name__}")
        if out is None:
            out = x.new_empty(*x.shape[:-1], self.out_features)
        elif not isinstance(out, Tensor) or out.shape[-1:] != (self.out_features,):
            raise ArgumentError(f"Linear: out: expected a tensor [..., {self.out_features}]")
        run: Any
        if is_compiling():  # a traced tensor has no address
            run, x = _OPS.quantized_linear, x.contiguous()
        else:
            run, x = quantized_linear, aligned(x)
        held: Any = self._buffers
        try:
            run(
                x,
                held["packed_bytes"],
                out,
                order=held["order"],
                bias=held["bias"],
                layout=self.layout,
                activations=self.activations,
                batch_invariant=self.batch_invariant,
                slot=self.slot,
            )
        except ArgumentError as error:
            raise explain_refusal("Linear", self, x, error) from None
        return out
