"""From the user's options to the platforms, operators and slots that get built."""

import json
import os
import re
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from .contracts import LINKED_SLOTS, Contract, load_contracts
from .documents import ConfigureError, within
from .formats import Format, load_formats
from .operators import Operator, load_operators
from .platforms import Platform, load_platforms

NATIVE, REFERENCE = 0, 31
EVERY_SLOT = frozenset({NATIVE, *LINKED_SLOTS, REFERENCE})
Selection = dict[str, frozenset[int]]


@dataclass(frozen=True)
class Plan:
    root: Path
    known_operators: dict[str, Operator]
    known_platforms: list[Platform]
    selection: Selection
    platforms: list[Platform]
    with_torch: bool
    is_portable: bool
    contracts: list[Contract]  # those of the selected slots
    provider_python: str
    known_formats: dict[str, Format]
    formats: list[Format]

    @property
    def operators(self) -> list[Operator]:
        return [op for name, op in self.known_operators.items() if name in self.selection]

    def links(self, operator: Operator, platform: Platform) -> dict[int, int]:
        """The contracts' numbers, by slot."""
        place = operator.name, platform.name
        numbered = enumerate(self.contracts)
        return {c.slot: number for number, c in numbered if (c.implements, c.platform) == place}

    def slots(self, operator: Operator, platform: Platform) -> list[int]:
        available = set(self.links(operator, platform))
        if operator.name not in platform.provider_only:
            if platform.kernel(operator.name):
                available.add(NATIVE)
            if operator.runs_as and platform.kernel(operator.runs_as.operator):
                available.add(NATIVE)
            if self.with_torch:
                available.add(REFERENCE)
        return sorted(available & self.selection[operator.name])

    def native(self, platform: Platform) -> list[Operator]:
        return [op for op in self.operators if NATIVE in self.slots(op, platform)]

    def formats_in(self, folder: Path) -> list[Format]:
        return [format for format in self.formats if (folder / f"{format.name}.h").exists()]

    def formats_of(self, platform: Platform) -> list[Format]:
        """Those that slot 0 reads. A platform with no decoders restricts them in `limits`."""
        return self.formats_in(platform.decoders) if platform.decoders else self.formats

    def how_to_get(self, operator: Operator, platform: Platform) -> str:
        if provider := platform.provider_only.get(operator.name):
            return f"it is provider-only there; build with WITH_LINKED=ON and install {provider}"
        return "build with WITH_TORCH=ON, and give it more slots in OPYARD_OPS"


def _names(text: str) -> list[str]:
    return re.findall(r"[^;,\s]+", text)


def _dict_without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    for name, count in Counter(name for name, _ in pairs).most_common(1):
        if count > 1:
            raise ConfigureError(f"{name!r} is given twice")
    return dict(pairs)


def _read_selection(path: Path) -> Selection:
    document = json.loads(path.read_bytes(), object_pairs_hook=_dict_without_repeats)
    if not isinstance(document, dict) or not document:
        raise ConfigureError('expected operators and their slots, like {"rms_norm": [0]}')
    for name, slots in document.items():
        numbers = isinstance(slots, list) and all(type(slot) is int for slot in slots)
        if not (numbers and EVERY_SLOT.issuperset(slots)):
            got = json.dumps(slots)
            raise ConfigureError(f"{name}: expected a list of slots (0, 16 to 31), got {got}")
    # An operator with an empty list keeps only its shape query.
    return {name: frozenset(slots) for name, slots in document.items()}


def select(text: str, operators: dict[str, Operator], root: Path) -> Selection:
    """Read OPYARD_OPS, and add what the chosen operators need."""
    if text.lower().endswith(".json"):
        with within(root / text):
            wanted = _read_selection(root / text)
    else:
        wanted = dict.fromkeys(_names(text) or operators, EVERY_SLOT)
    selection: Selection = {}
    pending = list(wanted.items())
    while pending:
        name, slots = pending.pop()
        if name not in operators:
            raise ConfigureError(f"{name!r} is not one of the operators: {', '.join(operators)}")
        if name not in selection or not slots <= selection[name]:
            selection[name] = selection.get(name, frozenset()) | slots
            pending += [(needed, slots) for needed in operators[name].needs]
    return selection


def _select_formats(text: str, formats: dict[str, Format]) -> list[Format]:
    wanted = _names(text) or list(formats)
    for name in wanted:
        if name not in formats:
            raise ConfigureError(f"{name!r} is not one of the formats: {', '.join(formats)}")
    return [format for format in formats.values() if format.name in wanted]


def _is_enabled(platform: Platform, switches: dict[str, bool]) -> bool:
    if platform.option in switches:
        return switches[platform.option]
    if not (switches.get("AUTO_DETECT_DEVICES") and platform.has_device()):
        return platform.default
    if platform.sdk and not platform.sdk.find():
        print(f"Leaving out {platform.name}, whose device is here: {platform.sdk.why_missing()}")
        return False
    return True


def make_plan(
    root: Path,
    ops: str,
    switches: dict[str, bool],
    provider_path: str = "",
    provider_python: str = "",
    formats: str = "",
) -> Plan:
    operators, platforms = load_operators(root), load_platforms(root)
    is_portable = switches.get("OPYARD_PORTABLE", False)
    if is_portable:
        platforms = [platform.as_portable() for platform in platforms]
    with within("OPYARD_OPS"):
        selection = select(ops, operators, root)
    known_formats = load_formats(root)
    with within("OPYARD_FORMATS"):
        chosen_formats = _select_formats(formats, known_formats)
    enabled = [platform for platform in platforms if _is_enabled(platform, switches)]
    if not enabled:
        options = ", ".join(platform.option for platform in platforms)
        raise ConfigureError(f"no platform is on; turn on one of {options}")
    contracts = []
    if switches.get("WITH_LINKED"):
        folders = [
            root / part for part in provider_path.replace(";", os.pathsep).split(os.pathsep) if part
        ]
        contracts = [
            contract
            for contract in load_contracts(operators, platforms, folders)
            if contract.slot in selection.get(contract.implements, ())
            and contract.platform in (platform.name for platform in enabled)
        ]
    return Plan(
        root=root,
        known_operators=operators,
        known_platforms=platforms,
        selection=selection,
        platforms=enabled,
        with_torch=switches.get("WITH_TORCH", False),
        is_portable=is_portable,
        contracts=contracts,
        provider_python=provider_python or sys.executable,
        known_formats=known_formats,
        formats=chosen_formats,
    )
