"""Each operator's struct, and the functions that the core calls on it."""

from .arguments import TYPES, Attribute, Parameter, Tensor
from .checks import Checks
from .documents import within
from .expressions import Scope, expression
from .operators import Operator
from .plan import Plan
from .text import Files, c_comment, c_string, c_value, lines


def includes(operators: list[Operator]) -> str:
    return lines(f'#include "generated/ops/{op.name}.h"' for op in operators)


def _default(op: Operator, attribute: Attribute) -> str:
    if attribute.type == "enum":
        return Scope(op).choice(attribute, attribute.default)
    return c_value(attribute.default)


def _field(op: Operator, p: Parameter) -> str:
    if isinstance(p, Tensor):
        return f"Tensor {p.name};"
    if p.is_optional_real:
        return f"OptionalReal {p.name};"
    kind = {"enum": p.enum, "format": "Format", "layout": "Layout"}.get(p.type, TYPES[p.type].c)
    if p.has_default:
        return f"{kind} {p.name} = {_default(op, p)};"
    return f"{kind} {p.name};"


def _formats_used(op: Operator) -> list[str]:
    """An expression for each weight format that a call reads or writes."""
    used = [a.name for a in op.attributes if a.type == "format"]
    used += [f"{a.name}.format" for a in op.attributes if a.type == "layout"]
    return [*used, op.format] if op.format else used


def _header(op: Operator) -> str:
    enums = (
        f"enum class {a.enum} : int32_t {{ {', '.join(a.members)} }};"
        for a in op.attributes
        if a.choices
    )
    headers = ["core/kernel.h", "generated/formats.h"] if _formats_used(op) else ["core/kernel.h"]
    return f"""\
#pragma once

{lines(f'#include "{header}"' for header in headers)}

namespace opyard {{

{c_comment(op.summary)}
struct {op.struct} {{
{lines([*enums, *(_field(op, p) for p in op.parameters)], 2)}

{lines((f"int64_t {size} = 0;" for size in Checks(op).sizes), 2)}
}};

#ifdef OPYARD_TARGET
namespace OPYARD_TARGET {{
extern const Kernel {op.kernel_name};
}}
#endif

}}  // namespace opyard
"""


def _parameter(op: Operator, p: Parameter) -> str:
    in_place_of, choices = 0, "{}"
    if isinstance(p, Tensor):
        kind = p.role
        in_place_of = sum(1 << n for n, t in enumerate(op.parameters) if t.name in p.in_place_of)
    else:
        kind = TYPES[p.type].kind
        if p.type == "format":
            choices = "{kFormatNames, std::size(kFormatNames)}"
        elif p.type == "enum":
            choices = f"{{k{p.enum}Choices, {len(p.choices)}}}"
    place = f"offsetof({op.struct}, {p.name})"
    optional = c_value(p.optional)
    return f'{{"{p.name}", Kind::{kind}, {place}, {optional}, {in_place_of:#b}, {choices}}},'


def _later_arguments(op: Operator) -> list[str]:
    code = []
    for p in op.parameters:
        if p.since == 1:
            continue
        if isinstance(p, Attribute) and not p.is_optional_real:
            is_set = f"op.{p.name} != {_default(op, p)}"
        else:
            is_set = f"op.{p.name}.present"
        code.append(f'if (revision < {p.since} && {is_set}) return "{p.name}";')
    return code


def _functions(op: Operator) -> dict[str, str | None]:
    """The functions of `Operator` in core/registry.h, in its order. None stands for null."""
    checks = Checks(op)

    def function(signature: str, statements: list[str]) -> str:
        const = "const " if "const void" in signature else ""
        return f"""\
{signature} {{
  [[maybe_unused]] auto& op = *static_cast<{const}{op.struct}*>(erased);
{lines(statements, 2)}
}}
"""

    found: dict[str, str | None] = {
        "create": f"void* create(OperatorStorage& room) {{ return new (&room) {op.struct}; }}",
        "check_inputs": function("void check_inputs(void* erased)", checks.inputs),
        "check_outputs": function("void check_outputs(void* erased)", checks.outputs),
        **dict.fromkeys(["infer", "resize", "later_argument", "formats", "result_layout"]),
    }
    if op.has_shape_query:
        found["infer"] = function("void infer(void* erased)", checks.inference)
    if op.batch:
        statements = [f"const int64_t before = op.{op.batch};", *checks.resize, "return before;"]
        found["resize"] = function("int64_t resize(void* erased, int64_t size)", statements)
    if op.revision > 1:
        signature = "const char* later_argument(const void* erased, int revision)"
        found["later_argument"] = function(signature, [*_later_arguments(op), "return nullptr;"])
    with within(f"ops/{op.name}/op.yaml"):
        if used := _formats_used(op):
            sets = " | ".join(f"set_of({checks.scope.cpp(expression(each))})" for each in used)
            found["formats"] = function(
                "FormatSet formats(const void* erased)", [f"return {sets};"]
            )
        if op.returns_layout:
            statement = f"return {checks.scope.layout(op.returns_layout)};"
            found["result_layout"] = function(
                "Layout result_layout(const void* erased)", [statement]
            )
    return found


def definition(number: int, op: Operator) -> str:
    """A namespace named after the operator, which ends with its row of the registry."""
    functions = _functions(op)
    pointers = ", ".join(name if code else "nullptr" for name, code in functions.items())
    choices = (
        f"constexpr const char* k{a.enum}Choices[] = {{{', '.join(map(c_string, a.choices))}}};"
        for a in op.attributes
        if a.choices
    )
    return f"""\
namespace {op.name} {{

static_assert(sizeof({op.struct}) <= sizeof(OperatorStorage));

{lines(choices)}
constexpr Parameter kParameters[] = {{
{lines((_parameter(op, p) for p in op.parameters), 4)}
}};

{lines(filter(None, functions.values()))}
constexpr Operator kOperator{{
    "{op.name}", {number}, sizeof({op.struct}), {{kParameters, {len(op.parameters)}}},
    {pointers}}};

}}  // namespace {op.name}
"""


def emit(plan: Plan) -> Files:
    return {f"ops/{op.name}.h": _header(op) for op in plan.operators}
