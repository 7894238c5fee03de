"""The functions that op.yaml's shapes and rules may call, for the Python made from them."""

import sys
from typing import Any

from .build import FORMAT_TRAITS, SCALES_DTYPES


def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


def integer_format(bit: int) -> str:
    return f"int{bit}"


def bits_of(format: str) -> int:
    return FORMAT_TRAITS[format]["bits_of"]


def group_multiple(format: str) -> int:
    return FORMAT_TRAITS[format]["group_multiple"]


def has_zero(format: str) -> bool:
    return bool(FORMAT_TRAITS[format]["has_zero"])


def has_minimum(format: str) -> bool:
    return bool(FORMAT_TRAITS[format]["has_minimum"])


def has_subscale(format: str) -> bool:
    return bool(FORMAT_TRAITS[format]["has_subscale"])


def has_subminimum(format: str) -> bool:
    return bool(FORMAT_TRAITS[format]["has_subminimum"])


def has_fp8_codes(format: str) -> bool:
    return bool(FORMAT_TRAITS[format]["has_fp8_codes"])


def has_half_scales(format: str) -> bool:
    return bool(FORMAT_TRAITS[format]["has_half_scales"])


def scales_dtype(format: str, half: Any) -> Any:
    """`half` is the torch dtype of the activations."""
    return half if has_half_scales(format) else getattr(sys.modules["torch"], SCALES_DTYPES[format])


def record_bytes(format: str, group_size: int) -> int:
    traits = FORMAT_TRAITS[format]
    return traits["header_bytes"] + group_size // traits["group_multiple"] * traits["step_bytes"]
