"""`opyard.functional`: each operator as a function that allocates its outputs and returns them.

Shapes and definitions in op.yaml are Python already, so they are written out as they stand, which
lets `torch.compile` trace them.
"""

import ast
from textwrap import indent

from .arguments import SINGLE_DTYPES, Attribute, Parameter, Tensor
from .checks import Checks
from .documents import ConfigureError, within
from .emit_python import declared, signature, values
from .expressions import FUNCTIONS, axes_of, expression, is_leading, names_in, parse
from .operators import Operator
from .plan import Plan
from .text import Files, docstring, lines

RULE_FUNCTIONS = {"ceil_div", *FUNCTIONS} - {"min", "max"}


class _ToPython(ast.NodeTransformer):
    """Says where an expression's dtypes, functions and layouts are found."""

    def __init__(self, op: Operator) -> None:
        self._layouts = [a.name for a in op.attributes if a.type == "layout"]

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in SINGLE_DTYPES:
            return expression(f"_torch.{node.id}")
        if node.id in RULE_FUNCTIONS:
            return expression(f"_rules.{node.id}")
        if node.id in self._layouts:
            return expression(f"_decode_layout({node.id})")
        return node


class Function:
    def __init__(self, number: int, op: Operator) -> None:
        self._number, self._op = number, op
        self._scope = Checks(op).scope
        self._known = {p.name for p in op.parameters}
        self._leading = ""
        self._steps: list[tuple[str, str]] = []  # a name, and the statement that sets it
        self._keywords: list[str] = []
        for attribute in op.attributes:
            self._define(attribute)
        for tensor in op.inputs + op.updates:
            self._read_sizes(tensor)
        for output in op.outputs:
            with within(f"ops/{op.name}/op.yaml: {output.name}"):
                self._allocate(output)

    def _python(self, text: object) -> str:
        self._scope.cpp(expression(text))  # which refuses whatever is not in the rule language
        return ast.unparse(_ToPython(self._op).visit(expression(text)))

    def _set(self, name: str, value: str, owner: Parameter) -> None:
        if isinstance(owner, Tensor) and owner.optional and not owner.is_output:
            value = f"0 if {owner.name} is None else {value}"
        self._known.add(name)
        self._steps.append((name, f"{name} = {value}"))

    def _define(self, owner: Parameter) -> None:
        for rule in owner.rules:
            match parse(rule):
                case ast.Assign([ast.Name(name)], value) if name not in self._known:
                    sizes = set(names_in(value)) & set(self._scope.sizes)
                    if sizes <= self._known:
                        self._set(name, self._python(ast.unparse(value)), owner)

    def _read_sizes(self, tensor: Tensor) -> None:
        axes = axes_of(tensor.shape)
        for position, axis in enumerate(axes, -len(axes)):
            if isinstance(axis, ast.Name) and axis.id not in self._known:
                self._set(axis.id, f"{tensor.name}.shape[{position}]", tensor)
            elif ast.unparse(axis) == "..." and not self._leading:
                self._leading = f"{tensor.name}.shape[: {tensor.name}.ndim - {len(axes) - 1}]"
                self._set("rows", f"_math.prod({self._leading})", tensor)
        self._define(tensor)

    def _size(self, output: Tensor, axis: ast.expr) -> str:
        if isinstance(axis, ast.Starred):
            axis = axis.value
        elif is_leading(axis):
            if not self._leading:
                raise ConfigureError("no input has `...`")
            return f"*{self._leading}"
        if isinstance(axis, ast.Name) and axis.id not in self._known:
            if axis.id in output.default_sizes:
                self._set(axis.id, self._python(output.default_sizes[axis.id]), output)
            else:
                self._keywords.append(f"{axis.id}: int")
                self._set(axis.id, f'_size("{self._op.name}", "{axis.id}", {axis.id})', output)
        return self._python(ast.unparse(axis))

    def _dtype(self, output: Tensor) -> str:
        if not output.dtypes:
            return f"{output.like}.dtype"
        if len(output.dtypes) == 1 and not output.like:
            return f"_torch.{output.dtypes[0]}"
        keyword = f"{output.name}_dtype"
        self._keywords.append(f"{keyword}: _torch.dtype | None = None")
        first = f"{output.like}.dtype" if output.like else output.dtypes[0]
        default = self._python(output.default_dtype or first)
        return f'_dtype("{self._op.name}", "{keyword}", {keyword}, {default})'

    def _allocate(self, output: Tensor) -> None:
        self._define(output)  # first those definitions that a default size may use
        shape = "".join(f"{self._size(output, axis)}, " for axis in axes_of(output.shape))
        self._define(output)
        value = f"{self._op.inputs[0].name}.new_empty(({shape}), dtype={self._dtype(output)})"
        if output.optional:
            value = f"{value} if return_{output.name} else None"
        self._set(output.name, value, output)

    def _body(self) -> list[str]:
        """The steps that some output needs."""
        needed = {output.name for output in self._op.outputs}
        body: list[str] = []
        for name, statement in reversed(self._steps):
            if name in needed:
                needed.update(names_in(parse(statement)))
                body.insert(0, statement)
        return body

    def _signature(self, flags: str, result: str) -> str:
        op = self._op
        given = [p for p in op.parameters if p not in op.outputs]
        first = [p for p in given if p in op.positional]
        if op.all_positional:  # optional tensors become keywords, as in newer operators
            first = [p for p in first if isinstance(p, Attribute) or not p.optional]
        keywords = [declared(p, "_Tensor", with_default=True) for p in given if p not in first]
        keywords += self._keywords
        keywords += [f"return_{t.name}: {flags} = False" for t in op.outputs if t.optional]
        positional = [declared(p, "_Tensor", with_default=False) for p in first]
        return signature(op.name, positional, [*keywords, "slot: int | None = None"], result)

    def _results(self) -> dict[str, str]:
        """The names and types of what is always returned: the outputs, or else the updates."""
        op = self._op
        tensors = [t for t in op.outputs if not t.optional] or op.updates
        results = {t.name: "_Tensor | None" if t.optional else "_Tensor" for t in tensors}
        return results | {"layout": "int"} if op.returns_layout else results

    def source(self) -> str:
        op, results = self._op, self._results()
        types = list(results.values())
        result = types[0] if len(types) == 1 else f"tuple[{', '.join(types) or '()'}]"
        returned = ", ".join(results) or "()"
        passed = [p.name for p in op.positional] + [f"{p.name}={p.name}" for p in op.keywords]
        arguments = f"({', '.join(passed)}, slot=slot)"
        if op.returns_layout:
            ending = [f"layout = _operators.{op.name}{arguments}"]
        else:
            ending = [f"_current_operators().{op.name}{arguments}"]

        summary = f"{op.summary}\n\nReturns `{returned}`."
        head = self._signature("bool", result)
        if optional := [t.name for t in op.outputs if t.optional]:
            summary += " Each optional output that is asked for follows."
            head = lines(
                [
                    f"@_overload\n{self._signature('_Literal[False]', result)} ...",
                    f"@_overload\n{self._signature('bool', '_Any')} ...",
                    self._signature("bool", "_Any"),
                ]
            )
            ending += [
                f"if extras := [t for t in [{', '.join(optional)}] if t is not None]:",
                f"    return ({''.join(f'{name}, ' for name in results)}*extras,)",
            ]
        body = [
            docstring(f"{summary} See `opyard.{op.name}`."),
            f'_check_inputs("{op.name}", {self._number}, {values(op, with_outputs=False)})',
            *self._body(),
            *ending,
            f"return {returned}",
        ]
        return f"\n{head}\n{indent(lines(body), '    ')}\n"


def emit(plan: Plan) -> Files:
    functions = [Function(*item).source() for item in enumerate(plan.operators)]
    left_out = (name for name in plan.known_operators if name not in plan.selection)
    return {
        "python/opyard/functional.py": f'''\
"""The operators as functions that allocate their outputs with torch, and return them.

Generated from ops/*/op.yaml.
"""

import math as _math
from typing import Any as _Any
from typing import Literal as _Literal
from typing import overload as _overload

import torch as _torch
from torch import Tensor as _Tensor

from . import _operators
from ._runtime import rules as _rules
from ._runtime.errors import pruned as _pruned
from ._runtime.frameworks import decode_layout as _decode_layout
from ._allocation import check_inputs as _check_inputs
from ._allocation import dtype as _dtype
from ._allocation import size as _size
from .torch_ops import _current_operators

__all__ = {list(plan.known_operators)!r}

{lines(functions)}
{lines(f'{name} = _pruned("{name}")' for name in left_out)}
'''
    }
