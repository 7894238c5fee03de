"""Evaluates the shapes and rules of an op.yaml, which are written in a small part of Python."""

import ast
from typing import Any

import torch

from .._runtime import rules
from .specs import DTYPE_NAMES

Values = dict[str, Any]  # by the names that rules use, such as `H` or `layout.gated`
BUILT_INS = vars(rules) | {name: getattr(torch, name) for name in DTYPE_NAMES}


def parse(text: object) -> Any:
    """A rule's one statement. The generator has refused whatever is not in the rule language."""
    return ast.parse(str(text)).body[0]


class _DottedNames(ast.NodeTransformer):
    """Turns `layout.gated` into one name, so that it can be a key of `Values`."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.Name:
        return ast.copy_location(ast.Name(ast.unparse(node), ast.Load()), node)


class Expression:
    def __init__(self, node: ast.AST) -> None:
        tree = _DottedNames().visit(ast.parse(ast.unparse(node), mode="eval"))
        self.names = [part.id for part in ast.walk(tree) if isinstance(part, ast.Name)]
        self._code = compile(tree, "op.yaml", "eval")

    @classmethod
    def of(cls, text: object) -> "Expression":
        return cls(parse(text).value)

    def __call__(self, values: Values) -> Any:
        return eval(self._code, BUILT_INS, values)
