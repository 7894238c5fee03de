"""What a format.yaml says."""

from dataclasses import dataclass
from pathlib import Path

from .documents import ConfigureError, identifier, load, within

PANEL_WIDTH = 64
MAX_FORMATS = 64  # the core keeps sets of them in one word

# The C++ type and the bytes of a header's field. A half holds the bits of a float16 or a bfloat16.
FIELD_TYPES = {"half": ("uint16_t", 2), "uint8": ("uint8_t", 1)}
HEADERS = ({"scale": "half", "zero": "uint8"}, {"scale": "half", "minimum": "half"})


@dataclass(frozen=True)
class Format:
    name: str
    summary: str
    bits: int
    group_multiple: int
    header: dict[str, str]

    @property
    def struct(self) -> str:
        return self.name.capitalize()

    @property
    def traits(self) -> dict[str, int | bool]:
        """What rules and kernels may ask of a format, by the function's name."""
        column_bytes = sum(FIELD_TYPES[kind][1] for kind in self.header.values())
        return {
            "bits_of": self.bits,
            "group_multiple": self.group_multiple,
            "header_bytes": PANEL_WIDTH * column_bytes,
            "has_zero": "zero" in self.header,
            "has_minimum": "minimum" in self.header,
        }


def load_formats(root: Path) -> dict[str, Format]:
    formats = {}
    for path in sorted(root.glob("ops/formats/*/format.yaml")):
        with within(path):
            found = load(path, summary=str, bits=int, group_multiple=int, header=dict)
            format = Format(identifier(path.parent.name), **found)
            if format.bits not in (4, 8):
                raise ConfigureError("bits must be 4 or 8")
            if format.group_multiple not in (16, 32):
                raise ConfigureError("group_multiple must be 16 or 32")
            if format.header not in HEADERS:
                raise ConfigureError(f"header must be {' or '.join(map(str, HEADERS))}")
            formats[format.name] = format
    if len(formats) > MAX_FORMATS:
        raise ConfigureError(f"there are more than {MAX_FORMATS} formats")
    return formats
