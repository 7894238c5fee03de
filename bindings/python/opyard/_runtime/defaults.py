"""Tells an argument that was left out from one that was passed with the same value."""

from typing import TypeVar

T = TypeVar("T")


class Default(int):
    """The default of an integer argument. A signature shows it as the plain number."""


DEFAULT_BIT, DEFAULT_GROUP_SIZE = Default(4), Default(128)


def was_passed(value: object) -> bool:
    return value is not None and not isinstance(value, Default)


def plain(value: T) -> T | int:
    return int(value) if isinstance(value, Default) else value
