"""Typed access to a GGUF file's keys."""

import math
from typing import Any

from ..._runtime.errors import ArgumentError

LARGEST_INTEGER = 2**31 - 1


class Metadata:
    """A key is required unless it is given a default."""

    def __init__(self, values: dict[str, Any], prefix: str = "") -> None:
        self._values, self._prefix = values, prefix

    def section(self, name: str) -> "Metadata":
        return Metadata(self._values, f"{self.full_name(name)}.")

    def full_name(self, key: str) -> str:
        return self._prefix + key

    def get(self, key: str, default: object = None) -> Any:
        return self._values.get(self.full_name(key), default)

    def has(self, key: str) -> bool:
        return self.get(key) is not None

    def invalid(self, key: str, wanted: str) -> ArgumentError:
        value = self.get(key)
        if value is None:
            return ArgumentError(f"it lacks the key {self.full_name(key)}")
        shown = "an array" if isinstance(value, list) else f"{value!r:.100}"
        return ArgumentError(f"{self.full_name(key)} is {shown}, but must be {wanted}")

    def integer(
        self, key: str, default: int | None = None, lowest: int = 1, highest: int = LARGEST_INTEGER
    ) -> int:
        value = self.get(key, default)
        if type(value) is not int or not lowest <= value <= highest:
            raise self.invalid(key, f"an integer from {lowest} to {highest}")
        return value

    def count(self, key: str) -> int:
        """0 if the key is absent."""
        return self.integer(key, 0, lowest=0)

    def number(self, key: str, default: float | None = None) -> float:
        value = self.get(key, default)
        if type(value) not in (int, float) or not 0 <= value < math.inf:
            raise self.invalid(key, "a finite number that is not negative")
        return float(value)

    def flag(self, key: str, default: bool) -> bool:
        value = self.get(key, default)
        if type(value) is not bool:
            raise self.invalid(key, "true or false")
        return value

    def text(self, key: str, default: str | None = None) -> str:
        value = self.get(key, default)
        if type(value) is not str:
            raise self.invalid(key, "a string")
        return value

    def array(self, key: str, *kinds: type) -> list[Any]:
        value = self.get(key)
        # All the items of an array have one type.
        if type(value) is not list or (value and type(value[0]) not in kinds):
            raise self.invalid(key, f"an array of {kinds[0].__name__}")
        return value
