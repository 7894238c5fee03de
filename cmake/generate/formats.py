"""What a format.yaml says."""

from dataclasses import dataclass
from pathlib import Path

from .documents import ConfigureError, identifier, load, within

PANEL_WIDTH = 64
MAX_FORMATS = 64  # the core keeps sets of them in one word

# The unsigned C++ type that holds a header's field, by the field's bytes.
FIELD_TYPES = {1: "uint8_t", 2: "uint16_t", 4: "uint32_t"}
# A `half` is a float16 or a bfloat16, as the activations are.
DTYPE_BYTES = {"uint8": 1, "half": 2, "float16": 2, "float32": 4}
SUBHEADERS: tuple[list[str], ...] = [], ["subscale"], ["subscale", "subminimum"]
HIGH_BITS_BYTES = 4  # of one column of a subgroup


@dataclass(frozen=True)
class Format:
    name: str
    summary: str
    bits: int
    group_multiple: int
    header: dict[str, str]
    subheader: list[str]
    fp8_codes: bool

    @property
    def struct(self) -> str:
        return self.name.capitalize()

    @property
    def high_bits(self) -> int:
        """The bits of a 5-bit or 6-bit code that do not fit in a nibble."""
        return self.bits % 4

    @property
    def header_fields(self) -> dict[str, int]:
        """The bytes that each field has for one column."""
        return {name: DTYPE_BYTES[dtype] for name, dtype in self.header.items()}

    @property
    def subheader_fields(self) -> dict[str, int]:
        fields = dict.fromkeys(self.subheader, 1)
        return fields | {"high_bits": HIGH_BITS_BYTES} if self.high_bits else fields

    @property
    def traits(self) -> dict[str, int | bool]:
        """What rules and kernels may ask of a format, by the function's name."""
        piece_bytes = self.group_multiple * (self.bits - self.high_bits) // 8
        return {
            "bits_of": 4 if self.bits == 4 else 8,  # in `qweight`
            "group_multiple": self.group_multiple,
            "header_bytes": PANEL_WIDTH * sum(self.header_fields.values()),
            "step_bytes": PANEL_WIDTH * (sum(self.subheader_fields.values()) + piece_bytes),
            "has_half_scales": self.header["scale"] == "half",
            "has_zero": "zero" in self.header,
            "has_minimum": "minimum" in self.header,
            "has_subscale": "subscale" in self.subheader,
            "has_subminimum": "subminimum" in self.subheader,
            "has_fp8_codes": self.fp8_codes,
        }


def _check(format: Format) -> None:
    if format.bits not in (4, 5, 6, 8):
        raise ConfigureError("bits must be 4, 5, 6 or 8")
    if format.group_multiple not in (16, 32):
        raise ConfigureError("group_multiple must be 16 or 32")
    if format.high_bits and format.high_bits * format.group_multiple != 8 * HIGH_BITS_BYTES:
        raise ConfigureError("group_multiple must be 32 for 5 bits, and 16 for 6 bits")
    scale = format.header.get("scale")
    if scale not in list(DTYPE_BYTES):
        raise ConfigureError(f"header: scale must be one of {', '.join(DTYPE_BYTES)}")
    others = {name: dtype for name, dtype in format.header.items() if name != "scale"}
    if others not in ({}, {"zero": "uint8"}, {"minimum": scale}):
        raise ConfigureError("header: it may add a uint8 zero, or a minimum of the scale's dtype")
    if format.subheader not in SUBHEADERS:
        raise ConfigureError(f"subheader must be one of {', '.join(map(str, SUBHEADERS))}")


def load_formats(root: Path) -> dict[str, Format]:
    formats = {}
    for path in sorted(root.glob("ops/formats/*/format.yaml")):
        with within(path):
            required = {"summary": str, "bits": int, "group_multiple": int, "header": dict}
            found = load(path, **required, subheader=[], fp8_codes=False)
            format = Format(identifier(path.parent.name), **found)
            _check(format)
            formats[format.name] = format
    if len(formats) > MAX_FORMATS:
        raise ConfigureError(f"there are more than {MAX_FORMATS} formats")
    return formats
