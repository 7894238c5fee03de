"""Questions about this build."""

from .. import _native
from .build import FORMATS, KEYWORDS, KNOWN_OPERATORS, PLATFORMS, POSITIONAL, SLOTS, TORCH_DEVICES
from .errors import ArgumentError, pruned, require_known
from .user_kernels import active_slots


def platforms() -> list[str]:
    """The platforms that were built. Their devices may be absent."""
    return list(PLATFORMS)


def operators() -> list[str]:
    """The operators that were built."""
    return list(SLOTS)


def formats() -> list[str]:
    """The weight formats that were built."""
    return list(FORMATS)


def slots(operator: str, platform: str) -> list[int]:
    """The operator's active slots on the platform, lowest first. Users' kernels are among them."""
    require_known("slots", "operator", operator, KNOWN_OPERATORS)
    require_known("slots", "platform", platform, TORCH_DEVICES)
    return active_slots(operator, platform)


def _workspace_size(
    function: str,
    operator: str,
    arguments: tuple[object, ...],
    keywords: dict[str, object],
    slot: int | None,
    platform: str | None,
) -> int:
    require_known(function, "operator", operator, KNOWN_OPERATORS)
    if operator not in SLOTS:
        pruned(operator)()
    by_keyword = POSITIONAL[operator][len(arguments) :]
    if len(arguments) > len(POSITIONAL[operator]) or set(by_keyword) - keywords.keys():
        raise ArgumentError(f"{operator}: takes the arguments {', '.join(POSITIONAL[operator])}")
    if unknown := keywords.keys() - KEYWORDS[operator].keys() - set(by_keyword):
        name = min(unknown)
        raise ArgumentError(f"{operator}: {name}: is given twice, or is not one of its arguments")
    rest = dict.fromkeys(by_keyword) | KEYWORDS[operator] | keywords
    number, any_batch = operators().index(operator), function == "max_workspace_size"
    return _native.workspace_size(number, (*arguments, *rest.values()), slot, platform, any_batch)


def workspace_size(
    operator: str,
    *arguments: object,
    slot: int | None = None,
    platform: str | None = None,
    **keywords: object,
) -> int:
    """The bytes of `workspace` that a call with these arguments needs."""
    return _workspace_size("workspace_size", operator, arguments, keywords, slot, platform)


def max_workspace_size(
    operator: str,
    *arguments: object,
    slot: int | None = None,
    platform: str | None = None,
    **keywords: object,
) -> int:
    """Enough bytes of `workspace` for this call, and for the same call on any smaller batch."""
    return _workspace_size("max_workspace_size", operator, arguments, keywords, slot, platform)
