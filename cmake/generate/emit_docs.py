"""The operator reference. Print it with `python -m generate.emit_docs`."""

from pathlib import Path

from .arguments import Attribute, Parameter, Tensor
from .contracts import Contract, Schema, load_contracts
from .formats import load_formats
from .operators import Operator, load_operators
from .platforms import Platform, load_platforms
from .text import lines

INTRODUCTION = """\
# Operator reference

<!-- Generated from ops/*/op.yaml by `make docs`. -->

The caller passes the outputs; `opyard.functional` has each operator in a form that allocates and
returns them. [Calling](calling.md) has the keywords, errors and limits that all operators share.

In a shape, `...` is any number of leading axes, the same in every argument, and `*n` is any axes
that multiply to `n`. A tensor must be contiguous unless it is marked *strided*; then only its last
axis must be, and its alignment holds for its strides too. With *any strides* no axis need be, so
the tensor may be transposed, and an input may be broadcast by a stride of 0, which torch's `expand`
gives. An *updated* tensor is changed in place.

## Weight formats

| format | weights | groups are a multiple of |
|---|---|--:|"""


def _cells(p: Parameter, emphasis: str = "") -> tuple[str, str, str]:
    """An argument's type, shape and notes."""
    notes = []
    if isinstance(p, Attribute):
        kind, shape = " or ".join(f'"{choice}"' for choice in p.choices) or p.type, ""
    else:
        dtypes = [f"as `{p.like}`", *p.dtypes] if p.like else p.dtypes
        kind, shape = ", ".join(dtypes), f"`[{p.shape}]`"
        if p.is_written:
            notes.append(emphasis + ("output" if p.is_output else "updated") + emphasis)
    if p.optional:
        notes.append("optional")
    elif p.has_default:
        notes.append(f"default {p.default!r}")
    if isinstance(p, Tensor):
        if p.strided:
            notes.append("any strides" if p.any_strides else "strided")
        if p.alignment:
            notes.append(f"{p.alignment}-byte aligned")
        if p.in_place_of:
            notes.append(f"may be `{'` or `'.join(p.in_place_of)}` itself")
    if p.since > 1:
        notes.append(f"since revision {p.since}")
    return kind, shape, "; ".join(notes + [f"`{rule}`" for rule in p.rules])


def describe(op: Operator) -> str:
    """The text of a docstring or a header comment."""
    arguments = (f"{p.name}: " + "; ".join(filter(None, _cells(p))) for p in op.parameters)
    return f"{op.summary}\n\n{op.meaning}\n{lines(arguments)}\n"


def _limits(op: Operator, schema: Schema) -> list[str]:
    dense = (t.name for t in op.tensors if t.strided and t.name not in schema.strided)
    return [
        *(f"Needs `{rule}`." for rules in schema.requires.values() for rule in rules),
        *(f"Needs `{name}` contiguous." for name in dense),
        *(f"Needs `{name}` 16-byte aligned." for name in schema.aligned),
        *schema.deviations.values(),
    ]


def _slot(heading: str, notes: list[str], tolerance: int) -> str:
    if tolerance:
        notes = [*notes, f"Its error may reach {tolerance} units in the last place."]
    return f"\n{heading}\n" + "".join(f"\n- {note}" for note in notes) + "\n" * bool(notes)


def _link(op: Operator, contract: Contract) -> str:
    limits = [_limits(op, schema) for schema in contract.schemas]
    notes = [limit for limit in limits[0] if all(limit in others for others in limits)]
    for schema, own in zip(contract.schemas, limits, strict=True):
        if particular := [limit for limit in own if limit not in notes]:
            notes.append(
                f"With {len(schema.parameters)} arguments in its schema: {' '.join(particular)}"
            )
    provider = f"{contract.distribution}'s `{contract.operator}`"
    heading = f"**Slot {contract.slot} on {contract.platform}** is {provider}."
    return _slot(heading, notes, contract.tolerance)


def _native(op: Operator, platform: Platform) -> str:
    if not (limits := platform.limits.get(op.name)):
        return ""
    notes = [f"Needs `{rule}`." for rules in limits.requires.values() for rule in rules]
    notes += [f"Needs `{name}` contiguous." for name in limits.contiguous]
    notes += limits.deviations.values()
    return _slot(f"**Slot 0 on {platform.name}** has limits.", notes, limits.tolerance)


def _arguments(op: Operator, left_out: list[Tensor]) -> str:
    names = [p.name for p in op.positional if p not in left_out]
    keywords = [f"{p.name}={p.default!r}" if p.has_default else p.name for p in op.keywords]
    return ", ".join([*names, "*", *keywords] if keywords else names)


def _section(op: Operator, platforms: list[Platform], contracts: list[Contract]) -> str:
    slots = [_native(op, platform) for platform in platforms]
    slots += [_link(op, contract) for contract in contracts if contract.implements == op.name]
    call = f"opyard.{op.name}({_arguments(op, [])})"
    calls = [f"layout = {call}" if op.returns_layout else call]
    if op.has_shape_query:
        calls.append(f"opyard.{op.name}_shape({_arguments(op, op.outputs)})")
    rows = (f"| `{p.name}` | " + " | ".join(_cells(p, emphasis="**")) + " |" for p in op.parameters)
    return f"""\
## `{op.name}`

{op.summary}

```python
{lines(calls)}
```

{op.meaning}
| argument | type | shape | notes |
|---|---|---|---|
{lines(rows)}
{"".join(slots)}"""


def reference_page(root: Path) -> str:
    operators, platforms = load_operators(root), load_platforms(root)
    contracts = load_contracts(operators, platforms, [])
    formats = (
        f"| `{format.name}` | {format.summary} | {format.group_multiple} |"
        for format in load_formats(root).values()
    )
    sections = (_section(op, platforms, contracts) for op in operators.values())
    return lines([INTRODUCTION, *formats, "", *sections])


if __name__ == "__main__":
    print(reference_page(Path(__file__).parents[2]), end="")
