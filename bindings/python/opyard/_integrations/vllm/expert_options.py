"""Translates the settings of vLLM's expert layer for `Experts`, and rejects unsupported ones."""

from typing import Any

from torch import Tensor

from ..._nn.experts import HIDDEN_ACTS
from ..._runtime.errors import UnsupportedError
from .versions import swiglu_settings


def activation_of(layer: Any, model_config: dict[str, Any]) -> dict[str, Any]:
    """Returns the layer's activation as keyword arguments for `Experts`."""
    name, settings = layer.activation.value, swiglu_settings(layer)
    if name not in HIDDEN_ACTS:
        raise UnsupportedError(f"its activation {name} is not one of {', '.join(HIDDEN_ACTS)}")
    for setting in settings:
        if name != "swigluoai" or setting == "swiglu_beta":
            raise UnsupportedError(f"its activation {name} is not supported with {setting}")
    # vLLM's gpt-oss model does not pass the config's `swiglu_limit` to its layers.
    if name == "swigluoai" and model_config.get("swiglu_limit") is not None:
        settings.setdefault("swiglu_limit", model_config["swiglu_limit"])
    return {"hidden_act": name, **settings}


def refuse_options(layer: Any) -> None:
    parallel = layer.moe_config.moe_parallel_config
    if layer.apply_router_weight_on_input:
        raise UnsupportedError("apply_router_weight_on_input is not supported")
    if parallel.use_all2all_kernels and not parallel.use_ag_rs_all2all_kernels:
        raise UnsupportedError(f"--all2all-backend {parallel.all2all_backend} is not supported")


def local_experts(expert_map: Tensor | None) -> list[int] | None:
    """Returns the checkpoint's indices of this rank's experts, or None if it holds them all."""
    if expert_map is None:
        return None
    local_ids = expert_map.tolist()
    return sorted(
        (e for e, local_id in enumerate(local_ids) if local_id >= 0), key=local_ids.__getitem__
    )
