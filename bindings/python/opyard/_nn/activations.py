"""Which rounding of activations a module may be given."""

from collections.abc import Iterable

from .._runtime import rules
from .._runtime.errors import ArgumentError

CHOICES = None, "int8", "fp8"


def suits(activations: str | None, formats: Iterable[str]) -> bool:
    wants_fp8 = activations == "fp8"
    return activations is None or all(rules.has_fp8_codes(each) == wants_fp8 for each in formats)


def check_activations(caller: str, activations: str | None, *formats: str) -> None:
    if activations not in CHOICES:
        cause = f"must be None, 'int8' or 'fp8', got {activations!r}"
        raise ArgumentError(f"{caller}: activations: {cause}")
    for format in formats:
        if not suits(activations, [format]):
            cause = f"{activations} does not suit {format} weights"
            raise ArgumentError(f"{caller}: activations: {cause}")
