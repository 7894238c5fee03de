"""The table of operators by platform. Print it with `python -m generate.emit_platform_docs`."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from .contracts import Contract, Schema
from .operators import Operator
from .plan import NATIVE, REFERENCE, Plan, make_plan
from .platforms import Platform, load_platforms
from .text import lines

INTRODUCTION = """\
# Operators by platform

<!-- Generated from ops/ and platforms/ by `make docs`. -->

Each cell lists an operator's [slots](architecture.md#slots) on a platform.
[Platforms](platforms.md) says how each was checked, and which have never run on their chips.

| slot | is |
|---|---|
| 0 | our kernel. With a star it has limits, which are listed below. |
| 16 to 30 | a [linked provider's](linked-providers.md) operator, in a build with `WITH_LINKED` |
| 31 | the PyTorch reference, for Python alone. It is listed only where there is no slot 0. |

A call past a slot's limits raises `UnsupportedError`, and writes nothing.
"""


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    def row(cells: list[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    return lines([row(header), "|" + "---|" * len(header), *map(row, rows), ""])


def _needs(requires: dict[str, list[str]], contiguous: Iterable[str]) -> list[str]:
    rules = [f"Needs `{rule}`." for rules in requires.values() for rule in rules]
    return rules + [f"Needs `{name}` contiguous." for name in contiguous]


def _tolerance(units: int) -> list[str]:
    return [f"Its error may reach {units} units in the last place."] if units else []


def _native_limits(op: Operator, platform: Platform) -> str:
    if not (limits := platform.limits.get(op.name)):
        return ""
    notes = _needs(limits.requires, limits.contiguous)
    return " ".join([*notes, *limits.deviations.values(), *_tolerance(limits.tolerance)])


def _schema_limits(op: Operator, schema: Schema) -> list[str]:
    dense = (t.name for t in op.tensors if t.strided and t.name not in schema.strided)
    dense_rows = (t.name for t in op.tensors if t.any_strides and t.name in schema.strided)
    return [
        *_needs(schema.requires, dense),
        *(f"Needs the last axis of `{name}` contiguous." for name in dense_rows),
        *(f"Needs `{name}` 16-byte aligned." for name in schema.aligned),
        *schema.deviations.values(),
    ]


def _contract_limits(op: Operator, contract: Contract) -> str:
    """First what all of the provider's schemas share, and then what each adds."""
    limits = [_schema_limits(op, schema) for schema in contract.schemas]
    shared = [limit for limit in limits[0] if all(limit in others for others in limits)]
    parts = [" ".join(shared + _tolerance(contract.tolerance))]
    for schema, own in zip(contract.schemas, limits, strict=True):
        if particular := " ".join(limit for limit in own if limit not in shared):
            parts.append(f"With {len(schema.parameters)} arguments in its schema: {particular}")
    return "<br>".join(filter(None, parts))


def _slots(plan: Plan, op: Operator, platform: Platform) -> str:
    slots = plan.slots(op, platform)
    if NATIVE not in slots:
        return ", ".join(map(str, slots))
    native = f"{NATIVE}\\*" if _native_limits(op, platform) else str(NATIVE)
    return ", ".join([native, *(str(slot) for slot in slots if slot not in (NATIVE, REFERENCE))])


def _overview(plan: Plan) -> str:
    rows = (
        [f"[`{op.name}`](operators.md#{op.name})", *(_slots(plan, op, p) for p in plan.platforms)]
        for op in plan.operators
    )
    return _table(["operator", *(platform.name for platform in plan.platforms)], rows)


def _native_sections(plan: Plan) -> list[str]:
    """Operators with the same limits share a row, and platforms with the same rows a section."""
    platforms_by_table = defaultdict(list)
    for platform in plan.platforms:
        operators_by_limits = defaultdict(list)
        for op in plan.native(platform):
            if limits := _native_limits(op, platform):
                operators_by_limits[limits].append(f"`{op.name}`")
        if rows := [[", ".join(names), limits] for limits, names in operators_by_limits.items()]:
            platforms_by_table[_table(["operators", "limits"], rows)].append(platform.name)
    return [f"### {', '.join(names)}\n\n{table}" for table, names in platforms_by_table.items()]


def _linked_sections(plan: Plan) -> list[str]:
    rows_by_platform = defaultdict(list)
    for contract in plan.contracts:
        op = plan.known_operators[contract.implements]
        provider = f"{contract.distribution}'s `{contract.operator}`"
        row = [f"`{op.name}`", str(contract.slot), provider, _contract_limits(op, contract)]
        rows_by_platform[contract.platform].append(row)
    header = ["operator", "slot", "is", "limits"]
    return [
        f"### Linked on {name}\n\n{_table(header, sorted(rows))}"
        for name, rows in sorted(rows_by_platform.items())
    ]


def platform_page(root: Path) -> str:
    options = [platform.option for platform in load_platforms(root)]
    plan = make_plan(root, "", dict.fromkeys([*options, "WITH_TORCH", "WITH_LINKED"], True))
    native = ["## Limits of slot 0\n", *_native_sections(plan)]
    linked = ["## Linked providers\n", *_linked_sections(plan)]
    return lines([INTRODUCTION, _overview(plan), *native, *linked])


if __name__ == "__main__":
    print(platform_page(Path(__file__).parents[2]), end="")
