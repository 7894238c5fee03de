"""Reads an op.yaml's shapes and rules as the Python that they are, and finds values that keep them.

A call is described by its free values: the sizes, the attributes, each layout's fields, and each
tensor's presence and dtype. They have the names that rules use, such as `layout.gated`.
"""

import ast
import math
from typing import NamedTuple

import torch

import opyard
from generate.arguments import SINGLE_DTYPES
from generate.expressions import axes_of, is_leading, names_in, parse
from opyard._runtime import rules

MOST_ELEMENTS = 2**18
MOST_REPAIRS = 300
FIRST_SIZES = [*range(1, 10), *range(1, 5), 0, 15, 16, 17, 31, 32, 33, 64, 100, 128, 256]
SMALL_SIZES = [*range(1, 40), 48, 63, 64, 65, 80, 96, 127, 128, 129, 255, 256, 257]
LARGE_SIZES = [1000, *range(160, 4225, 32)]
LEADING_SIZES = [0, *[1, 2, 3] * 4, 5, 9, 20]
# The released operators' packed records, in 16-bit words. Chance would seldom hit one.
RECORDS = [rules.record_bytes("int4", 32 * n) // 2 for n in (1, 2, 3, 4, 6, 8)]
REALS = [1e-6, 0.0, 0.1, 1.0, 2.5]
LAYOUT_CHOICES = {
    "format": opyard.formats(),
    "group_size": [16, 32, 32, 48, 64, 96, 128, 256],
    "dtype": [torch.float16, torch.bfloat16],
    "gated": [False, True],
    "reordered": [False, True],
}
BUILT_INS = vars(rules) | {name: getattr(torch, name) for name in SINGLE_DTYPES}


class _DottedNames(ast.NodeTransformer):
    def visit_Attribute(self, node):
        return ast.copy_location(ast.Name(ast.unparse(node), ast.Load()), node)


class Expression:
    def __init__(self, node):
        tree = ast.Expression(parse(ast.unparse(node)).value)
        tree = _DottedNames().visit(tree)
        self.names = names_in(tree)
        self._code = compile(tree, "op.yaml", "eval")

    @classmethod
    def of(cls, text):
        return cls(parse(text).value)

    def __call__(self, values):
        return eval(self._code, BUILT_INS, values)


class Step(NamedTuple):
    """A definition, or else a condition. It applies where the tensor `within` is present."""

    compute: object
    defines: str
    within: str
    sources: list[str]  # the free values behind it
    is_stated: bool  # op.yaml states it, so a call that breaks it must be refused


def choices_of(attribute):
    """None for an integer, which may be any size."""
    if attribute.type == "float":
        return [*REALS, None, None] if attribute.optional else REALS
    by_type = {"bool": [False, True], "enum": attribute.choices, "format": opyard.formats()}
    return by_type.get(attribute.type)


class Rules:
    """An operator's description as a program, from its free values to shapes and broken rules."""

    def __init__(self, spec, limits=()):
        """`limits` are further rules, each beside the name of the argument that it is about."""
        self.steps = []
        self.choices = {}  # for each free value; None for a size
        self.binds = set()  # the tensors and axes at which a size first appears
        self.stride_rules = []  # they need real tensors. Each is beside its tensor's name.
        self._sources = {}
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

    def _add_free(self, name, choices):
        self.choices[name], self._sources[name] = choices, [name]

    def _add_step(self, compute, names, defines="", within="", is_stated=False):
        sources = sorted({free for name in names for free in self._sources.get(name, [])})
        self.steps.append(Step(compute, defines, within, sources, is_stated))
        if defines:
            self._sources[defines] = sources

    def _add_attribute(self, attribute):
        name = attribute.name
        if attribute.type != "layout":
            self._add_free(name, choices_of(attribute))
            return
        for field, choices in LAYOUT_CHOICES.items():
            self._add_free(f"{name}.{field}", choices)
        can_be_packed = Expression.of(f"{name}.group_size % group_multiple({name}.format) == 0")
        self._add_step(can_be_packed, can_be_packed.names)

    def _add_rules(self, within, texts):
        for statement in map(parse, texts):
            compute = Expression(statement.value)
            if isinstance(statement, ast.Assign):
                self._add_step(compute, compute.names, statement.targets[0].id, within)
            elif any(name.endswith(".stride") for name in compute.names):
                self.stride_rules.append((within, compute))
            else:
                self._add_step(compute, [*compute.names, within], within=within, is_stated=True)

    def _add_tensor(self, tensor):
        name, axes = tensor.name, axes_of(tensor.shape)
        chosen, like = f"{name}.chosen_dtype", f"{tensor.like}.dtype"
        dtypes = [getattr(torch, dtype) for dtype in tensor.dtypes]
        self._add_free(chosen, [*dtypes, None] if tensor.like else dtypes)
        self._add_step(lambda v: v[chosen] or v[like], [chosen, like], f"{name}.dtype")

        for position, axis in enumerate(axes, -len(axes)):
            if isinstance(axis, ast.Name) and axis.id not in self._sources:
                self._add_free(axis.id, None)
                self.binds.add((name, position))
        has_leading = is_leading(axes[0]) and not isinstance(axes[0], ast.Starred)
        last = axes[1:] if has_leading else axes
        sizes = Expression(ast.List([a.value if isinstance(a, ast.Starred) else a for a in last]))

        def shape(values):
            return [*values["..."], *sizes(values)] if has_leading else sizes(values)

        def fits(values):
            found = values[f"{name}.shape"]
            return min(found) >= 0 and math.prod(filter(None, found)) <= MOST_ELEMENTS

        self._add_step(shape, sizes.names, f"{name}.shape", name)
        self._add_step(fits, sizes.names, within=name)
        self._add_rules(name, tensor.rules)

    def apply(self, free):
        """All the call's values, and the steps that they break."""
        values, broken = dict(free), []
        for number, step in enumerate(self.steps):
            if step.within and not values[step.within]:
                continue
            try:
                result = step.compute(values)
            except (ZeroDivisionError, KeyError):  # the latter for a format that does not exist
                return values, broken + [s._replace(is_stated=False) for s in self.steps[number:]]
            if step.defines:
                values[step.defines] = result
            elif not result:
                broken.append(step)
        return values, broken

    def _first_guess(self, name, rng):
        if name == "...":
            return rng.choices(LEADING_SIZES, k=rng.randrange(4))
        return rng.choice(self.choices[name] or FIRST_SIZES)

    def _guesses(self, name, values, rng):
        if name == "..." or self.choices[name]:
            return [self._first_guess(name, rng) for _ in range(3)]
        # Sizes made of known ones meet equations, and meet bounds exactly.
        known = [16, 32, *(size for size in values.values() if type(size) is int and size > 0)]
        guesses = [*rng.sample(SMALL_SIZES, 2), *rng.sample(RECORDS, 2), rng.choice(LARGE_SIZES)]
        for _ in range(3):
            a, b = rng.choices(known, k=2)
            guesses += a, a * b, a // b or 1
        return sorted(guesses, key=lambda size: size * rng.uniform(0.1, 1))  # the small ones first

    def solve(self, rng):
        """Free values that keep every rule, or None. It mends one rule at a time, by one value."""
        free = {name: self._first_guess(name, rng) for name in self.choices}
        values, broken = self.apply(free)
        for _ in range(MOST_REPAIRS):
            if not broken:
                return free
            # Early rules first, or else any, since the way to mend one may be through another.
            rule = rng.choice(broken[: rng.choice([1, 1, 9])])
            name = rng.choice(rule.sources or list(free))
            for guess in self._guesses(name, values, rng):
                new_values, still_broken = self.apply(free | {name: guess})
                is_mended = all(step.compute is not rule.compute for step in still_broken)
                if is_mended and len(still_broken) <= len(broken):
                    free[name], values, broken = guess, new_values, still_broken
                    break
        return None
