"""Finds a transformers model's experts, and tells whether ours compute the same."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, silu

from ..._runtime.errors import UnsupportedError

# The flags of transformers' experts: the value that we need, and what the other one means.
FLAGS = {
    "has_gate": (True, "they have no gate"),
    "has_post_expert_norm": (False, "a norm follows each"),
}
# gpt-oss has the other value of each of these.
LAYOUT_FLAGS = {
    "has_bias": (False, "they have biases"),
    "is_transposed": (False, "their weights are transposed"),
    "is_concatenated": (True, "their gate and up rows are interleaved"),
}
GATES: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": silu,
    "gelu": gelu,
    "gelu_tanh": partial(gelu, approximate="tanh"),
}
TOLERANCE = 1e-5  # of gate * up. The two kinds of GELU differ by over ten times as much.


def find_experts(model: Any) -> dict[str, Any]:
    """The modules that implement transformers' interface for experts."""
    return {name: module for name, module in model.named_modules() if hasattr(module, "has_gate")}


def is_gpt_oss(module: Any) -> bool:
    """Whether these experts have biases, transposed weights, and gate and up interleaved."""
    flags = (getattr(module, flag, usual) != usual for flag, (usual, _) in LAYOUT_FLAGS.items())
    return all(flags) and module.config.model_type == "gpt_oss"


def _candidates(module: Any, gate: Tensor, up: Tensor) -> Iterator[tuple[dict[str, Any], Tensor]]:
    """Each of our activations, as keywords of `Experts`, and its result."""
    for name, function in GATES.items():
        yield {"hidden_act": name}, function(gate) * up
    if is_gpt_oss(module):
        alpha, limit = float(module.alpha), float(module.limit)
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
        keywords = {"hidden_act": "swigluoai", "swiglu_alpha": alpha, "swiglu_limit": limit}
        yield keywords, gate * torch.sigmoid(alpha * gate) * (up + 1)


def _matching_activation(module: Any) -> dict[str, Any] | None:
    """Compares the module's activation with ours, on values large enough to reach any clamp."""
    magnitudes = torch.logspace(-2, 5, 32, dtype=torch.float32, device="cpu")
    values = torch.cat([-magnitudes, magnitudes])
    gate, up = torch.meshgrid(values, values, indexing="ij")
    gate_up = torch.cat([gate, up], -1)
    if is_gpt_oss(module):
        gate_up = torch.stack([gate, up], -1).flatten(-2)
    try:
        found = module._apply_gate(gate_up)
        for keywords, expected in _candidates(module, gate, up):
            if ((found - expected).abs() <= TOLERANCE * (gate * up).abs()).all():
                return keywords
    except (RuntimeError, TypeError):  # it has weights or arguments of its own
        pass
    return None


def activation_of(module: Any) -> dict[str, Any]:
    """The experts' activation, as keywords of `Experts`. It refuses experts unlike ours."""
    flags = FLAGS if is_gpt_oss(module) else FLAGS | LAYOUT_FLAGS
    for flag, (needed, meaning) in flags.items():
        if getattr(module, flag, needed) != needed:
            raise UnsupportedError(f"{flag} must be {needed}, but {meaning}")
    if keywords := _matching_activation(module):
        return keywords
    cause = "it is clamped or scaled"
    for key in "hidden_act", "hidden_activation":
        if (activation := getattr(module.config, key, "silu")) != "silu":
            cause = f"{key} is {activation!r}"
    raise UnsupportedError(f"its activation must be plain SwiGLU or GeGLU, but {cause}")
