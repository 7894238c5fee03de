"""Checks on the quantisation settings of a checkpoint."""

import re
from collections.abc import Collection
from typing import Any

from ..._nn.quantize import WHOLE_ROW, check_scheme
from ..._runtime.errors import ArgumentError, UnsupportedError, speaking_as
from .base import Scheme

Settings = dict[str, Any]


def one_of(settings: Settings, key: str, known: Collection[object], default: object = None) -> Any:
    value = settings.get(key, default)
    if isinstance(value, str):
        value = value.lower()
    # Types count, because 1 == True and 4.0 == 4.
    if not any(value == option and type(value) is type(option) for option in known):
        wanted = " or ".join(map(repr, known))
        raise UnsupportedError(f"quantisation setting {key} is {value!r}, but must be {wanted}")
    return value


def require_unset(settings: Settings, *keys: str) -> None:
    for key in keys:
        if value := settings.get(key):
            raise UnsupportedError(f"quantisation setting {key} is {value!r}, but must be unset")


def checked_scheme(bit: int, group_size: Any, symmetric: bool, reordered: bool = False) -> Scheme:
    with speaking_as("quantisation settings"):
        check_scheme(bit, group_size)
    return Scheme(bit, group_size, symmetric, reordered and group_size != WHOLE_ROW)


def matches(pattern: str, name: str) -> bool:
    try:
        return re.match(pattern, name) is not None
    except re.error as error:
        raise ArgumentError(f"quantisation pattern {pattern!r}: {error}") from None
