"""Chooses how the runner rounds the inputs of its quantised layers."""

import torch

from .. import _native
from .._models.loader import ActivationRounding
from .._nn.devices import platform_of
from .._runtime.errors import ArgumentError, UnsupportedError

PLATFORMS = {"int8": "cpu", "fp8": "nvidia"}  # whose kernels round to each


def choose_rounding(activations: str | None, device: torch.device) -> ActivationRounding:
    platform = platform_of(device)
    if activations is None:
        return ActivationRounding(None)
    if activations == "auto":
        # The portable level has no instruction for dot products of bytes.
        is_faster = platform == "cpu" and _native.level_of("cpu") != "portable"
        return ActivationRounding("int8" if is_faster else None, is_optional=True)
    if not isinstance(activations, str) or activations not in PLATFORMS:
        raise ArgumentError(
            f"activations: must be 'auto', None, 'int8' or 'fp8', got {activations!r}"
        )
    if PLATFORMS[activations] != platform:
        raise UnsupportedError(f"activations: no kernel of {platform} rounds them to {activations}")
    return ActivationRounding(activations)
