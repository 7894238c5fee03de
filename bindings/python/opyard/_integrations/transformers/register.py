"""The experts implementation named `opyard`, for a transformers model that is already loaded."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers.activations import SiLUActivation
from transformers.integrations import moe

from ..._nn.experts import Experts
from ..._nn.quantize import check_scheme
from ..._runtime.errors import UnsupportedError, speaking_as

NEEDED = {
    "has_gate": True,
    "has_bias": False,
    "is_transposed": False,
    "is_concatenated": True,
    "has_post_expert_norm": False,
}


def _require_plain_swiglu(module: Any, x: Tensor) -> None:
    for flag, needed in NEEDED.items():
        if getattr(module, flag, needed) != needed:
            raise UnsupportedError(f"{flag} must be {needed}")
    is_silu = isinstance(getattr(module, "act_fn", None), SiLUActivation | torch.nn.SiLU)
    if not is_silu or type(module)._apply_gate is not moe._default_apply_gate:
        raise UnsupportedError("its activation must be plain SwiGLU")
    if x.dtype not in (torch.float16, torch.bfloat16):
        raise UnsupportedError(f"the model must be float16 or bfloat16, not {x.dtype}")


def _stamp(weight: Tensor) -> tuple[object, ...]:
    return weight.device, weight.data_ptr(), weight.is_inference() or weight._version


def _forward(
    bit: int, group_size: int, module: Any, x: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    if module.training and torch.is_grad_enabled():
        raise UnsupportedError("the opyard experts have no gradient; call model.eval()")
    # The copy is no submodule, so that the model's state_dict stays as it was.
    held = module.__dict__.get("_opyard")
    if held is None or not torch.compiler.is_compiling():
        stamp = bit, group_size, x.dtype, *(_stamp(w) for w in module._parameters.values())
        if held is None or held[0] != stamp:
            with speaking_as(f"opyard experts: {type(module).__name__}"):
                _require_plain_swiglu(module, x)
                weights = module.gate_up_proj, module.down_proj
                experts = Experts.quantize(*weights, bit, group_size, dtype=x.dtype)
            held = module._opyard = stamp, experts
    return held[1].forward(x, top_k_weights.contiguous(), top_k_index.contiguous())  # type: ignore[no-any-return]


def register_experts(bit: int = 4, group_size: int = 128) -> None:
    """Lets `model.set_experts_implementation("opyard")` run a model's experts quantised.

    Each layer is rounded on its first call, as `Experts.quantize` does, and again if its weights
    change. The model keeps its own weights, so it can switch back.
    """
    with speaking_as("register_experts"):
        check_scheme(bit, group_size)
    moe.ALL_EXPERTS_FUNCTIONS.register("opyard", partial(_forward, bit, group_size))
