"""From a user's device name to a torch device that this build serves."""

from importlib import import_module

import torch

from .. import _native
from .._runtime.build import PLATFORMS, TORCH_DEVICES
from .._runtime.errors import ArgumentError, DeviceError, UnsupportedError


def _finds_a_device(platform: str) -> bool:
    try:
        _native.open_platform(platform)
    except DeviceError:
        return False
    return True


def platform_of(device: torch.device) -> str:
    """Several vendors call their device `cuda`, so the one that is present owns it."""
    owners = [platform for platform in PLATFORMS if TORCH_DEVICES[platform] == device.type]
    return next(filter(_finds_a_device, owners), owners[0])


def resolve(caller: str, name: str | torch.device) -> torch.device:
    """Takes torch's names (`cuda:1`) and the platforms' own (`nvidia:1`)."""
    wanted, _, index = str(name).partition(":")
    owners = [p for p, torch_name in TORCH_DEVICES.items() if wanted in (p, torch_name)]
    if not owners or not (index.isdecimal() or not index):
        known = ", ".join(sorted({*TORCH_DEVICES, *TORCH_DEVICES.values()}))
        raise ArgumentError(f"{caller}: device: {str(name)!r} is not one of {known}")
    if not (built := [owner for owner in owners if owner in PLATFORMS]):
        options = " or ".join(f"WITH_{owner.upper()}=ON" for owner in owners)
        raise UnsupportedError(
            f"{caller}: device: {' or '.join(owners)} is not in this build; build with {options}"
        )
    kind = TORCH_DEVICES[owners[0]]
    if not hasattr(torch, kind):
        try:
            import_module(f"torch_{kind}")
        except ImportError as error:
            raise DeviceError(f"{caller}: device: {name} needs torch_{kind}: {error}") from None
    runtime = getattr(torch, kind)
    if not runtime.is_available() or int(index or 0) >= runtime.device_count():
        raise DeviceError(f"{caller}: device: torch {torch.__version__} finds no {name}")
    if not any(map(_finds_a_device, built)):
        raise DeviceError(f"{caller}: device: {' or '.join(built)} finds none; see opyard info")
    return torch.device(kind, int(index)) if index else torch.device(kind)
