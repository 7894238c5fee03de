"""Reading the YAML and JSON files that describe a build, with errors that say where."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from keyword import iskeyword
from pathlib import Path
from typing import Any

import yaml


class ConfigureError(Exception):
    """A fault in the project's descriptions or the user's options."""


# Besides Python's keywords, a name may not be a C++ keyword or one that the generated code uses.
# Nor may it be `mode`, which torch.compile passes beside an operator's keywords.
RESERVED = re.compile(
    "alignas|alignof|asm|auto|bitand|bitor|bool|case|catch|char|compl|const|constexpr|decltype"
    "|default|delete|do|double|enum|explicit|export|extern|false|float|friend|goto|inline|int|long"
    "|mutable|namespace|new|noexcept|nullptr|operator|private|protected|public|register|restrict"
    "|short|signed|sizeof|static|struct|switch|template|this|throw|true|typedef|typeid|typename"
    "|union|unsigned|using|virtual|void|volatile|xor|op|options|platform|slot|stream|workspace"
    "|mode"
)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # PyYAML would keep the last of two equal keys, and so drop rules without a word.
        names = [str(key.value) for key, _ in node.value] if node.id == "mapping" else []
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ConfigureError(f"line {node.start_mark.line + 1}: {repeated[0]!r} is given twice")
        return super().construct_mapping(node, deep)


@contextmanager
def within(place: object) -> Iterator[None]:
    try:
        yield
    except (ConfigureError, OSError, RecursionError, ValueError, yaml.YAMLError) as error:
        raise ConfigureError(f"{place}: {error}") from None


def fields(document: object, /, **defaults: Any) -> dict[str, Any]:
    """Check a mapping's keys and types. A type in place of a default makes the key required."""
    if not isinstance(document, dict):
        raise ConfigureError(f"expected a mapping, got {document!r}")
    if unknown := [key for key in document if key not in defaults]:
        raise ConfigureError(f"unknown key {unknown[0]!r}; the keys are {', '.join(defaults)}")
    for key, default in defaults.items():
        required = isinstance(default, type)
        kind = default if required else type(default)
        if required and key not in document:
            raise ConfigureError(f"the key {key!r} is missing")
        if key in document and kind not in (object, type(document[key])):
            raise ConfigureError(f"{key}: expected a {kind.__name__}, got {document[key]!r}")
    return defaults | document


def require_strings(key: str, values: Iterable[object]) -> None:
    for value in values:
        if not isinstance(value, str) or not value:
            raise ConfigureError(f"{key}: expected text, got {value!r}")


def read(path: Path) -> object:
    return yaml.load(path.read_bytes(), _Loader)


def load(path: Path, /, **defaults: Any) -> dict[str, Any]:
    return fields(read(path), **defaults)


def identifier(name: object) -> str:
    """Names go into C++, Python and CMake code as they are, so nothing else may pass."""
    if (
        isinstance(name, str)
        and re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)
        and not (iskeyword(name) or RESERVED.fullmatch(name))
    ):
        return name
    raise ConfigureError(f"{name!r} is not a valid name")
