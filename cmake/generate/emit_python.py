"""The Python package: its sources, each operator's reference, and the typed functions."""

from pathlib import Path
from textwrap import indent

from .arguments import TYPES, Parameter, Tensor
from .emit_docs import describe
from .operators import Operator
from .plan import Plan
from .text import Files, docstring, lines

COMMON_KEYWORDS = [
    "slot: int | None = None",
    "stream: object = None",
    "workspace: Array | None = None",
    "platform: str | None = None",
]


def declared(p: Parameter, tensor_type: str, with_default: bool) -> str:
    if isinstance(p, Tensor):
        annotation = tensor_type
    elif p.choices:
        annotation = f"_Literal{p.choices!r}"
    else:
        annotation = TYPES[p.type].python.__name__
    if p.optional:
        annotation += " | None"
    if with_default and p.has_default:
        return f"{p.name}: {annotation} = {p.default!r}"
    return f"{p.name}: {annotation}"


def signature(name: str, positional: list[str], keywords: list[str], result: str) -> str:
    arguments = [*positional, "*", *keywords] if keywords else positional
    return f"def {name}(\n{lines((f'{each},' for each in arguments), 4)}\n) -> {result}:"


def values(op: Operator, with_outputs: bool = True) -> str:
    """The tuple that the native module takes."""
    left_out = [] if with_outputs else op.outputs
    return "(" + " ".join("None," if p in left_out else f"{p.name}," for p in op.parameters) + ")"


def _functions(number: int, op: Operator) -> dict[str, str]:
    keywords = [declared(p, "Array", with_default=True) for p in op.keywords]
    positional = [declared(p, "Array", with_default=False) for p in op.positional]
    call = f"run({number}, {values(op)}, slot, platform, stream, workspace)"
    result, statement = ("int", f"return {call}") if op.returns_layout else ("None", call)
    functions = {
        op.name: f"""
{signature(op.name, positional, keywords + COMMON_KEYWORDS, result)}
{indent(docstring(describe(op)), "    ")}
    {statement}
"""
    }
    if op.has_shape_query:
        (output,) = op.outputs
        given = [declared(p, "Array", with_default=False) for p in op.positional if p != output]
        functions[f"{op.name}_shape"] = f"""
{signature(f"{op.name}_shape", given, keywords, "tuple[int, ...]")}
    \"""The shape that {op.name} wants for `{output.name}`.\"""
    return output_shape({number}, {values(op, with_outputs=False)})
"""
    return functions


def _operators_module(plan: Plan) -> str:
    functions: dict[str, str] = {}
    for number, op in enumerate(plan.operators):
        functions |= _functions(number, op)
    for name, op in plan.known_operators.items():
        if name not in plan.selection:
            functions |= {f: f'{f} = pruned("{name}")' for f in _functions(0, op)}
    return f'''\
"""Generated from ops/*/op.yaml."""

from typing import Literal as _Literal

from ._native import output_shape, run
from ._runtime.errors import pruned
from ._runtime.frameworks import Array

__all__ = {list(functions)!r}

{lines(functions.values())}
'''


def _torch_schema(op: Operator) -> str:
    def entry(p: Parameter) -> str:
        if not isinstance(p, Tensor):
            kind = TYPES[p.type].torch
        elif p.is_written:
            kind = f"Tensor(a{op.parameters.index(p)}!)"
        else:
            kind = "Tensor"
        text = f"{kind}? {p.name}" if p.optional else f"{kind} {p.name}"
        if p in op.keywords and p.has_default:
            return f"{text}={p.default!r}"
        return text

    # Later arguments follow `slot`, so that no place on torch's stack of arguments ever changes.
    first = [entry(p) for p in op.keywords if p.since == 1]
    later = [entry(p) for p in op.keywords if p.since > 1]
    arguments = [*map(entry, op.positional), "*", *first, "int? slot=None", *later]
    return f"({', '.join(arguments)}) -> ()"


def _may_be_left_out(op: Operator, p: Parameter) -> bool:
    """Whether a user's kernel may omit it. A positional attribute has no default to assume."""
    return p.optional or (p.has_default and p in op.keywords)


def _build_module(plan: Plan) -> str:
    slots = {op.name: {p.name: plan.slots(op, p) for p in plan.platforms} for op in plan.operators}
    contracts = [
        {
            **{
                key: getattr(c, key)
                for key in ("implements", "platform", "slot", "wanted", "tolerance")
            },
            "deviations": [schema.deviations for schema in c.schemas],
        }
        for c in plan.contracts
    ]
    # torch's graphs cannot hold an operator that both writes a tensor and returns a number.
    schemas = {op.name: _torch_schema(op) for op in plan.operators if not op.returns_layout}
    positional = {op.name: [p.name for p in op.positional] for op in plan.operators}
    keywords = {op.name: {p.name: p.default for p in op.keywords} for op in plan.operators}
    required = {
        op.name: [p.name for p in op.parameters if not _may_be_left_out(op, p)]
        for op in plan.operators
    }
    layouts = {
        op.name: [a.name for a in op.attributes if a.type == "layout"] for op in plan.operators
    }
    traits = {format.name: format.traits for format in plan.known_formats.values()}
    inferred = {
        p.torch_device: p.dlpack_device for p in plan.platforms if p.dlpack_device_is_inferred
    }
    scales = {format.name: format.header["scale"] for format in plan.known_formats.values()}
    return f'''\
"""What this build holds. Generated."""

from typing import Any

KNOWN_OPERATORS: list[str] = {list(plan.known_operators)!r}
PLATFORMS: list[str] = {[p.name for p in plan.platforms]!r}
IS_PORTABLE: bool = {plan.is_portable!r}
TORCH_DEVICES: dict[str, str] = { {p.name: p.torch_device for p in plan.known_platforms}!r}
INFERRED_DLPACK_DEVICES: dict[str, int] = {inferred!r}
SLOTS: dict[str, dict[str, list[int]]] = {slots!r}
CONTRACTS: list[dict[str, Any]] = {contracts!r}
SCHEMAS: dict[str, str] = {schemas!r}
POSITIONAL: dict[str, list[str]] = {positional!r}
KEYWORDS: dict[str, dict[str, object]] = {keywords!r}
REQUIRED: dict[str, list[str]] = {required!r}
LAYOUTS: dict[str, list[str]] = {layouts!r}
FORMATS: list[str] = {[format.name for format in plan.formats]!r}
FORMAT_TRAITS: dict[str, dict[str, int]] = {traits!r}
SCALES_DTYPES: dict[str, str] = {scales!r}
'''


def _copies(plan: Plan) -> dict[str, Path]:
    package, ops = plan.root / "bindings/python", plan.root / "ops"
    sources = [*package.rglob("*.py"), *package.rglob("*.pyi")]
    # The torch modules round weights with these, so every build has them.
    references = [*ops.glob("common/*.py"), *ops.glob("formats/*/reference.py")]
    if plan.with_torch:
        references += [ops / op.name / "reference.py" for op in plan.operators]
    return {
        **{f"python/{path.relative_to(package)}": path for path in sources},
        **{f"python/opyard/_references/{path.relative_to(ops)}": path for path in references},
    }


def emit(plan: Plan) -> Files:
    return {
        **{name: path.read_text("utf-8") for name, path in _copies(plan).items()},
        "python/opyard/py.typed": "",
        "python/opyard/_operators.py": _operators_module(plan),
        "python/opyard/_runtime/build.py": _build_module(plan),
    }
