"""The operator reference. Print it with `python -m generate.emit_docs`."""

from pathlib import Path

from .arguments import Attribute, Parameter, Tensor
from .formats import load_formats
from .operators import Operator, load_operators
from .text import lines

INTRODUCTION = """\
# Operator reference

<!-- Generated from ops/*/op.yaml by `make docs`. -->

The caller passes the outputs; `opyard.functional` has each operator in a form that allocates and
returns them. [Calling](calling.md) has the keywords, errors and limits that all operators share.
[Operators by platform](operators-by-platform.md) says where each one runs, and with what limits.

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


def _arguments(op: Operator, left_out: list[Tensor]) -> str:
    names = [p.name for p in op.positional if p not in left_out]
    keywords = [f"{p.name}={p.default!r}" if p.has_default else p.name for p in op.keywords]
    return ", ".join([*names, "*", *keywords] if keywords else names)


def _section(op: Operator) -> str:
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
"""


def reference_page(root: Path) -> str:
    formats = (
        f"| `{format.name}` | {format.summary} | {format.group_multiple} |"
        for format in load_formats(root).values()
    )
    sections = map(_section, load_operators(root).values())
    return lines([INTRODUCTION, *formats, "", *sections])


if __name__ == "__main__":
    print(reference_page(Path(__file__).parents[2]), end="")
