"""Which rounding of activations a module may be given."""

from collections.abc import Iterable

from .._runtime import rules
from .._runtime.errors import ArgumentError

CHOICES = None, "int8", "fp8"


def suits(activations: str | None, formats: Iterable[str]) -> bool:
    wants_fp8 = activations == "fp8"
    return activations is None or all(rules.has_fp8_codes(each) == wants_fp8 for each in formats)


def check_activations(activations: str | None, *formats: str) -> None:
    if activations not in CHOICES:
        raise ArgumentError(f"activations: must be None, 'int8' or 'fp8', got {activations!r}")
    for format in formats:
        if not suits(activations, [format]):
            raise ArgumentError(f"activations: {activations} does not suit {format} weights")
