"""Finds what a Python file imports: at its top, inside functions, and by a module's name."""

import ast
import re
from importlib.util import resolve_name
from typing import NamedTuple

UNKNOWN = "*"  # stands for a part of a name that is computed
OUR_MODULE = re.compile(r"(opyard\.|\.+)(_\w+|functional|torch_ops)(\.[\w*]+)*")


class Import(NamedTuple):
    line: int
    written: str  # as in the source, so it may be relative
    is_eager: bool  # whether importing the file runs it

    def target(self, package):
        return resolve_name(self.written, package)


def _text_of(node):
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_text_of, node.values))
    return UNKNOWN


def _imports_by_name(node):
    functions = "import_module", "__import__"
    return isinstance(node, ast.Call) and ast.unparse(node.func).endswith(functions)


def _walk(node, is_eager):
    children = [(child, is_eager) for child in ast.iter_child_nodes(node)]
    if isinstance(node, ast.Import):
        yield from (Import(node.lineno, alias.name, is_eager) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        start = "." * node.level + (f"{node.module}." if node.module else "")
        yield from (Import(node.lineno, start + alias.name, is_eager) for alias in node.names)
    elif _imports_by_name(node):
        yield Import(node.lineno, _text_of(node.args[0]) if node.args else UNKNOWN, is_eager)
        children = []
    elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).endswith("__module__"):
        children = []  # the name under which a class is pickled
    elif isinstance(node, ast.Constant | ast.JoinedStr):  # a name that is imported elsewhere
        if OUR_MODULE.fullmatch(_text_of(node)):
            yield Import(node.lineno, _text_of(node), False)
        children = []
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        children = [(child, False) for child, _ in children]
    elif isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        children = [(child, False) for child in node.body]
        children += [(child, is_eager) for child in node.orelse]
    for child, is_child_eager in children:
        yield from _walk(child, is_child_eager)


def imports_in(text):
    """`from a import b` gives "a.b", whether b is a module or not."""
    return list(_walk(ast.parse(text), True))
