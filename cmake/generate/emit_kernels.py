"""Each platform's table of kernels, with wrappers for the operators that run as others."""

from .checks import Checks
from .documents import ConfigureError, within
from .emit_operators import includes
from .expressions import expression
from .operators import Operator
from .plan import Plan
from .platforms import Platform
from .text import Files, lines


def _assignments(op: Operator, other: Operator, given: dict[str, object]) -> list[str]:
    """Fills in the other operator's struct. Its own checks do not run, so its sizes are set too."""
    scope = Checks(op).scope
    names = [p.name for p in other.parameters] + Checks(other).sizes
    if unknown := [name for name in given if name not in names]:
        raise ConfigureError(f"{other.name} has no {unknown[0]!r}")
    layouts = [a.name for a in other.attributes if a.type == "layout"]
    defaulted = [p.name for p in other.parameters if p.has_default]
    code = []
    for name in names:
        with within(name):
            if name in given and name in layouts:
                code.append(f"other.{name} = {scope.layout(given[name])};")
            elif name in given:
                code.append(f"other.{name} = {scope.cpp(expression(given[name]))};")
            elif name in scope:
                code.append(f"other.{name} = op.{name};")
            elif name not in defaulted:
                raise ConfigureError(f"{other.name} needs it, and nothing gives it")
    return code


def _wrapper(plan: Plan, op: Operator) -> str:
    assert op.runs_as
    other = plan.known_operators[op.runs_as.operator]
    with within(f"ops/{op.name}/op.yaml: runs_as"):
        assignments = _assignments(op, other, op.runs_as.fields)
    return f"""\
static {other.struct} from_{op.name}(const void* erased) {{
  const auto& op = *static_cast<const {op.struct}*>(erased);
  {other.struct} other;
{lines(assignments, 2)}
  return other;
}}
const Kernel {op.kernel_name} = wrapper_of<from_{op.name}, {other.kernel_name}>();
"""


def _table(plan: Plan, platform: Platform) -> str:
    native = plan.native(platform)
    wrappers = (_wrapper(plan, op) for op in native if not platform.kernel(op.name))
    return f"""\
#include "core/checks.h"
#include "core/kernel.h"
{includes(native)}

namespace opyard::OPYARD_TARGET {{

{lines(wrappers)}
extern const Kernel* const kernels[] = {{
{lines((f"&{op.kernel_name}," if op in native else "nullptr," for op in plan.operators), 4)}
}};

}}  // namespace opyard::OPYARD_TARGET
"""


def emit(plan: Plan) -> Files:
    return {f"{p.name}_kernels.cpp": _table(plan, p) for p in plan.platforms}
