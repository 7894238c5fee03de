"""Checks `config.json`, alone and against the tensors' names, before anything is built from it."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .._runtime.errors import ArgumentError
from .methods.settings import Settings
from .tensors import Shape

LAYER_COUNTS = "num_hidden_layers", "num_layers", "n_layer", "n_layers"
EXPERT_COUNTS = "num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts"
COUNTS = *LAYER_COUNTS, *EXPERT_COUNTS, "num_nextn_predict_layers"
POSITIVE_SIZES = "hidden_size", "vocab_size", "num_attention_heads", "num_key_value_heads"
# A larger count of layers or experts is checked against the tensors before any is built. A smaller
# one is quick to build, and the error then names the missing tensor.
MAX_UNCHECKED_COUNT = 256


def _sections(config: Settings) -> Iterator[Settings]:
    """The config, and those within it, such as `text_config` and `rope_parameters`."""
    yield config
    for value in config.values():
        if isinstance(value, dict):
            yield from _sections(value)


def _refuse(key: str, value: object, wanted: str) -> ArgumentError:
    return ArgumentError(f"config.json: {key} is {value!r}, but must be {wanted}")


def _is_finite(value: object) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _check_value(key: str, value: Any) -> None:
    if value is None or isinstance(value, list | dict):  # unset, or one for each layer
        return
    if key in POSITIVE_SIZES and (type(value) is not int or value < 1):
        raise _refuse(key, value, "a positive integer")
    if key in COUNTS and (type(value) is not int or value < 0):
        raise _refuse(key, value, "an integer that is not negative")
    if key.endswith(("norm_eps", "norm_epsilon")) and not (_is_finite(value) and value >= 0):
        raise _refuse(key, value, "a finite number that is not negative")
    if key == "rope_theta" and not (_is_finite(value) and value > 0):
        raise _refuse(key, value, "a finite, positive number")


def _check_experts_per_token(section: Settings) -> None:
    top_k = section.get("num_experts_per_tok")
    for key in EXPERT_COUNTS:
        experts = section.get(key)
        # Some families' dense models have one "expert", or none.
        has_experts = isinstance(experts, int) and experts > 1
        if has_experts and isinstance(top_k, int) and not 1 <= top_k <= section[key]:
            raise _refuse("num_experts_per_tok", top_k, f"from 1 to the {experts} experts")


def _stored_counts(shapes: dict[str, Shape]) -> tuple[int, int]:
    """The most layers, and the most experts, that these tensors could belong to."""
    layers = experts = 0
    for name, shape in shapes.items():
        numbers = [int(number) for number in re.findall(r"\.(\d+)(?=\.)", name)]
        if numbers:
            layers = max(layers, numbers[0] + 1)
        if len(numbers) > 1:
            experts = max(experts, numbers[-1] + 1)
        if len(shape) == 3:
            experts = max(experts, shape[0])
    return layers, experts


def _check_count(key: str, count: object, shapes: Callable[[], dict[str, Shape]]) -> None:
    if not isinstance(count, int) or count <= MAX_UNCHECKED_COUNT:
        return
    layers, experts = _stored_counts(shapes())
    stored = layers
    if key in EXPERT_COUNTS:
        if experts == 0:  # a dense model, whose family has experts as an option
            return
        stored = experts
    if count > stored:
        raise ArgumentError(f"config.json: {key} is {count}, but the checkpoint holds {stored}")


def check_config(config: Settings, shapes: Callable[[], dict[str, Shape]]) -> None:
    """`shapes` may download the weights, so it is called only for a large count."""
    for section in _sections(config):
        for key, value in section.items():
            _check_value(key, value)
        _check_experts_per_token(section)
        for key in COUNTS:
            _check_count(key, section.get(key), shapes)


def dtype_of(config: Settings) -> torch.dtype:
    """float16 if the config says so, and bfloat16 otherwise."""
    for section in config, config.get("text_config") or {}:
        if name := section.get("dtype") or section.get("torch_dtype"):
            is_float16 = str(name).removeprefix("torch.") in ("float16", "half")
            return torch.float16 if is_float16 else torch.bfloat16
    return torch.bfloat16
