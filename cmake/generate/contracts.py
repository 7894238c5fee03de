"""What a linked/*.yaml file says."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .documents import ConfigureError, fields, identifier, load, read, require_strings, within
from .operators import Operator
from .platforms import Platform

LINKED_SLOTS = range(16, 31)
LIBRARIES = "libraries.yaml"

# These keys may stand at the top of a contract, for all its schemas, or under one schema.
MAPPING: dict[str, Any] = {
    **{key: {} for key in ("arguments", "requires", "scratch", "prefill", "deviations")},
    **{key: [] for key in ("returns", "strided", "aligned")},
}


@dataclass(frozen=True)
class Schema:
    text: str
    parameters: dict[str, str]  # the provider's types, by name
    returns_list: bool  # and then `returns` describes the list's first entries
    arguments: dict[str, object]
    requires: dict[str, list[str]]
    scratch: dict[str, str]
    prefill: dict[str, object]
    deviations: dict[str, str]
    returns: list[dict[str, str]]
    strided: list[str]
    aligned: list[str]


@dataclass(frozen=True)
class Contract:
    path: Path
    platform: str
    implements: str
    slot: int
    distribution: str
    patterns: list[str]
    operator: str
    dispatch_key: str
    tolerance: int
    revision: int  # of the operator's arguments
    schemas: list[Schema]

    @property
    def wanted(self) -> dict[str, object]:
        """What the resolver is asked."""
        keys = "distribution", "patterns", "operator", "dispatch_key"
        schemas = [schema.text for schema in self.schemas]
        return {key: getattr(self, key) for key in keys} | {"schemas": schemas}


def _typed_names(text: str) -> list[list[str]]:
    """Splits a schema's list, less its alias marks, defaults and `*`, into types and names."""
    plain = re.sub(r"(?<=\w)\([^)]*\)|=(\[[^\]]*\]|[^,]*)", "", text)
    return [part.split() for part in plain.split(",") if part.strip() not in ("", "*")]


def _schema(document: object, shared: dict[str, Any], operator: str) -> Schema:
    own = fields(document, schema=str, **MAPPING)
    text = own.pop("schema")
    parts = re.fullmatch(rf"{re.escape(operator)}\((.*?)\) -> (?:\((.*)\)|(\w.*))", text)
    if not parts or any(len(pair) != 2 for pair in _typed_names(parts[1])):
        raise ConfigureError(f"{text!r} is not a schema of {operator}")
    merged = {k: shared[k] + v if isinstance(v, list) else shared[k] | v for k, v in own.items()}
    for name, rules in [*shared["requires"].items(), *own["requires"].items()]:
        if not isinstance(rules, list):
            raise ConfigureError(f"requires: {name}: expected a list, got {rules!r}")
        merged["requires"][name] = shared["requires"].get(name, []) + own["requires"].get(name, [])
    require_strings("deviations", [*merged["deviations"], *merged["deviations"].values()])
    results = [kind for kind, *_ in _typed_names(parts[2] or parts[3] or "")]
    returns_list = results == ["Tensor[]"]
    if not returns_list and results != ["Tensor"] * len(merged["returns"]):
        raise ConfigureError(f"returns: needs one entry for each result, all tensors, of {text}")
    parameters = {name: kind for kind, name in _typed_names(parts[1])}
    return Schema(text, parameters, returns_list, **merged)


def _contract(path: Path, platform: str, libraries: dict[str, object]) -> Contract:
    found = load(
        path,
        platform=platform or str,
        implements=path.stem,
        slot=LINKED_SLOTS[0],
        library=object,
        operator=str,
        dispatch_key=str,
        tolerance=0,
        revision=1,
        schemas=list,
        **MAPPING,
    )
    if not re.fullmatch(r"\w+::\w+(\.\w+)?", found["operator"], re.ASCII):
        raise ConfigureError("operator: expected namespace::name, or namespace::name.overload")
    if found["slot"] not in LINKED_SLOTS:
        raise ConfigureError(f"slot: must be {LINKED_SLOTS[0]} to {LINKED_SLOTS[-1]}")
    if not found["schemas"]:
        raise ConfigureError("schemas: is empty")
    identifier(found["dispatch_key"])
    with within("library"):
        library = found.pop("library")
        if isinstance(library, str) and library not in libraries:
            raise ConfigureError(f"no {LIBRARIES} defines {library!r}")
        library = libraries[library] if isinstance(library, str) else library
        found |= fields(library, distribution=str, patterns=list)
        require_strings("distribution", [found["distribution"]])
        require_strings("patterns", found["patterns"] or [None])
    shared = {key: found.pop(key) for key in MAPPING}
    found["schemas"] = [_schema(each, shared, found["operator"]) for each in found["schemas"]]
    return Contract(path, **found)


def load_contracts(
    operators: dict[str, Operator], platforms: list[Platform], user_folders: list[Path]
) -> list[Contract]:
    """A later folder's contract replaces an earlier one for the same operator and slot."""
    for folder in user_folders:
        if not folder.is_dir():
            raise ConfigureError(f"OPYARD_PROVIDER_PATH: {folder} is not a folder")
    folders = [(p.folder / "linked", p.name) for p in platforms] + [(f, "") for f in user_folders]
    libraries: dict[str, object] = {}
    for path in (path for folder, _ in folders for path in folder.glob(LIBRARIES)):
        with within(path):
            if not isinstance(named := read(path), dict):
                raise ConfigureError("expected libraries by name")
            libraries |= named

    contracts: dict[tuple[str, str, int], Contract] = {}
    for folder, platform in folders:
        for path in sorted({*folder.glob("*.yaml"), *folder.glob("*.yml")} - {folder / LIBRARIES}):
            with within(path):
                contract = _contract(path, platform, libraries)
                if contract.implements not in operators:
                    raise ConfigureError(f"implements: {contract.implements!r} is not an operator")
                if contract.platform not in [p.name for p in platforms]:
                    raise ConfigureError(f"platform: {contract.platform!r} is not a platform")
                key = contract.platform, contract.implements, contract.slot
                if key in contracts and contracts[key].path.parent == folder:
                    raise ConfigureError(f"slot: {contracts[key].path.name} has it already")
                contracts[key] = contract
    return list(contracts.values())
