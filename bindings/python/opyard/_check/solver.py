"""Reads an op.yaml's shapes and rules as the Python that they are, and finds values that keep them.

A call is described by its free values: the sizes, the attributes, each layout's fields, and each
tensor's presence and dtype. They have the names that rules use, such as `layout.gated`.
"""

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from random import Random
from typing import Any, NamedTuple

import torch

from .._runtime import rules
from .._runtime.build import FORMATS
from .specs import DTYPE_NAMES

Values = dict[str, Any]
Spec = Any  # an operator, or one of its arguments, with the fields that the generator gives it

MOST_ELEMENTS = 2**18
MOST_REPAIRS = 12  # of one rule, before the search starts afresh
FIRST_SIZES = [*range(1, 10), *range(1, 5), 0, 15, 16, 17, 31, 32, 33, 64, 100, 128, 256]
SMALL_SIZES = [*range(1, 40), 48, 63, 64, 65, 80, 96, 127, 128, 129, 255, 256, 257]
LARGE_SIZES = [1000, *range(160, 4225, 32)]
LEADING_SIZES = [0, *[1, 2, 3] * 4, 5, 9, 20]
# The released operators' packed records, in 16-bit words. Chance would seldom hit one.
RECORDS = [rules.record_bytes("int4", 32 * n) // 2 for n in (1, 2, 3, 4, 6, 8)]
REALS = [1e-6, 0.0, 0.1, 1.0, 2.5]
LAYOUT_CHOICES: dict[str, list[Any]] = {
    "format": FORMATS,
    "group_size": [16, 32, 32, 48, 64, 96, 128, 256],
    "dtype": [torch.float16, torch.bfloat16],
    "gated": [False, True],
    "reordered": [False, True],
}
BUILT_INS = vars(rules) | {name: getattr(torch, name) for name in DTYPE_NAMES}


def _parse(text: object) -> Any:
    """A rule's one statement. The generator has refused whatever is not in the rule language."""
    return ast.parse(str(text)).body[0]


class _DottedNames(ast.NodeTransformer):
    def visit_Attribute(self, node: ast.Attribute) -> ast.Name:
        return ast.copy_location(ast.Name(ast.unparse(node), ast.Load()), node)


class Expression:
    def __init__(self, node: ast.AST) -> None:
        tree = _DottedNames().visit(ast.parse(ast.unparse(node), mode="eval"))
        self.names = [part.id for part in ast.walk(tree) if isinstance(part, ast.Name)]
        self._code = compile(tree, "op.yaml", "eval")

    @classmethod
    def of(cls, text: object) -> "Expression":
        return cls(_parse(text).value)

    def __call__(self, values: Values) -> Any:
        return eval(self._code, BUILT_INS, values)


class Step(NamedTuple):
    """A definition, or else a condition. It applies where the tensor `within` is present."""

    compute: Callable[[Values], Any]
    defines: str
    within: str
    sources: list[str]  # the free values behind it
    is_stated: bool  # op.yaml states it, so a call that breaks it must be refused
    parts: Sequence[Expression]  # the names and numbers in it, and the sides of its comparisons


def _parts_of(node: ast.AST) -> list[Expression]:
    parts: list[ast.AST] = [
        part for part in ast.walk(node) if isinstance(part, ast.Constant | ast.Name)
    ]
    for comparison in (part for part in ast.walk(node) if isinstance(part, ast.Compare)):
        parts += comparison.left, *comparison.comparators
    return list(map(Expression, parts))


def choices_of(attribute: Spec) -> list[Any] | None:
    """None for an integer, which may be any size."""
    if attribute.type == "float":
        return [*REALS, None, None] if attribute.optional else REALS
    if attribute.type == "enum" and attribute.optional:
        return [*attribute.choices, None, None]
    by_type: dict[str, list[Any]] = {
        "bool": [False, True],
        "enum": attribute.choices,
        "format": FORMATS,
    }
    return by_type.get(attribute.type)


class Rules:
    """An operator's description as a program, from its free values to shapes and broken rules."""

    def __init__(
        self, spec: Spec, limits: Sequence[tuple[str, str]] = (), sizes: Sequence[int] = FIRST_SIZES
    ) -> None:
        """`limits` are further rules, each beside the name of the argument that it is about.

        A search starts from `sizes`, and changes only those that break a rule.
        """
        self._first_sizes = sizes
        self.steps: list[Step] = []
        self.choices: dict[str, Any] = {}  # for each free value; None for a size
        self.binds: set[tuple[str, int]] = (
            set()
        )  # the tensors and axes at which a size first appears
        # These need real tensors. Each is beside its tensor's name.
        self.stride_rules: list[tuple[str, Expression]] = []
        self._sources: dict[str, list[str]] = {}
        self._first_use: dict[str, int] = {}  # the first step that each free value bears on
        self._tensors = [tensor.name for tensor in spec.tensors]
        self._add_free("...", None)
        self._add_step(lambda values: math.prod(values["..."]), ["..."], defines="rows")
        for tensor in spec.tensors:
            self._add_free(tensor.name, [True, None] if tensor.optional else [True])
        for attribute in spec.attributes:
            self._add_attribute(attribute)
        for attribute in spec.attributes:
            self._add_rules("", attribute.rules)
        for tensor in spec.tensors:
            self._add_tensor(tensor)
        for owner, rule in limits:
            self._add_rules(owner if owner in self._tensors else "", [rule])

    def _add_free(self, name: str, choices: list[Any] | None) -> None:
        self.choices[name], self._sources[name] = choices, [name]

    def _add_step(
        self,
        compute: Callable[[Values], Any],
        names: Sequence[str],
        defines: str = "",
        within: str = "",
        is_stated: bool = False,
        parts: Sequence[Expression] = (),
    ) -> None:
        sources = sorted({free for name in names for free in self._sources.get(name, [])})
        self.steps.append(Step(compute, defines, within, sources, is_stated, parts))
        for name in [*sources, within]:
            self._first_use.setdefault(name, len(self.steps) - 1)
        if defines:
            self._sources[defines] = sources

    def _add_attribute(self, attribute: Spec) -> None:
        name = attribute.name
        if attribute.type != "layout":
            self._add_free(name, choices_of(attribute))
            return
        for field, choices in LAYOUT_CHOICES.items():
            self._add_free(f"{name}.{field}", choices)
        can_be_packed = Expression.of(f"{name}.group_size % group_multiple({name}.format) == 0")
        self._add_step(can_be_packed, can_be_packed.names)

    def _add_rules(self, within: str, texts: Sequence[str]) -> None:
        for statement in map(_parse, texts):
            compute = Expression(statement.value)
            if isinstance(statement, ast.Assign):
                self._add_step(compute, compute.names, ast.unparse(statement.targets[0]), within)
            elif any(name.endswith(".stride") for name in compute.names):
                self.stride_rules.append((within, compute))
            else:
                names, parts = [*compute.names, within], _parts_of(statement.value)
                self._add_step(compute, names, within=within, is_stated=True, parts=parts)

    def _add_tensor(self, tensor: Spec) -> None:
        name, axes = tensor.name, _parse(f"[{tensor.shape}]").value.elts
        chosen, like = f"{name}.chosen_dtype", f"{tensor.like}.dtype"
        dtypes = [getattr(torch, dtype) for dtype in tensor.dtypes]
        self._add_free(chosen, [*dtypes, None] if tensor.like else dtypes)
        self._add_step(lambda v: v[chosen] or v[like], [chosen, like], f"{name}.dtype")

        for position, axis in enumerate(axes, -len(axes)):
            if isinstance(axis, ast.Name) and axis.id not in self._sources:
                self._add_free(axis.id, None)
                self.binds.add((name, position))
        has_leading = ast.unparse(axes[0]) == "..."
        last = axes[1:] if has_leading else axes
        sizes = Expression(ast.List([a.value if isinstance(a, ast.Starred) else a for a in last]))

        def shape(values: Values) -> list[int]:
            return [*(values["..."] if has_leading else []), *sizes(values)]

        def fits(values: Values) -> bool:
            found: list[int] = values[f"{name}.shape"]
            return min(found) >= 0 and math.prod(filter(None, found)) <= MOST_ELEMENTS

        names = [*sizes.names, "..."] if has_leading else sizes.names
        self._add_step(shape, names, f"{name}.shape", name)
        self._add_step(fits, names, within=name)
        self._add_rules(name, tensor.rules)

    def _broken(self, values: Values, start: int = 0) -> Iterator[int]:
        """Yields the number of each step that is broken, and adds the definitions to `values`."""
        for number in range(start, len(self.steps)):
            step = self.steps[number]
            if step.within and not values[step.within]:
                continue
            try:
                result = step.compute(values)
            except (ZeroDivisionError, KeyError):  # the latter for a format that does not exist
                yield from range(number, len(self.steps))
                return
            if step.defines:
                values[step.defines] = result
            elif not result:
                yield number

    def apply(self, free: Values) -> tuple[Values, list[Step]]:
        """All the call's values, and the steps that they break."""
        values = dict(free)
        return values, [self.steps[number] for number in self._broken(values)]

    def _first_guess(self, name: str, rng: Random) -> Any:
        if name == "...":
            return rng.choices(LEADING_SIZES, k=rng.randrange(4))
        return rng.choice(self.choices[name] or self._first_sizes)

    def _guesses(self, name: str, step: Step, values: Values, rng: Random) -> list[Any]:
        if name == "..." or self.choices[name]:
            return [self._first_guess(name, rng) for _ in range(3)]
        # Sizes made of those in the rule meet its equations, and meet its bounds exactly.
        known = [16, 32, *(values[source] for source in step.sources)]
        for part in step.parts:
            with suppress(NameError, ZeroDivisionError, KeyError):
                known.append(part(values))
        known = [size for size in known if type(size) is int and 0 < size <= MOST_ELEMENTS]
        guesses = [rng.choice(sizes) for sizes in (FIRST_SIZES, SMALL_SIZES, LARGE_SIZES, RECORDS)]
        for _ in range(3):
            a, b = rng.choices(known, k=2)
            guesses += a, a * b, a * b - rng.randrange(b), a // b or 1
        return sorted(guesses, key=lambda size: size * rng.uniform(0.1, 1))  # the small ones first

    def _mend(self, number: int, values: Values, rng: Random) -> tuple[Values, int | None]:
        """Changes one free value, so that the first broken step comes later than `number`.

        Gives the values and that step. The values are empty at a dead end.
        """
        step = self.steps[number]
        names = [name for name in step.sources if self.choices[name] != [True]]
        for name in rng.choices(names, k=MOST_REPAIRS):
            for guess in self._guesses(name, step, values, rng):
                changed = values | {name: guess}
                broken = next(self._broken(changed, self._first_use[name]), None)
                if broken is None or broken > number:
                    return changed, broken
        return {}, None

    def solve(self, rng: Random) -> Values | None:
        """Free values that keep every rule, or None if the search came to a dead end."""
        values = {name: self._first_guess(name, rng) for name in self.choices}
        broken = next(self._broken(values), None)
        while broken is not None:
            values, broken = self._mend(broken, values, rng)
        return {name: values[name] for name in self.choices} if values else None
