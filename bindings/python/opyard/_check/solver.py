"""Finds arguments that satisfy the shapes and rules of an op.yaml, by a random local search.

A call is described by its free values: the sizes, the attributes, each layout's fields, and each
tensor's presence and dtype. All else, such as a tensor's shape, is computed from those.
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
from .expressions import Expression, Values, parse

Spec = Any  # an operator, or one of its arguments, with the fields that the generator gives it

MAX_TENSOR_ELEMENTS = 2**18
MAX_REPAIRS = 12  # of one rule, before the search starts afresh
FIRST_SIZES = [*range(1, 10), *range(1, 5), 0, 15, 16, 17, 31, 32, 33, 64, 100, 128, 256]
SMALL_SIZES = [*range(1, 40), 48, 63, 64, 65, 80, 96, 127, 128, 129, 255, 256, 257]
LARGE_SIZES = [1000, *range(160, 4225, 32)]
LEADING_SIZES = [0, *[1, 2, 3] * 4, 5, 9, 20]
# The last axis of the packed weights of release 0.1.0's operators. Chance would seldom hit one.
RECORD_SIZES = [rules.record_bytes("int4", 32 * n) // 2 for n in (1, 2, 3, 4, 6, 8)]
REALS = [1e-6, 0.0, 0.1, 1.0, 2.5]
LAYOUT_CHOICES: dict[str, list[Any]] = {
    "format": FORMATS,
    "group_size": [16, 32, 32, 48, 64, 96, 128, 256],
    "dtype": [torch.float16, torch.bfloat16],
    "gated": [False, True],
    "reordered": [False, True],
}


class Step(NamedTuple):
    """A definition of a value, or a condition that the values must meet."""

    compute: Callable[[Values], Any]
    defines: str  # the value's name, or "" for a condition
    only_with: str  # a tensor whose absence skips this step, or ""
    sources: list[str]  # the free values that it depends on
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
    """An operator's shapes and rules, as a list of steps that are evaluated in order."""

    def __init__(
        self, spec: Spec, limits: Sequence[tuple[str, str]] = (), sizes: Sequence[int] = FIRST_SIZES
    ) -> None:
        """`limits` are further rules, each paired with the argument that it is about.

        A search starts from `sizes`, and changes only those that break a rule.
        """
        self._first_sizes = sizes
        self.steps: list[Step] = []
        self.choices: dict[str, Any] = {}  # for each free value; None for a size
        # The tensors and axes at which a size first appears.
        self.binds: set[tuple[str, int]] = set()
        # Pairs of a tensor's name and a rule. They need real tensors, so the search ignores them.
        self.stride_rules: list[tuple[str, Expression]] = []
        self._sources: dict[str, list[str]] = {}
        self._first_use: dict[str, int] = {}  # the first step that each free value affects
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
        only_with: str = "",
        is_stated: bool = False,
        parts: Sequence[Expression] = (),
    ) -> None:
        sources = sorted({free for name in names for free in self._sources.get(name, [])})
        self.steps.append(Step(compute, defines, only_with, sources, is_stated, parts))
        for name in [*sources, only_with]:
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

    def _add_rules(self, only_with: str, texts: Sequence[str]) -> None:
        for statement in map(parse, texts):
            compute = Expression(statement.value)
            if isinstance(statement, ast.Assign):
                self._add_step(compute, compute.names, ast.unparse(statement.targets[0]), only_with)
            elif any(name.endswith(".stride") for name in compute.names):
                self.stride_rules.append((only_with, compute))
            else:
                names, parts = [*compute.names, only_with], _parts_of(statement.value)
                self._add_step(compute, names, only_with=only_with, is_stated=True, parts=parts)

    def _add_tensor(self, tensor: Spec) -> None:
        name, axes = tensor.name, parse(f"[{tensor.shape}]").value.elts
        chosen, like = f"{name}.chosen_dtype", f"{tensor.like}.dtype"
        dtypes = [getattr(torch, dtype) for dtype in tensor.dtypes]
        # A chosen dtype of None stands for that of the tensor `like`.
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
            return min(found) >= 0 and math.prod(filter(None, found)) <= MAX_TENSOR_ELEMENTS

        names = [*sizes.names, "..."] if has_leading else sizes.names
        self._add_step(shape, names, f"{name}.shape", name)
        self._add_step(fits, names, only_with=name)
        self._add_rules(name, tensor.rules)

    def _broken(self, values: Values, start: int = 0) -> Iterator[int]:
        """Yields the number of each step that is broken, and adds the definitions to `values`."""
        for number in range(start, len(self.steps)):
            step = self.steps[number]
            if step.only_with and not values[step.only_with]:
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
        # Products and quotients of the rule's own numbers are likely to satisfy it exactly.
        known = [16, 32, *(values[source] for source in step.sources)]
        for part in step.parts:
            with suppress(NameError, ZeroDivisionError, KeyError):
                known.append(part(values))
        known = [size for size in known if type(size) is int and 0 < size <= MAX_TENSOR_ELEMENTS]
        guesses = [
            rng.choice(sizes) for sizes in (FIRST_SIZES, SMALL_SIZES, LARGE_SIZES, RECORD_SIZES)
        ]
        for _ in range(3):
            a, b = rng.choices(known, k=2)
            guesses += a, a * b, a * b - rng.randrange(b), a // b or 1
        return sorted(guesses, key=lambda size: size * rng.uniform(0.1, 1))  # the small ones first

    def _repair(self, number: int, values: Values, rng: Random) -> tuple[Values, int | None]:
        """Changes one free value, so that the first broken step comes later than `number`.

        Returns the new values and their first broken step. The values are empty at a dead end.
        """
        step = self.steps[number]
        names = [name for name in step.sources if self.choices[name] != [True]]
        for name in rng.choices(names, k=MAX_REPAIRS):
            for guess in self._guesses(name, step, values, rng):
                changed = values | {name: guess}
                broken = next(self._broken(changed, self._first_use[name]), None)
                if broken is None or broken > number:
                    return changed, broken
        return {}, None

    def solve(self, rng: Random) -> Values | None:
        """Free values that satisfy every rule, or None if the search came to a dead end."""
        values = {name: self._first_guess(name, rng) for name in self.choices}
        broken = next(self._broken(values), None)
        while broken is not None:
            values, broken = self._repair(broken, values, rng)
        return {name: values[name] for name in self.choices} if values else None
