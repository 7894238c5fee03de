"""The experts implementation named `opyard`, for a transformers model that is already loaded."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers.integrations import moe

from ..._nn.experts import Experts
from ..._nn.quantize import check_scheme
from ..._runtime.errors import ArgumentError, UnsupportedError, speaking_as
from .swiglu import activation_of, is_gpt_oss


def _stamp(weight: Tensor) -> tuple[object, ...]:
    # torch keeps no count of changes to a tensor that was made in inference mode.
    changes = None if weight.is_inference() else weight._version
    return weight.device, weight.data_ptr(), changes


def _gate_then_up(interleaved: Tensor) -> Tensor:
    return torch.cat([interleaved[:, 0::2], interleaved[:, 1::2]], 1)


def _round(module: Any, bit: int, group_size: int, dtype: torch.dtype) -> Experts:
    with speaking_as(f"opyard experts: {type(module).__name__}"):
        keywords = activation_of(module)
        if dtype not in (torch.float16, torch.bfloat16):
            raise UnsupportedError(f"the model must be float16 or bfloat16, not {dtype}")
        gate_up, down = module.gate_up_proj, module.down_proj
        if is_gpt_oss(module):
            gate_up, down = _gate_then_up(gate_up.mT), down.mT
            keywords["gate_up_bias"] = _gate_then_up(module.gate_up_proj_bias)
            keywords["down_bias"] = module.down_proj_bias
        return Experts.quantize(gate_up, down, bit, group_size, dtype=dtype, **keywords)


def _forward(
    bit: int, group_size: int, module: Any, x: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    if module.training and torch.is_grad_enabled():
        raise UnsupportedError("the opyard experts have no gradient; call model.eval()")
    # Inside a tuple the copy is not a submodule, so the model's state_dict stays as it was.
    stamp, experts = module.__dict__.get("_opyard", (None, None))
    if experts is None or not torch.compiler.is_compiling():
        current = bit, group_size, x.dtype, *map(_stamp, module._parameters.values())
        if stamp != current:
            experts = _round(module, bit, group_size, x.dtype)
            module._opyard = current, experts
    out: Tensor = experts.forward(x, top_k_weights.contiguous(), top_k_index.contiguous())
    return out


def register_experts(bit: int = 4, group_size: int = 128) -> None:
    """Lets `model.set_experts_implementation("opyard")` run a model's experts quantised.

    Each layer is rounded on its first call, as `Experts.quantize` does, and again after a change
    to its weights that torch counts. After any other, call `refresh_experts`. The model keeps its
    own weights, so it can switch back.
    """
    with speaking_as("register_experts"):
        check_scheme(bit, group_size)
    moe.ALL_EXPERTS_FUNCTIONS.register("opyard", partial(_forward, bit, group_size))


def refresh_experts(model: torch.nn.Module) -> None:
    """Makes the `opyard` experts of a model or submodule round their weights again when next run.

    torch does not count a change through `.data`, or to a model made in inference mode.
    """
    if not isinstance(model, torch.nn.Module):
        raise ArgumentError(
            f"refresh_experts: model: expected a module, got {type(model).__name__}"
        )
    for module in model.modules():
        module.__dict__.pop("_opyard", None)
