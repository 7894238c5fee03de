"""Each contract as a kernel for each of its schemas."""

from pathlib import Path
from typing import Any

from .contracts import Contract, Schema
from .documents import ConfigureError, within
from .emit_operators import includes
from .mapping import Mapping
from .operators import Operator
from .plan import Plan
from .resolve import resolve_all
from .text import Files, c_string, lines


def _schema(number: int, op: Operator, schema: Schema, revision: int) -> str:
    mapping = Mapping(op, schema, revision)
    # A provider's launch fails on an empty grid, and there is nothing to write anyway.
    idle = " && ".join(f"op.{output.name}.count() == 0" for output in op.written)
    if op.updates and op.batch:
        idle = f"op.{op.batch} == 0 || ({idle})"  # an empty batch leaves a cache as it is
    return f"""\
namespace schema_{number} {{

struct Scratch {{
  const {op.struct}& op;
  Workspace& workspace;
{lines(mapping.scratch, 2)}
}};

void check_limits(const void* erased) {{
  const auto& op = *static_cast<const {op.struct}*>(erased);
  if ({idle}) return;
{lines(mapping.requirements, 2)}
}}

void run(const {op.struct}& op, [[maybe_unused]] const Scratch& scratch, const Context& context) {{
  if ({idle}) return;
  Adapter call(*provider, context);
{lines(mapping.call, 2)}
}}

constexpr LinkedKernel kKernel{{
    knows_revision({revision}, kernel_of<{op.struct}, Scratch, run>()), check_limits}};

}}  // namespace schema_{number}
"""


def _schemas(plan: Plan, contract: Contract) -> str:
    op = plan.known_operators[contract.implements]
    with within(contract.path):
        known = {name for schema in contract.schemas for name in schema.parameters}
        given = [name for schema in contract.schemas for name in schema.arguments]
        if unknown := [name for name in given if name not in known]:
            raise ConfigureError(f"arguments: no schema has {unknown[0]!r}")
        if not 1 <= contract.revision <= op.revision:
            raise ConfigureError(f"revision: must be 1 to {op.revision}")
        numbered = enumerate(contract.schemas)
        return lines(_schema(number, op, schema, contract.revision) for number, schema in numbered)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{{{c_string(str(path))}, {status.st_size}, {int(status.st_mtime)}}},"


def _contract(plan: Plan, number: int, schemas: str, found: dict[str, Any]) -> str:
    contract = plan.contracts[number]
    platform = next(p for p in plan.platforms if p.name == contract.platform)
    torch, library = Path(found["torch"]), Path(found["library"])
    name, _, overload = contract.operator.partition(".")
    texts = ", ".join(
        map(c_string, (name, overload, platform.torch_device, platform.runtime_prefix))
    )
    resolved = f"{found['schema']}, {c_string(str(torch))}, {c_string(str(library))}"
    kernels = ", ".join(f"schema_{n}::kKernel" for n in range(len(contract.schemas)))
    return f"""\
namespace contract_{number} {{

constexpr Stamp kStamps[] = {{
{lines(map(_stamp, (torch.with_name("libtorch_cpu.so"), library)), 4)}
}};
constexpr Contract kContract{{{number}, {texts}, {resolved}, {{kStamps, std::size(kStamps)}}}};
std::atomic<const Provider*> provider;

{schemas}
const LinkedKernel& open(Matcher matcher) {{
  static constexpr LinkedKernel kKernels[] = {{{kernels}}};
  return kKernels[provider_of(kContract, provider, matcher).schema];
}}

}}  // namespace contract_{number}
"""


def emit(plan: Plan) -> Files:
    if not plan.contracts:
        return {}
    schemas = [_schemas(plan, contract) for contract in plan.contracts]
    matches = resolve_all(plan.root, plan.provider_python, plan.contracts)
    pairs = zip(schemas, matches, strict=True)
    return {
        "linked.cpp": f"""\
#include "bindings/torch/adapter.h"
{includes(plan.operators)}

namespace opyard::torch {{

{lines(_contract(plan, number, *pair) for number, pair in enumerate(pairs))}
}}  // namespace opyard::torch
"""
    }
