"""The C entry points, and the C++ ones that wrap them."""

from collections.abc import Iterator
from dataclasses import dataclass

from .arguments import TYPES, Attribute, Parameter, Tensor
from .emit_docs import describe
from .emit_operators import includes
from .operators import Operator
from .plan import Plan
from .text import Files, c_comment, lines


@dataclass(frozen=True)
class Action:
    """What a C function does with the operator's arguments."""

    body: str  # the function of bindings/c/entry.h that does the work
    extras: dict[str, str]  # the C types of the arguments that follow the operator's, by name
    wrapper: str  # the C++ function, around {name}, {parameters} and {call}


OPTIONS = {"options": "const opyard_options*"}
RUN = Action(
    "run",
    OPTIONS,
    """\
inline void {name}({parameters}, const Options& options = {{}}) {{
  detail::raise_unless_ok({call}, &options));
}}""",
)
PACK = Action(
    "pack",
    OPTIONS | {"layout": "int64_t*"},
    """\
inline int64_t {name}({parameters}, const Options& options = {{}}) {{
  int64_t layout = 0;
  detail::raise_unless_ok({call}, &options, &layout));
  return layout;
}}""",
)
SIZE_WRAPPER = """\
inline size_t {name}({parameters}, const Options& options = {{}}) {{
  size_t size = 0;
  detail::raise_unless_ok({call}, &options, &size));
  return size;
}}"""
SIZE = Action("workspace_size", OPTIONS | {"size": "size_t*"}, SIZE_WRAPPER)
MAX_SIZE = Action("max_workspace_size", SIZE.extras, SIZE_WRAPPER)
SHAPE = Action(
    "shape",
    {"shape": "int64_t*"},
    """\
inline void {name}({parameters}, int64_t* shape) {{
  detail::raise_unless_ok({call}, shape));
}}""",
)


def _c_type(p: Parameter) -> str:
    if isinstance(p, Tensor):
        return "const DLTensor*"
    return f"const {TYPES[p.type].c}*" if p.is_optional_real else TYPES[p.type].c


@dataclass(frozen=True)
class Entry:
    name: str
    comment: str
    parameters: list[Parameter]
    action: Action

    @property
    def prototype(self) -> str:
        own = [f"{_c_type(p)} {p.name}" for p in self.parameters]
        extras = [f"{kind} {name}" for name, kind in self.action.extras.items()]
        return f"opyard_status opyard_{self.name}(\n    " + ",\n    ".join(own + extras) + ")"


def _entries(op: Operator) -> Iterator[Entry]:
    """Every revision keeps its own symbols, which leave later arguments at their defaults."""
    for revision in range(1, op.revision + 1):
        name = op.name if revision == 1 else f"{op.name}_v{revision}"
        known = [p for p in op.parameters if p.since <= revision]
        comment = describe(op)
        if revision < op.revision:
            comment = f"As opyard_{op.name}_v{op.revision}, with later arguments at their defaults."
        yield Entry(name, comment, known, PACK if op.returns_layout else RUN)
        comment = "The bytes of workspace that the same call needs."
        yield Entry(f"{name}_workspace_size", comment, known, SIZE)
        if op.batch:
            comment = "Enough bytes of workspace for the same call, and for any smaller batch."
            yield Entry(f"{name}_max_workspace_size", comment, known, MAX_SIZE)
        if op.has_shape_query:
            (output,) = op.outputs
            comment = f"Writes the sizes [{output.shape}] that {output.name} must have."
            yield Entry(f"{name}_shape", comment, [p for p in known if p != output], SHAPE)


def _setter(op: Operator, p: Parameter) -> str:
    if isinstance(p, Tensor):
        return f'opyard::borrow("{p.name}", {p.name}, op.{p.name});'
    if p.is_optional_real:
        return f"if ({p.name}) op.{p.name} = {{true, *{p.name}}};"
    if TYPES[p.type].kind == "choice":
        place = op.parameters.index(p)
        return f"opyard::set_choice(operator_.parameters[{place}], &op, {p.name});"
    if p.type == "layout":
        return f'op.{p.name} = opyard::from_token("{p.name}", {p.name});'
    return f"op.{p.name} = {p.name};"


def _definition(number: int, op: Operator, entry: Entry) -> str:
    return f"""\
{entry.prototype} {{
  const opyard::Operator& operator_ = opyard::kOperators[{number}];
  return opyard::c::guarded(operator_.name, [&] {{
    opyard::{op.struct} op;
{lines((_setter(op, p) for p in entry.parameters), 4)}
    opyard::c::{entry.action.body}(operator_, &op, {", ".join(entry.action.extras)});
  }});
}}
"""


def _wrapper(entry: Entry) -> str:
    declared, passed = [], []
    for p in entry.parameters:
        if isinstance(p, Attribute) or p.optional:
            declared.append(f"{_c_type(p)} {p.name}")
            passed.append(p.name)
        else:
            declared.append(f"const DLTensor& {p.name}")
            passed.append(f"&{p.name}")
    call = f"opyard_{entry.name}({', '.join(passed)}"
    wrapper = entry.action.wrapper
    return wrapper.format(name=entry.name, parameters=", ".join(declared), call=call) + "\n"


def _pruned(plan: Plan, prefix: str) -> str:
    """Names that cannot be called, and that make the compiler say why."""
    return "".join(
        f"extern const int {prefix}{entry.name} "
        f'__attribute__((deprecated("is not in this build; add {name} to OPYARD_OPS")));\n'
        for name, op in plan.known_operators.items()
        if name not in plan.selection
        for entry in _entries(op)
    )


def emit(plan: Plan) -> Files:
    numbered = [(n, op, entry) for n, op in enumerate(plan.operators) for entry in _entries(op)]
    entries = [entry for _, _, entry in numbered]
    prototypes = (f"{c_comment(e.comment)}\nOPYARD_API {e.prototype};\n" for e in entries)
    return {
        "include/opyard/opyard.h": f"""\
/* Opyard's C API. Pass NULL for an optional argument that is absent. */
#ifndef OPYARD_OPYARD_H
#define OPYARD_OPYARD_H

#include "opyard/base.h"
#include "opyard/catalog.h"

{lines(prototypes)}
{_pruned(plan, "opyard_")}#endif
""",
        "include/opyard/opyard.hpp": f"""\
// Opyard's C++ API: the functions of opyard.h, with exceptions. Optional arguments are pointers.
#pragma once

#include "opyard/base.hpp"
#include "opyard/catalog.hpp"
#include "opyard/opyard.h"

namespace opyard {{

{lines(map(_wrapper, entries))}
{_pruned(plan, "")}}}  // namespace opyard
""",
        "c_api.cpp": f"""\
#include "bindings/c/entry.h"
#include "opyard/opyard.h"
{includes(plan.operators)}

{lines(_definition(*item) for item in numbered)}""",
    }
