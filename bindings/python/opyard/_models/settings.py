"""Typed access to a model's config.json."""

from collections.abc import Collection
from typing import Any

from .._runtime.errors import ArgumentError, UnsupportedError


def unsupported(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"{what}, which the runner does not implement; opyard.load_model may run the model's "
        "safetensors through transformers"
    )


class Settings:
    """A key that is absent gets its family's default, but one that is null does not."""

    def __init__(self, values: dict[str, Any], source: str, prefix: str = "") -> None:
        self._values, self._source, self._prefix = values, source, prefix

    def with_defaults(self, defaults: dict[str, Any]) -> "Settings":
        return Settings(defaults | self._values, self._source, self._prefix)

    def get(self, key: str) -> Any:
        return self._values.get(key)

    def has(self, key: str) -> bool:
        return self.get(key) is not None

    def spelling(self, *keys: str) -> str:
        """The first of several names for one setting that is in use, or else the last."""
        return next(filter(self.has, keys), keys[-1])

    def invalid(self, key: str, wanted: str) -> ArgumentError:
        return ArgumentError(
            f"{self._source}: {self._prefix}{key} is {self.get(key)!r}, but must be {wanted}"
        )

    def _value(self, key: str, default: object) -> Any:
        return self.get(key) if self.has(key) else default

    def integer(
        self, key: str, default: int | None = None, lowest: int = 1, highest: int = 2**31 - 1
    ) -> int:
        value = self._value(key, default)
        if type(value) is not int or not lowest <= value <= highest:
            raise self.invalid(key, f"an integer from {lowest} to {highest}")
        return value

    def number(self, key: str, default: float | None = None, may_be_zero: bool = False) -> float:
        value = self._value(key, default)
        is_number = type(value) in (int, float)
        if not is_number or not (1e-30 <= value <= 1e30 or (may_be_zero and value == 0)):
            raise self.invalid(key, "a positive number")
        return float(value)

    def flag(self, key: str) -> bool:
        value = self._value(key, False)
        if value not in (True, False):
            raise self.invalid(key, "true or false")
        return bool(value)

    def items(self, key: str) -> list[Any]:
        value = self._value(key, [])
        if not isinstance(value, list):
            raise self.invalid(key, "a list")
        return value

    def section(self, key: str) -> "Settings":
        value = self._value(key, {})
        if not isinstance(value, dict):
            raise self.invalid(key, "an object")
        return Settings(value, self._source, f"{key}.")

    def choice(self, key: str, implemented: Collection[Any]) -> Any:
        """One of the values that the runner implements. The first is the default."""
        value = self._value(key, next(iter(implemented)))
        if value not in list(implemented):
            raise unsupported(f"{self._prefix}{key} is {value!r}")
        return value
