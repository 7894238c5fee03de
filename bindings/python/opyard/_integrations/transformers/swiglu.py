"""Finds a transformers model's experts, and tells whether ours compute the same."""

from typing import Any

import torch

from ..._runtime.errors import UnsupportedError

# The flags of transformers' experts: the value that we need, and what the other one means.
FLAGS = {
    "has_gate": (True, "they have no gate"),
    "has_bias": (False, "they have biases"),
    "is_transposed": (False, "their weights are transposed"),
    "is_concatenated": (True, "their gate and up rows are interleaved"),
    "has_post_expert_norm": (False, "a norm follows each"),
}


def find_experts(model: Any) -> dict[str, Any]:
    """The modules that implement transformers' interface for experts."""
    return {name: module for name, module in model.named_modules() if hasattr(module, "has_gate")}


def _gate_is_swiglu(module: Any) -> bool:
    """Tries it on values wide enough to meet any clamp."""
    magnitudes = torch.logspace(-2, 5, 32, dtype=torch.float32, device="cpu")
    values = torch.cat([-magnitudes, magnitudes])
    gate, up = torch.meshgrid(values, values, indexing="ij")
    try:
        found = module._apply_gate(torch.cat([gate, up], -1))
        return torch.allclose(found, torch.nn.functional.silu(gate) * up, rtol=1e-5)
    except (RuntimeError, TypeError):  # it has weights or arguments of its own
        return False


def require_plain_swiglu(module: Any) -> None:
    for flag, (needed, meaning) in FLAGS.items():
        if getattr(module, flag, needed) != needed:
            raise UnsupportedError(f"{flag} must be {needed}, but {meaning}")
    if not _gate_is_swiglu(module):
        cause = "it is clamped or scaled"
        for key in "hidden_act", "hidden_activation":
            if (activation := getattr(module.config, key, "silu")) != "silu":
                cause = f"{key} is {activation!r}"
        raise UnsupportedError(f"its activation must be plain SwiGLU, but {cause}")
