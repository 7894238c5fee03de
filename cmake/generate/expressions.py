"""op.yaml's expression language: a small part of Python, translated to C++."""

import ast
from collections.abc import Sequence
from itertools import pairwise
from math import isfinite

from .arguments import ABSENT_CHOICE, SINGLE_DTYPES, Attribute
from .documents import ConfigureError
from .operators import Operator
from .text import c_string

MAX_RANK = 6
OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "/", ast.Mod: "%"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.And: "&&", ast.Or: "||"},
}
DTYPE_NAMES = {name: f"DType::{name.replace('bool', 'boolean')}" for name in SINGLE_DTYPES}
LAYOUT_FIELDS = "format", "group_size", "dtype", "gated", "reordered"
# Each function's name in C++, and how many arguments it takes.
FUNCTIONS = {
    "min": ("lesser", 2),
    "max": ("greater", 2),
    "record_bytes": ("record_bytes", 2),
    "integer_format": ("integer_format", 1),
    "scales_dtype": ("scales_dtype", 2),
    **{name: (name, 1) for name in ("bits_of", "group_multiple", "has_half_scales", "has_zero")},
    **{name: (name, 1) for name in ("has_minimum", "has_subscale", "has_subminimum")},
    "has_fp8_codes": ("has_fp8_codes", 1),
}


def parse(text: object) -> ast.stmt:
    try:
        (statement,) = ast.parse(str(text)).body
    except (MemoryError, SyntaxError, ValueError):
        raise ConfigureError(f"cannot parse {text!r}") from None
    return statement


def expression(text: object) -> ast.expr:
    if isinstance(statement := parse(text), ast.Expr):
        return statement.value
    raise ConfigureError(f"{text!r} is not an expression")


def names_in(node: ast.AST) -> list[str]:
    return list(dict.fromkeys(n.id for n in ast.walk(node) if isinstance(n, ast.Name)))


def axes_of(shape: str) -> list[ast.expr]:
    match parse(f"[{shape}]"):
        case ast.Expr(ast.List(axes)):
            return axes
    raise ConfigureError(f"{shape!r} is not a list of sizes")


def is_leading(axis: ast.expr) -> bool:
    """Whether it is `...` or `*n`, which stand for any number of axes."""
    return isinstance(axis, ast.Starred) or ast.unparse(axis) == "..."


