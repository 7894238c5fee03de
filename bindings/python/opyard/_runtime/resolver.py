"""Matches a contract against the provider that is installed, without importing the provider.

The configure step runs this file as a script, so it needs nothing but torch and its own text.
"""

import json
import sys
from fnmatch import fnmatchcase
from importlib import metadata
from pathlib import Path
from typing import TypedDict

OLDEST_TORCH = 2, 10  # the first whose stable C ABI can call the dispatcher


class Wanted(TypedDict):
    distribution: str
    patterns: list[str]
    operator: str
    dispatch_key: str
    schemas: list[str]


class Found(TypedDict):
    version: str
    library: str
    torch: str
    schema: int


class NoMatch(Exception):
    """Its message gives the cause, and then what to do about it."""


def _find_library(wanted: Wanted) -> tuple[str, Path]:
    name = wanted["distribution"]
    try:
        distribution = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        raise NoMatch(f"{name} is not installed for {sys.executable}; install it there") from None
    owner, files = f"{name} {distribution.version}", distribution.files or []
    for pattern in wanted["patterns"]:
        paths = (Path(str(file.locate())) for file in files if fnmatchcase(str(file), pattern))
        match sorted(path.resolve() for path in paths if path.exists()):
            case [path]:
                return distribution.version, path
            case [_, *_] as several:
                raise NoMatch(
                    f"{pattern} is ambiguous in {owner}: it matches "
                    f"{', '.join(path.name for path in several)}; narrow the contract's pattern"
                )
    raise NoMatch(
        f"{owner} has no library like {' or '.join(wanted['patterns'])}; "
        "install a build with compiled operators, or add its library's name to the contract"
    )


def resolve(wanted: Wanted) -> Found:
    """Loads the library into this process."""
    version, library = _find_library(wanted)
    operator, owner = wanted["operator"], f"{wanted['distribution']} {version}"
    try:
        import torch
    except ImportError as error:
        raise NoMatch(f"{error}; install the torch that {owner} needs") from None
    if tuple(map(int, torch.__version__.split(".")[:2])) < OLDEST_TORCH:
        raise NoMatch(
            f"linked providers need torch {OLDEST_TORCH[0]}.{OLDEST_TORCH[1]} or newer, but "
            f"{torch.__version__} is installed; build without WITH_LINKED"
        )
    try:
        torch.ops.load_library(library)
    except OSError as error:
        raise NoMatch(
            f"{library.name} does not load beside torch {torch.__version__}: "
            f"{error.__cause__ or error}; install the torch and the driver that {owner} needs"
        ) from None

    name, _, overload = operator.partition(".")
    schemas = torch._C._jit_get_schemas_for_operator(name)
    schema = next((str(s) for s in schemas if s.overload_name == overload), None)
    if schema is None:
        raise NoMatch(
            f"{library.name} of {owner} does not register {operator}; "
            "install a version that does, or leave this slot out through OPYARD_OPS"
        )
    if schema not in wanted["schemas"]:
        known = "".join(f"\n  known: {text}" for text in wanted["schemas"])
        raise NoMatch(
            f"{owner} has a schema that the contract does not know; "
            f"add it to the contract, or install a known version\n  found: {schema}{known}"
        )
    if not torch._C._dispatch_has_kernel_for_dispatch_key(operator, wanted["dispatch_key"]):
        raise NoMatch(
            f"{operator} of {owner} has no {wanted['dispatch_key']} kernel; "
            "install a build for this device"
        )
    return {
        "version": version,
        "library": str(library),
        "torch": str(Path(torch.__file__).resolve().parent / "lib/libtorch.so"),
        "schema": wanted["schemas"].index(schema),
    }


def attempt(wanted: Wanted) -> Found | str:
    try:
        return resolve(wanted)
    except NoMatch as reason:
        return str(reason)


if __name__ == "__main__":
    # The answer is the last line: a library may print while it loads.
    print("\n" + json.dumps(list(map(attempt, json.load(sys.stdin)))))
