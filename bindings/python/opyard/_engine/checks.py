"""Checks on the values that a user gives the runner."""

import math
import operator
from numbers import Integral, Real
from typing import Any

from .._runtime.errors import ArgumentError


def check_integer(name: str, value: object, lowest: int, highest: int | None = None) -> None:
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_integer or not lowest <= value <= (math.inf if highest is None else highest):  # type: ignore[operator]
        bounds = f"of at least {lowest}" if highest is None else f"from {lowest} to {highest}"
        raise ArgumentError(f"{name}: must be an integer {bounds}, got {value!r}")


def check_number(name: str, value: object, lowest: float, highest: float) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not lowest <= value <= highest:  # type: ignore[operator]
        raise ArgumentError(
            f"{name}: must be a number from {lowest:g} to {highest:g}, got {value!r}"
        )


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise ArgumentError(f"{name}: must be True or False, got {value!r}")


def count_token_ids(name: str, given: Any) -> int:
    """`given` must be a list, a tuple, a range, or an array with one axis. No item is read."""
    is_array = hasattr(given, "tolist") and getattr(given, "ndim", 1) > 0
    if not is_array and not isinstance(given, list | tuple | range):
        raise ArgumentError(f"{name}: expected a list of token ids, got {type(given).__name__}")
    return len(given)


def checked_token_ids(name: str, given: Any, vocab_size: int) -> list[int]:
    """A new list, from what `count_token_ids` has accepted."""
    values = given.tolist() if hasattr(given, "tolist") else given
    # A long prompt would otherwise keep a GPU waiting for a millisecond.
    if set(map(type, values)) == {int} and min(values) >= 0 and max(values) < vocab_size:
        return list(values)
    for place, value in enumerate(values):
        check_integer(f"{name}: token {place}", value, 0, vocab_size - 1)
    return list(map(operator.index, values))
