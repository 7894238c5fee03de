"""Questions about this build."""

from collections.abc import Collection

from .. import _native
from .build import KNOWN_OPERATORS, PLATFORMS, SLOTS, TORCH_DEVICES
from .errors import ArgumentError, pruned


def _require_known(function: str, argument: str, name: str, known: Collection[str]) -> None:
    if name not in list(known):
        raise ArgumentError(f"{function}: {argument}: {name!r} is not one of {', '.join(known)}")


def platforms() -> list[str]:
    """The platforms that were built. Their devices may be absent."""
    return list(PLATFORMS)


def operators() -> list[str]:
    """The operators that were built."""
    return list(SLOTS)


def slots(operator: str, platform: str) -> list[int]:
    """The operator's active slots on the platform, lowest first."""
    _require_known("slots", "operator", operator, KNOWN_OPERATORS)
    _require_known("slots", "platform", platform, TORCH_DEVICES)
    return list(SLOTS.get(operator, {}).get(platform, []))


def workspace_size(
    operator: str, *arguments: object, slot: int | None = None, platform: str | None = None
) -> int:
    """The bytes of `workspace` that a call with these arguments needs."""
    _require_known("workspace_size", "operator", operator, KNOWN_OPERATORS)
    if operator not in SLOTS:
        pruned(operator)()
    return _native.workspace_size(operators().index(operator), arguments, slot, platform)
