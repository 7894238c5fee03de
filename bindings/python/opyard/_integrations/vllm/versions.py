"""Handles the differences between vLLM's versions, and rejects interfaces that we do not know."""

import inspect
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from ..._runtime.errors import UnsupportedError

VERSIONS_READ = "0.20.2", "0.35.0"
# The known parameters of the methods through which vLLM calls us. A key is a module in
# `vllm.model_executor.layers`, a class and a method. Any other parameter is rejected, since
# ignoring it might give wrong results.
KNOWN_PARAMETERS = {
    ("linear", "LinearMethodBase", "create_weights"): (
        *("layer", "input_size_per_partition", "output_partition_sizes", "input_size"),
        *("output_size", "params_dtype", "extra_weight_attrs"),
    ),
    ("linear", "LinearMethodBase", "apply"): ("layer", "x", "bias"),
    ("fused_moe.fused_moe_method_base", "FusedMoEMethodBase", "create_weights"): (
        *("layer", "num_experts", "hidden_size", "intermediate_size_per_partition"),
        *("params_dtype", "extra_weight_attrs"),
    ),
    ("fused_moe.fused_moe_method_base", "FusedMoEMethodBase", "apply"): (
        *("layer", "x", "topk_weights", "topk_ids", "shared_experts_input"),
        "shared_experts",  # not in 0.20.2
    ),
}
# 0.20.2 has only the first.
SWIGLU_SETTINGS = "swiglu_limit", "swiglu_alpha", "swiglu_beta"


def _unknown_parts() -> Iterator[str]:
    for (module, owner, method), known in KNOWN_PARAMETERS.items():
        try:
            base = getattr(import_module(f"vllm.model_executor.layers.{module}"), owner)
            _, *parameters = inspect.signature(getattr(base, method)).parameters
        except (ImportError, AttributeError) as error:
            yield f"has no {owner}.{method} ({error})"
        else:
            yield from (
                f"passes the unknown argument {name!r} to {owner}.{method}"
                for name in parameters
                if name not in known
            )


@cache
def require_known_interface() -> None:
    if unknown := next(_unknown_parts(), None):
        raise UnsupportedError(
            f"vLLM {import_module('vllm').__version__} {unknown}; the plug-in knows the "
            f"interfaces of {' and '.join(VERSIONS_READ)}"
        )


def holds_experts(layer: Any) -> bool:
    """Tests an attribute, as the class is `FusedMoE` in 0.20.2 but `RoutedExperts` in 0.35.0."""
    return hasattr(layer, "moe_config")


def swiglu_settings(layer: Any) -> dict[str, float]:
    """Returns the SwiGLU settings that the model has set on this expert layer."""
    settings = {name: getattr(layer, name, None) for name in SWIGLU_SETTINGS}
    return {name: value for name, value in settings.items() if value is not None}


class WithoutModularKernels:
    """A mixin that opts out of vLLM's modular expert kernels.

    With data and expert parallelism, vLLM 0.20.2 asks the quantisation method for one. If it gets
    None, it gathers every rank's tokens and scatters the results itself, as 0.35.0 does.
    """

    def maybe_make_prepare_finalize(self, routing_tables: Any = None) -> None:
        return None