class Scope:
    """The names that an expression may use. Each becomes a field of the C++ variable `op`."""

    def __init__(self, operator: Operator, sizes: Sequence[str] = ()) -> None:
        self._struct = operator.struct
        self.attributes = {attribute.name: attribute for attribute in operator.attributes}
        self.tensors = [tensor.name for tensor in operator.tensors]
        self.sizes = list(sizes)

    def __contains__(self, name: str) -> bool:
        return name in self.attributes or name in self.tensors or name in self.sizes

    def _is(self, name: str, *types: str) -> bool:
        return name in self.attributes and self.attributes[name].type in types

    def _is_optional_real(self, name: str) -> bool:
        return name in self.attributes and self.attributes[name].is_optional_real

    def numbers_in(self, node: ast.expr) -> list[ast.expr]:
        """The values that an error should show."""
        found: dict[str, ast.expr] = {}
        for part in ast.walk(node):
            match part:
                case ast.Name(name) if name in self.sizes:
                    found[name] = part
                case ast.Name(name) if self._is(name, "int", "int64", "float", "bool"):
                    found[name] = part
                case ast.Attribute(_, "group_size") | ast.Call(ast.Attribute(_, "stride")):
                    found[ast.unparse(part)] = part
        return list(found.values())

    def choice(self, attribute: Attribute, value: object) -> str:
        if value is None and attribute.optional:
            value = ABSENT_CHOICE
        elif value not in attribute.choices:
            raise ConfigureError(f"{value!r} is not one of the choices of {attribute.name}")
        return f"{self._struct}::{attribute.enum}::{value}"

    def _infix(self, left: ast.expr, operator: ast.AST, right: ast.expr) -> str:
        if type(operator) not in OPERATORS:
            raise ConfigureError(f"rules do not have the operator {type(operator).__name__}")
        match left, operator, right:
            case ast.Name(name), _, ast.Constant(str(value)) if self._is(name, "enum"):
                second = self.choice(self.attributes[name], value)
            case _, ast.FloorDiv() | ast.Mod(), _:
                second = self._divisor(right)
            case _:
                second = self.cpp(right)
        return f"({self.cpp(left)} {OPERATORS[type(operator)]} {second})"

    def _divisor(self, node: ast.expr) -> str:
        if isinstance(node, ast.Constant) and node.value:
            return self.cpp(node)
        return f"check::divisor({c_string(ast.unparse(node))}, {self.cpp(node)})"

    def _stride(self, tensor: str, axis: ast.expr) -> str:
        match axis:
            case ast.Constant(int(number)) if number < MAX_RANK:
                return f"op.{tensor}.stride({int(number)})"
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))) if 0 < number <= MAX_RANK:
                return f"op.{tensor}.stride(-{int(number)})"
        raise ConfigureError(f"{ast.unparse(axis)!r} is not the number of an axis")

    def cpp(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(bool(value)):
                return str(value).lower()
            case ast.Constant(int(value)) if value < 2**63:
                return f"int64_t{{{value}}}"
            case ast.Constant(float(value)) if isfinite(value):
                return repr(value)
            case ast.Name(name) if self._is_optional_real(name):
                return f"op.{name}.value"
            case ast.Name(name) if name in self.sizes or name in self.attributes:
                return f"op.{name}"
            case ast.Name(name) if name in DTYPE_NAMES:
                return DTYPE_NAMES[name]
            case ast.Name(name):
                raise ConfigureError(f"{name!r} is not a size or an attribute known at this point")
            case ast.Attribute(ast.Name(name), "dtype") if name in self.tensors:
                return f"op.{name}.dtype"
            case ast.Attribute(ast.Name(name), field) if (
                self._is(name, "layout") and field in LAYOUT_FIELDS
            ):
                return f"op.{name}.{field}"
            case ast.Call(ast.Attribute(ast.Name(name), "stride"), [axis], []) if (
                name in self.tensors
            ):
                return self._stride(name, axis)
            case ast.IfExp(test, then, otherwise):
                return f"({self.cpp(test)} ? {self.cpp(then)} : {self.cpp(otherwise)})"
            case ast.UnaryOp(ast.USub(), operand):
                return f"(-{self.cpp(operand)})"
            case ast.UnaryOp(ast.Not(), operand):
                return f"(!{self.cpp(operand)})"
            case ast.BinOp(ast.Constant(2), ast.Pow(), ast.Constant(int(power))) if 0 <= power < 63:
                return f"int64_t{{{2**power}}}"
            case ast.BinOp(base, ast.Pow(), ast.UnaryOp(ast.USub(), ast.Constant(0.5))):
                return f"(1 / std::sqrt(double({self.cpp(base)})))"
            case ast.BinOp(left, operator, right):
                return self._infix(left, operator, right)
            case ast.BoolOp(operator, values):
                return "(" + f" {OPERATORS[type(operator)]} ".join(map(self.cpp, values)) + ")"
            case ast.Compare(
                ast.Name(name), [ast.Is() | ast.IsNot() as test], [ast.Constant(None)]
            ) if name in self.tensors or self._is_optional_real(name):
                return f"(!op.{name}.present)" if isinstance(test, ast.Is) else f"op.{name}.present"
            case ast.Compare(
                ast.Name(name), [ast.Is() | ast.IsNot() as test], [ast.Constant(None)]
            ) if self._is(name, "enum"):
                sign = "==" if isinstance(test, ast.Is) else "!="
                return f"(op.{name} {sign} {self.choice(self.attributes[name], None)})"
            case ast.Compare(left, [ast.In()], [ast.Tuple(choices)]) if choices:
                return "(" + " || ".join(self._infix(left, ast.Eq(), c) for c in choices) + ")"
            case ast.Compare(left, operators, rest):
                links = zip(pairwise([left, *rest]), operators, strict=True)
                return "(" + " && ".join(self._infix(a, test, b) for (a, b), test in links) + ")"
            case ast.Call(ast.Name("ceil_div"), [a, b], []):
                return f"ceil_div({self.cpp(a)}, {self._divisor(b)})"
            case ast.Call(ast.Name(name), arguments, []) if (
                name in FUNCTIONS and len(arguments) == FUNCTIONS[name][1]
            ):
                return f"{FUNCTIONS[name][0]}({', '.join(map(self.cpp, arguments))})"
        raise ConfigureError(f"{ast.unparse(node)!r} is not part of the rule language")

    def layout(self, document: object) -> str:
        """A C++ `Layout`, from an expression for each field."""
        if not isinstance(document, dict) or set(document) != set(LAYOUT_FIELDS):
            raise ConfigureError(f"a layout needs exactly the keys {', '.join(LAYOUT_FIELDS)}")
        values = (self.cpp(expression(document[field])) for field in LAYOUT_FIELDS)
        return f"Layout{{{', '.join(values)}}}"
