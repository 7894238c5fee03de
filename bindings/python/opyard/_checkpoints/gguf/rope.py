"""Turns a GGUF file's keys for the rotary embedding into transformers' `rope_parameters`."""

import math
from typing import Any

from ..._runtime.errors import ArgumentError, UnsupportedError
from .container import FLOAT_DTYPES, Container, read_weights
from .metadata import Metadata

DEFAULT_THETA = 10000
# Llama 3's scaling is stored as its result: a number to divide each frequency by.
DIVISORS = "rope_freqs.weight"
MAX_ROTARY_SIZE = 1024


def _divisors(container: Container, pairs: int) -> list[float]:
    tensor = container.tensors[DIVISORS]
    if tensor.shape != (pairs,) or tensor.type.name not in FLOAT_DTYPES:
        raise ArgumentError(f"{DIVISORS} must hold {pairs} floats, one for each pair of a head")
    divisors: list[float] = read_weights(tensor, 0, pairs).tolist()
    if not all(0 < divisor < math.inf for divisor in divisors):
        raise ArgumentError(f"{DIVISORS} holds values that are not finite and positive")
    return divisors


def _yarn(scaling: Metadata, config: dict[str, Any]) -> dict[str, Any]:
    context = scaling.integer("original_context_length", config["max_position_embeddings"])
    parameters: dict[str, Any] = {
        "original_max_position_embeddings": context,
        "beta_fast": scaling.number("yarn_beta_fast", 32),
        "beta_slow": scaling.number("yarn_beta_slow", 1),
        # The first files of gpt-oss, which never truncates, came before this key.
        "truncate": scaling.flag("yarn_truncate", config["model_type"] != "gpt_oss"),
    }
    if scaling.has("yarn_attn_factor"):
        parameters["attention_factor"] = scaling.number("yarn_attn_factor")
    # This is a tenth of mscale_all_dim. No key holds mscale, which is equal to it in DeepSeek.
    if strength := 10 * scaling.number("yarn_log_multiplier", 0):
        parameters |= {"mscale": strength, "mscale_all_dim": strength}
    return parameters


def rope_parameters(container: Container, keys: Metadata, config: dict[str, Any]) -> dict[str, Any]:
    rope, scaling = keys.section("rope"), keys.section("rope.scaling")
    head_size = config["head_dim"]
    size = rope.integer("dimension_count", head_size, highest=min(head_size, MAX_ROTARY_SIZE))
    parameters: dict[str, Any] = {
        "rope_type": "default",
        "rope_theta": rope.number("freq_base", DEFAULT_THETA),
        "partial_rotary_factor": size / head_size,
    }
    if DIVISORS in container.tensors:
        parameters["frequency_divisors"] = _divisors(container, size // 2)
    kind = scaling.text("type", "linear")
    if kind not in ("none", "linear", "yarn"):
        raise UnsupportedError(str(scaling.invalid("type", "none, linear or yarn for the runner")))
    factor = scaling.number("factor", rope.number("scale_linear", 0))  # its older name
    if kind != "none" and factor > 0:
        parameters |= {"rope_type": kind, "factor": factor}
        if kind == "yarn":
            parameters |= _yarn(scaling, config)
    return parameters
