"""Each operator's struct and checks, and the tables that the core and the platforms read."""

from .checks import Checks, condition
from .documents import ConfigureError, within
from .operators import C_TYPES, Attribute, Operator, Parameter
from .plan import Plan
from .platforms import Limits, Platform
from .text import Files, c_comment, c_string, lines

KINDS = {"int": "integer", "float": "real", "bool": "flag"}


def _header(op: Operator, checks: Checks) -> str:
    arguments = (
        f"{C_TYPES[p.type] if isinstance(p, Attribute) else 'Tensor'} {p.name};"
        for p in op.parameters
    )
    return f"""\
#pragma once

#include "core/kernel.h"

namespace opyard {{

{c_comment(op.summary)}
struct {op.struct} {{
{lines(arguments, 2)}

{lines((f"int64_t {size} = 0;" for size in checks.sizes), 2)}
}};

#ifdef OPYARD_TARGET
namespace OPYARD_TARGET {{
extern const Kernel {op.name};
}}
#endif

}}  // namespace opyard
"""


def _parameter(op: Operator, p: Parameter) -> str:
    offset = f"offsetof({op.struct}, {p.name})"
    if isinstance(p, Attribute):
        return f'{{"{p.name}", Kind::{KINDS[p.type]}, {offset}, false, ""}},'
    kind = "output" if p.is_output else "input"
    return f'{{"{p.name}", Kind::{kind}, {offset}, {str(p.optional).lower()}, "{p.in_place_of}"}},'


def _definition(op: Operator, checks: Checks) -> str:
    def entry(name: str, statements: list[str]) -> str:
        return f"""
void {name}(void* erased) {{
  auto& op = *static_cast<{op.struct}*>(erased);
  check_inputs(op);
{lines(statements, 2)}
}}
"""

    return f"""\
namespace {op.name} {{

static_assert(sizeof({op.struct}) <= sizeof(OperatorStorage));

constexpr Parameter kParameters[] = {{
{lines((_parameter(op, p) for p in op.parameters), 4)}
}};

void* create(OperatorStorage& storage) {{ return new (&storage) {op.struct}; }}

void check_inputs({op.struct}& op) {{
{lines(checks.inputs, 2)}
}}
{entry("check_all", checks.outputs)}{entry("infer", checks.inference) if op.has_shape_query else ""}
}}  // namespace {op.name}
"""


def _operator_row(number: int, op: Operator) -> str:
    parameters = f"{{{op.name}::kParameters, {len(op.parameters)}}}"
    infer = f"{op.name}::infer" if op.has_shape_query else "nullptr"
    functions = f"{op.name}::create, {op.name}::check_all, {infer}"
    return f'{{"{op.name}", {number}, {parameters}, {functions}}},'


def _limits(name: str, op: Operator, limits: Limits) -> str:
    tensors = [tensor.name for tensor in op.tensors]
    numbers = [attribute.name for attribute in op.attributes] + Checks(op).sizes
    for unknown in {*limits.requires, *limits.contiguous} - {p.name for p in op.parameters}:
        raise ConfigureError(f"{unknown!r} is not an argument")
    rules = ((owner, rule) for owner, rules in limits.requires.items() for rule in rules)
    return f"""\
void {name}(const void* erased) {{
  const auto& op = *static_cast<const {op.struct}*>(erased);
{lines((condition(*rule, numbers, tensors) for rule in rules), 2)}
{lines((f'check::contiguous("{t}", op.{t});' for t in limits.contiguous), 2)}
}}"""


def _offers(plan: Plan, platform: Platform) -> str:
    tables, rows = [], []
    for op in plan.operators:
        links, name = plan.links(op, platform), f"{platform.name}_{op.name}_links"
        if links:
            entries = (f"{{{slot}, torch::contract_{n}::open}}" for slot, n in links.items())
            tables.append(f"constexpr Link {name}[] = {{{', '.join(entries)}}};")
        require = "nullptr"
        if (limits := platform.limits.get(op.name)) and (limits.requires or limits.contiguous):
            require = f"{platform.name}_{op.name}_limits"
            with within(f"{platform.folder}/platform.yaml: limits: {op.name}"):
                tables.append(_limits(require, op, limits))
        mask = sum(1 << slot for slot in plan.slots(op, platform))
        cure = c_string(plan.how_to_get(op, platform))
        linked = f"{{{name if links else 'nullptr'}, {len(links)}}}"
        rows.append(f"{{{mask:#x}, {cure}, {require}, {linked}}},")
    return lines([*tables, f"constexpr Offer {platform.name}_offers[] = {{", lines(rows, 4), "};"])


def _platform_row(plan: Plan, p: Platform) -> str:
    offers = f"{p.name}_offers" if p in plan.platforms else "nullptr"
    stream = c_string(p.stream_attribute)
    return f'{{"{p.name}", "{p.option}", {p.dlpack_device}, {stream}, {offers}}},'


def includes(operators: list[Operator]) -> str:
    return lines(f'#include "generated/ops/{op.name}.h"' for op in operators)


def _registry(plan: Plan, checks: dict[str, Checks]) -> str:
    openers = (
        f"namespace torch::contract_{number} {{ const LinkedKernel& open(Matcher); }}"
        for number in range(len(plan.contracts))
    )
    return f"""\
#include "core/registry.h"

#include <new>

#include "core/checks.h"
{includes(plan.operators)}

namespace opyard {{
{lines(openers)}
namespace {{

{lines(_definition(op, checks[op.name]) for op in plan.operators)}
constexpr Operator operators[] = {{
{lines((_operator_row(*item) for item in enumerate(plan.operators)), 4)}
}};

{lines(_offers(plan, platform) for platform in plan.platforms)}

constexpr Platform platforms[] = {{
{lines((_platform_row(plan, platform) for platform in plan.known_platforms), 4)}
}};

}}  // namespace

const List<Operator> kOperators{{operators, std::size(operators)}};
const List<Platform> kPlatforms{{platforms, std::size(platforms)}};

}}  // namespace opyard
"""


def _kernel_table(plan: Plan, platform: Platform) -> str:
    native = plan.native(platform)
    return f"""\
#include "core/kernel.h"
{includes(native)}

namespace opyard::OPYARD_TARGET {{

extern const Kernel* const kernels[] = {{
{lines((f"&{op.name}," if op in native else "nullptr," for op in plan.operators), 4)}
}};

}}  // namespace opyard::OPYARD_TARGET
"""


def emit(plan: Plan) -> Files:
    checks = {op.name: Checks(op) for op in plan.operators}
    return {
        "registry.cpp": _registry(plan, checks),
        **{f"ops/{op.name}.h": _header(op, checks[op.name]) for op in plan.operators},
        **{f"{p.name}_kernels.cpp": _kernel_table(plan, p) for p in plan.platforms},
    }
