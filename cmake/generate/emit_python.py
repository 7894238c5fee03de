"""The Python package: its sources, each operator's reference, and the typed functions."""

from textwrap import indent

from .emit_docs import describe
from .operators import Attribute, Operator, Parameter
from .plan import Plan
from .text import Files, docstring, lines


def _declared(parameters: list[Parameter]) -> str:
    def annotation(p: Parameter) -> str:
        return p.type if isinstance(p, Attribute) else "Array | None" if p.optional else "Array"

    return lines((f"{p.name}: {annotation(p)}," for p in parameters), 4)


def _passed(parameters: list[Parameter]) -> str:
    return "(" + "".join(f"{p.name}, " for p in parameters).rstrip() + ")"


def _functions(number: int, op: Operator) -> dict[str, str]:
    functions = {
        op.name: f"""
def {op.name}(
{_declared(op.parameters)}
    *,
    slot: int | None = None,
    stream: object = None,
    workspace: Array | None = None,
    platform: str | None = None,
) -> None:
{indent(docstring(describe(op)), "    ")}
    run({number}, {_passed(op.parameters)}, slot, platform, stream, workspace)
"""
    }
    if op.has_shape_query:
        functions[f"{op.name}_shape"] = f"""
def {op.name}_shape(
{_declared(op.parameters[:-1])}
) -> tuple[int, ...]:
    \"""The shape that {op.name} wants for `{op.outputs[0].name}`.\"""
    return output_shape({number}, {_passed(op.parameters[:-1])})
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

from ._native import output_shape, run
from ._runtime.errors import pruned
from ._runtime.frameworks import Array

__all__ = {list(functions)!r}

{lines(functions.values())}
'''


def _torch_schema(op: Operator) -> str:
    def declared(number: int, p: Parameter) -> str:
        if isinstance(p, Attribute):
            # Sizes that follow a traced token count stay symbolic.
            return f"{'SymInt' if p.type == 'int' else p.type} {p.name}"
        return f"Tensor{f'(a{number}!)' * p.is_output}{'?' * p.optional} {p.name}"

    parameters = ", ".join(declared(*item) for item in enumerate(op.parameters))
    return f"({parameters}, *, int? slot=None) -> ()"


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
    return f'''\
"""What this build holds. Generated."""

from typing import Any

KNOWN_OPERATORS: list[str] = {list(plan.known_operators)!r}
PLATFORMS: list[str] = {[p.name for p in plan.platforms]!r}
TORCH_DEVICES: dict[str, str] = { {p.name: p.torch_device for p in plan.known_platforms}!r}
SLOTS: dict[str, dict[str, list[int]]] = {slots!r}
CONTRACTS: list[dict[str, Any]] = {contracts!r}
SCHEMAS: dict[str, str] = { {op.name: _torch_schema(op) for op in plan.operators}!r}
'''


def emit(plan: Plan) -> Files:
    sources = plan.root / "bindings/python"
    copies = {f"python/{path.relative_to(sources)}": path for path in sources.rglob("*.py*")}
    ops = plan.root / "ops"
    references = list(ops.glob("common/*.py"))
    if plan.with_torch:
        references += [ops / op.name / "reference.py" for op in plan.operators]
    for path in references:
        copies[f"python/opyard/_references/{path.relative_to(ops)}"] = path
    return {
        **{name: path.read_text("utf-8") for name, path in copies.items() if path.suffix != ".pyc"},
        "python/opyard/py.typed": "",
        "python/opyard/_operators.py": _operators_module(plan),
        "python/opyard/_runtime/build.py": _build_module(plan),
    }
