"""Each op.yaml as Python data, from which `opyard info --check` draws its calls."""

from types import SimpleNamespace

from .arguments import SINGLE_DTYPES
from .expressions import names_in, parse
from .operators import Operator
from .plan import Plan
from .text import Files


def _part(whole: object, *fields: str) -> SimpleNamespace:
    return SimpleNamespace(**{field: getattr(whole, field) for field in fields})


def layout_names(op: Operator) -> dict[str, str]:
    """Each packed tensor's layout attribute, which is the one that its shape mentions."""
    layouts = [attribute.name for attribute in op.attributes if attribute.type == "layout"]
    return {
        tensor.name: name
        for tensor in op.inputs
        for name in names_in(parse(f"[{tensor.shape}]"))
        if name in layouts
    }


def _spec(plan: Plan, op: Operator) -> SimpleNamespace:
    spec = _part(op, "name", "has_shape_query")
    tensor_fields = "name", "role", "like", "dtypes", "shape", "rules", "optional"
    spec.tensors = [_part(tensor, *tensor_fields) for tensor in op.tensors]
    attribute_fields = "name", "type", "rules", "optional", "choices"
    spec.attributes = [_part(attribute, *attribute_fields) for attribute in op.attributes]
    spec.runs_as = op.runs_as and _part(op.runs_as, "fields")
    successor = plan.known_operators[op.runs_as.operator] if op.runs_as else op
    spec.layout_names = layout_names(successor)
    # Slot 0's limits on each platform, as pairs of an argument and a rule about it.
    spec.limits = {
        platform.name: [(name, rule) for name, rules in limits.requires.items() for rule in rules]
        for platform in plan.platforms
        if (limits := platform.limits.get(op.name))
    }
    return spec


def emit(plan: Plan) -> Files:
    specs = {op.name: _spec(plan, op) for op in plan.operators}
    return {
        "python/opyard/_check/specs.py": f'''\
"""Generated from ops/*/op.yaml."""

from types import SimpleNamespace as namespace
from typing import Any

DTYPE_NAMES: list[str] = {list(SINGLE_DTYPES)!r}
SPECS: dict[str, Any] = {specs!r}
'''
    }
