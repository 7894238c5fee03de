"""The functions that op.yaml's shapes and rules may call, for the Python made from them."""

from .build import FORMAT_TRAITS, PANEL_WIDTH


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


def record_bytes(format: str, group_size: int) -> int:
    return FORMAT_TRAITS[format]["header_bytes"] + PANEL_WIDTH * group_size * bits_of(format) // 8
