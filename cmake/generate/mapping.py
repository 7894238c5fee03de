"""One schema of a contract, as C++ statements that drive bindings/torch/adapter.h."""

import ast
import re

from .checks import Checks, condition
from .contracts import Schema
from .documents import ConfigureError, fields, identifier, within
from .expressions import DTYPE_NAMES, MAX_RANK, expression, names_in
from .operators import Operator
from .text import c_string

MAX_VALUES = 64  # the adapter's stack


class Mapping:
    def __init__(self, op: Operator, schema: Schema, revision: int) -> None:
        self._op, self._schema = op, schema
        self._tensors = [tensor.name for tensor in op.tensors]
        self._scope = Checks(op).scope
        self._used: set[str] = set()
        if len(schema.parameters) > MAX_VALUES:
            raise ConfigureError(f"a schema may have at most {MAX_VALUES} arguments")
        self.scratch = [self._scratch(*item) for item in schema.scratch.items()]
        self.requirements = self._requirements()
        invoke = "invoke_for_list" if schema.returns_list else "invoke"
        self.call = [
            *(f"call.zero(scratch.{name});" for name in schema.scratch),
            *(self._prefill(*item) for item in schema.prefill.items()),
            *(self._push(*item) for item in schema.parameters.items()),
            f"call.{invoke}({len(schema.returns)});",
            *(self._result(*item) for item in enumerate(schema.returns)),
        ]
        # An argument that is neither passed on nor named in `requires` would be silently dropped.
        for p in op.parameters:
            if p.since <= revision and p.name not in self._used:
                raise ConfigureError(f"nothing passes {p.name} on, or requires anything of it")

    def _parse(self, text: object) -> ast.expr:
        node = expression(text)
        self._used.update(names_in(node))
        return node

    def _number(self, node: ast.expr) -> str:
        return self._scope.cpp(node)

    def _list(self, nodes: list[ast.expr]) -> str:
        return "{" + ", ".join(map(self._number, nodes)) + "}"

    def _tensor(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(None):
                return "Tensor{}"
            case ast.Name(name) if name in self._tensors:
                return f"op.{name}"
            case ast.Name(name) if name in self._schema.scratch:
                return f"scratch.{name}"
            case ast.Call(ast.Name("view"), [ast.Name(name) as base, *sizes], []) if (
                name not in self._schema.strided and len(sizes) <= MAX_RANK
            ):
                return f"view({self._tensor(base)}, {self._list(sizes)})"
            case ast.Subscript(base, ast.Tuple(indices)):
                return self._indexed(base, indices)
            case ast.IfExp(test, then, otherwise):
                return f"({self._number(test)} ? {self._tensor(then)} : {self._tensor(otherwise)})"
        raise ConfigureError(f"{ast.unparse(node)!r} is not a tensor")

    def _indexed(self, base: ast.expr, indices: list[ast.expr]) -> str:
        """As in torch, `a:b` takes a part of an axis, and None adds an axis of size 1."""
        code = self._tensor(base)
        for axis, index in enumerate(indices):
            match index:
                case ast.Constant(None):
                    code = f"with_axis({code}, {axis})"
                case ast.Slice(None, None, None):
                    pass
                case ast.Slice(ast.expr() as first, ast.expr() as end, None):
                    code = f"sliced({code}, {axis}, {self._number(first)}, {self._number(end)})"
                case _:
                    raise ConfigureError(f"an index is :, a:b or None, got {ast.unparse(index)!r}")
        return code

    def _scratch(self, name: str, text: str) -> str:
        match self._parse(text):
            case ast.Call(ast.Name("zeros"), [ast.Name(dtype), *sizes], []) if (
                dtype in DTYPE_NAMES and len(sizes) <= MAX_RANK
            ):
                made = f"scratch(workspace, {DTYPE_NAMES[dtype]}, {self._list(sizes)})"
                return f"Tensor {identifier(name)} = {made};"
        raise ConfigureError(f"scratch: {name}: expected zeros(dtype, size, ...), got {text!r}")

    def _requirements(self) -> list[str]:
        schema, code = self._schema, []
        for name in (*schema.strided, *schema.aligned):
            if name not in self._tensors:
                raise ConfigureError(f"{name!r} is not a tensor of {self._op.name}")
        for name, rules in schema.requires.items():
            with within(f"requires: {name}"):
                if name not in (p.name for p in self._op.parameters):
                    raise ConfigureError(f"is not an argument of {self._op.name}")
                for rule in rules:
                    self._parse(rule)
                    code.append(condition(name, rule, self._scope))
        for tensor in self._op.tensors:
            subject = f'"{tensor.name}", op.{tensor.name}'
            if tensor.strided and tensor.name not in schema.strided:
                code.append(f"check::contiguous({subject});")
            elif tensor.any_strides:
                code.append(f"check::contiguous_rows({subject});")
            if tensor.name in schema.aligned:
                code.append(f"check::aligned({subject}, 16);")
        return code

    def _output(self, name: object) -> str:
        if name not in [output.name for output in self._op.written]:
            raise ConfigureError(f"{name!r} is not an output of {self._op.name}")
        self._used.add(str(name))
        return f"op.{name}"

    def _prefill(self, name: str, source: object) -> str:
        with within("prefill"):
            if source == 0:
                return f"call.zero({self._output(name)});"
            return f"call.copy({self._output(name)}, {self._tensor(self._parse(source))});"

    def _push(self, name: str, kind: str) -> str:
        with within(f"arguments: {name}"):
            node = self._parse(self._schema.arguments.get(name, name))
            if kind == "Tensor?":
                return f"call.push_optional({self._tensor(node)});"
            if not kind.endswith("?"):
                return f"call.push({self._value(kind, node)});"
            if isinstance(node, ast.Constant) and node.value is None:
                return "call.push(0);"
            return f"call.push(call.some({self._value(kind[:-1], node)}));"

    def _value(self, kind: str, node: ast.expr) -> str:
        if kind == "Tensor":
            return f"call.tensor({self._tensor(node)})"
        if kind in ("int", "SymInt", "bool"):
            return f"{'bool' if kind == 'bool' else 'int64_t'}({self._number(node)})"
        if kind == "float":
            return f"call.real({self._number(node)})"
        if kind == "str" and isinstance(node, ast.Constant) and isinstance(node.value, str):
            return f"call.text({c_string(node.value)})"
        if re.fullmatch(r"(int|SymInt)\[\d*\]", kind) and isinstance(node, ast.List):
            return f"call.list({self._list(node.elts)})"
        raise ConfigureError(f"cannot pass {ast.unparse(node)!r} as {kind}")

    def _result(self, number: int, entry: object) -> str:
        with within("returns"):
            found = fields(entry, copy_to="", same_as="", unused=False)
            if sum(map(bool, found.values())) != 1:
                raise ConfigureError("an entry needs one of copy_to, same_as and unused")
            if found["unused"]:
                return ""
            name = found["copy_to"] or found["same_as"]
            method = "copy_result" if found["copy_to"] else "expect_result"
            return f'call.{method}({number}, "{name}", {self._output(name)});'
