"""The core's tables: the operators, the formats, and what each platform has of them."""

from collections.abc import Iterable

from .checks import Checks, condition
from .documents import ConfigureError, within
from .emit_operators import definition, includes
from .formats import Format
from .operators import Operator
from .plan import Plan
from .platforms import Limits, Platform
from .text import Files, c_string, c_value, lines


def _limits(name: str, op: Operator, limits: Limits) -> str:
    known = [p.name for p in op.parameters]
    if unknown := [each for each in (*limits.requires, *limits.contiguous) if each not in known]:
        raise ConfigureError(f"{unknown[0]!r} is not an argument")
    scope = Checks(op).scope
    rules = ((owner, rule) for owner, rules in limits.requires.items() for rule in rules)
    return f"""\
void {name}(const void* erased) {{
  const auto& op = *static_cast<const {op.struct}*>(erased);
{lines((condition(*rule, scope) for rule in rules), 2)}
{lines((f'check::contiguous("{t}", op.{t});' for t in limits.contiguous), 2)}
}}"""


def _availability(plan: Plan, platform: Platform) -> str:
    tables, rows = [], []
    for op in plan.operators:
        links, name = plan.links(op, platform), f"{platform.name}_{op.name}_links"
        if links:
            entries = (f"{{{slot}, torch::contract_{n}::open}}" for slot, n in links.items())
            tables.append(f"constexpr Link {name}[] = {{{', '.join(entries)}}};")
        check_limits = "nullptr"
        if (limits := platform.limits.get(op.name)) and (limits.requires or limits.contiguous):
            check_limits = f"{platform.name}_{op.name}_limits"
            with within(f"{platform.folder}/platform.yaml: limits: {op.name}"):
                tables.append(_limits(check_limits, op, limits))
        mask = sum(1 << slot for slot in plan.slots(op, platform))
        hint = c_string(plan.how_to_get(op, platform))
        linked = f"{{{name if links else 'nullptr'}, {len(links)}}}"
        rows.append(f"{{{mask:#x}, {hint}, {check_limits}, {linked}}},")
    opening = f"constexpr Availability {platform.name}_available[] = {{"
    return lines([*tables, opening, lines(rows, 4), "};"])


def _format_set(formats: Iterable[Format]) -> str:
    return " | ".join(f"set_of(Format::{format.name})" for format in formats) or "0"


def _platform_row(plan: Plan, p: Platform) -> str:
    available = f"{p.name}_available" if p in plan.platforms else "nullptr"
    stream, formats = c_string(p.stream_attribute), _format_set(plan.formats_of(p))
    return f'{{"{p.name}", "{p.option}", {p.dlpack_device}, {stream}, {available}, {formats}}},'


def emit(plan: Plan) -> Files:
    openers = (
        f"namespace torch::contract_{number} {{ const LinkedKernel& open(Matcher); }}"
        for number in range(len(plan.contracts))
    )
    formats = (
        f'{{"{format.name}", {format.group_multiple}, {c_value(format in plan.formats)}}},'
        for format in plan.known_formats.values()
    )
    names = ", ".join(map(c_string, plan.known_formats))
    return {
        "registry.cpp": f"""\
#include "core/registry.h"

#include <new>

#include "core/checks.h"
#include "generated/formats.h"
{includes(plan.operators)}

namespace opyard {{
{lines(openers)}
namespace {{

[[maybe_unused]] constexpr const char* kFormatNames[] = {{{names}}};
constexpr FormatEntry formats[] = {{
{lines(formats, 4)}
}};

{lines(definition(*item) for item in enumerate(plan.operators))}
constexpr Operator operators[] = {{
{lines((f"{op.name}::kOperator," for op in plan.operators), 4)}
}};

{lines(_availability(plan, platform) for platform in plan.platforms)}

constexpr Platform platforms[] = {{
{lines((_platform_row(plan, platform) for platform in plan.known_platforms), 4)}
}};

}}  // namespace

const List<FormatEntry> kFormats{{formats, std::size(formats)}};
const List<Operator> kOperators{{operators, std::size(operators)}};
const List<Platform> kPlatforms{{platforms, std::size(platforms)}};

}}  // namespace opyard
"""
    }
