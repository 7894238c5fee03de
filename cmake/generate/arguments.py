"""What an op.yaml says about one argument."""

from dataclasses import dataclass
from math import isfinite
from typing import Any, NamedTuple

from .documents import ConfigureError, fields, identifier, require_strings, within

# In the order of core/tensor.h.
SINGLE_DTYPES = (
    *("bool", "uint8", "int8", "int32", "uint32", "int64"),
    *("float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32"),
)
DTYPES = {
    **{name: [name] for name in SINGLE_DTYPES},
    "fp8": ["float8_e4m3fn", "float8_e5m2"],
    "halves": ["float16", "bfloat16"],
    "floats": ["float32", "float16", "bfloat16"],
    "indices": ["int32", "uint32", "int64"],
    "any": list(SINGLE_DTYPES),
}
ABSENT_CHOICE = "none"


class Type(NamedTuple):
    """How each language spells an attribute's type."""

    python: type
    c: str
    torch: str
    kind: str  # a member of Kind, in core/registry.h


TYPES = {
    "int": Type(int, "int64_t", "SymInt", "integer"),  # it may follow a traced token count
    "int64": Type(int, "int64_t", "int", "integer"),
    "float": Type(float, "double", "float", "real"),
    "bool": Type(bool, "bool", "bool", "flag"),
    "enum": Type(str, "const char*", "str", "choice"),
    "format": Type(str, "const char*", "str", "choice"),
    "layout": Type(int, "int64_t", "int", "layout"),
}


@dataclass(frozen=True)
class Attribute:
    name: str
    type: str
    rules: list[str]
    messages: dict[str, str]  # what some of the rules say when they are broken
    since: int
    optional: bool
    default: Any
    choices: list[str]

    @property
    def has_default(self) -> bool:
        return self.optional or self.default is not None

    @property
    def is_optional_real(self) -> bool:
        return self.optional and self.type == "float"

    @property
    def members(self) -> list[str]:
        """Those of its C++ enum. The last one of an optional enum stands for None."""
        return [*self.choices, ABSENT_CHOICE] if self.optional else self.choices

    @property
    def enum(self) -> str:
        """The name of its C++ type, within the operator's struct."""
        return "".join(word.capitalize() for word in self.name.split("_"))


@dataclass(frozen=True)
class Tensor:
    name: str
    role: str  # input, update or output
    like: str  # an earlier tensor whose dtype it may have, or ""
    dtypes: list[str]  # the other dtypes that it may have
    shape: str
    rules: list[str]
    messages: dict[str, str]
    since: int
    optional: bool
    positional: bool
    strided: bool
    any_strides: bool  # the last axis need not be contiguous either
    alignment: int
    in_place_of: list[str]
    shape_query: bool
    default_dtype: str
    default_sizes: dict[str, str]

    @property
    def is_output(self) -> bool:
        return self.role == "output"

    @property
    def is_written(self) -> bool:
        return self.role != "input"

    @property
    def has_default(self) -> bool:
        return self.optional

    @property
    def default(self) -> None:
        return None


Parameter = Attribute | Tensor


def _split_rules(entries: list[object]) -> dict[str, Any]:
    """A rule stands alone, or as `{rule: message}`."""
    messages: dict[str, str] = {}
    rules: list[str] = []
    for entry in entries:
        if isinstance(entry, dict):
            require_strings("rules", [*entry, *entry.values()])
            messages |= entry
            rules += entry
        else:
            rules.append(str(entry))
    return {"rules": rules, "messages": messages}


def _check_revision(parameter: Parameter) -> None:
    if parameter.since < 1:
        raise ConfigureError("since must be 1 or more")
    if parameter.since > 1 and not parameter.has_default:
        raise ConfigureError("an argument that was added later must be optional or have a default")


def _check_default(attribute: Attribute) -> None:
    default = attribute.default
    if attribute.optional or attribute.type in ("format", "layout"):
        raise ConfigureError("a format, a layout or an optional attribute cannot have a default")
    if type(default) is not TYPES[attribute.type].python:
        raise ConfigureError(f"the default {default!r} is not of type {attribute.type}")
    if isinstance(default, str) and default not in attribute.choices:
        raise ConfigureError(f"the default {default!r} is not one of the choices")
    if isinstance(default, int) and abs(default) >= 2**63:
        raise ConfigureError("the default must fit in 64 bits")
    if isinstance(default, float) and not isfinite(default):
        raise ConfigureError("the default must be finite")


def read_attribute(name: object, document: object) -> Attribute:
    with within(name):
        if isinstance(document, dict):
            document = {"default": None} | document
        found = fields(
            document, type=str, rules=[], since=1, optional=False, default=object, choices=[]
        )
        attribute = Attribute(identifier(name), **found | _split_rules(found["rules"]))
        if attribute.type not in TYPES:
            raise ConfigureError(f"type must be one of {', '.join(TYPES)}")
        if attribute.optional and attribute.type not in ("float", "enum"):
            raise ConfigureError("only a float or an enum can be optional; give others a default")
        if bool(attribute.choices) != (attribute.type == "enum"):
            raise ConfigureError("an enum needs choices, and no other type has them")
        if len(set(map(identifier, attribute.members))) < len(attribute.members):
            raise ConfigureError("a choice is given twice")
        if attribute.default is not None:
            _check_default(attribute)
        _check_revision(attribute)
    return attribute


def _as_list(spelled: Any) -> list[Any]:
    return spelled if isinstance(spelled, list) else [spelled]


def _dtypes(spelled: Any) -> dict[str, Any]:
    names = _as_list(spelled)
    require_strings("dtype", names or [None])
    like = [name for name in names if name not in DTYPES]
    if len(like) > 1:
        raise ConfigureError("dtype may name only one tensor")
    dtypes = [single for name in names for single in DTYPES.get(name, [])]
    return {"like": "".join(like), "dtypes": list(dict.fromkeys(dtypes))}


def read_tensor(role: str, name: object, document: object) -> Tensor:
    with within(name):
        if isinstance(document, dict):
            document = document | {"in_place_of": _as_list(document.get("in_place_of", []))}
        found = fields(
            document,
            dtype=object,
            shape=str,
            rules=[],
            since=1,
            optional=False,
            positional=False,
            strided=False,
            any_strides=False,
            alignment=0,
            in_place_of=[],
            shape_query=False,
            default_dtype="",
            default_sizes={},
        )
        found |= _split_rules(found["rules"]) | _dtypes(found.pop("dtype"))
        found["strided"] |= found["any_strides"]
        tensor = Tensor(identifier(name), role, **found)
        if tensor.alignment < 0 or tensor.alignment.bit_count() > 1:
            raise ConfigureError("alignment must be a power of two")
        _check_revision(tensor)
    return tensor
