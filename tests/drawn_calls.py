"""Draws calls from op.yaml alone, by reading its shapes and rules as the Python that they are."""

import ast
import math
import random
from functools import cache

import torch
from hypothesis import reject
from hypothesis import strategies as st

from generate.expressions import names_in, parse
from opyard._runtime import rules

from .harness import SPECS

MOST_ELEMENTS = 2**18
SIZES = [*range(1, 40), 63, 64, 65, 96, 127, 128, 129, 255, 257, 1000, *range(160, 4225, 32)]
RECORDS = [512 * n + 96 for n in (1, 2, 3, 4, 6, 8)]  # of packed weights, which chance seldom hits
FIRST_SIZES = st.sampled_from([*range(1, 10), 0, 15, 16, 17, 31, 32, 33, 64, 100, 128, 256])
REALS = [1e-6, 0.0, 1.0, 2.5]
HELPERS = {"ceil_div": lambda a, b: -(-a // b), "prod": math.prod, "min": min} | vars(rules)


class Rules:
    """An operator's description as a program, from its free values to shapes and broken rules."""

    def __init__(self, spec):
        self.sources = {a.name: {a.name} for a in spec.attributes}  # the free values behind a name
        self.conditions = []  # the free values behind each, and whether op.yaml states it
        self.binds = set()  # the tensors and axes at which a size first appears
        self._lines = []
        for attribute in spec.attributes:
            self._rules("True", attribute.rules)
        for tensor in spec.tensors:
            self._tensor(tensor)
        self._code = compile("\n".join(self._lines), spec.name, "exec")
        self.free = [name for name, behind in self.sources.items() if behind == {name}]

    def _behind(self, text):
        return {free for name in names_in(parse(text)) for free in self.sources.get(name, ())}

    def _condition(self, present, text, behind, stated):
        self._lines.append(f"at = {len(self.conditions)}")
        self._lines.append(f"if {present} and not ({text}): broken.append(at)")
        self.conditions.append((sorted(behind), stated))

    def _rules(self, present, rules):
        for rule in rules:
            if isinstance(statement := parse(rule), ast.Assign):
                self.sources[statement.targets[0].id] = self._behind(rule)
                self._condition(present, "True", self._behind(rule), False)  # if it divides by 0
                self._lines.append(rule)
            else:
                self._condition(present, rule, self._behind(rule), True)

    def _tensor(self, tensor):
        axes = parse(f"[{tensor.shape}]").value.elts
        for axis, size in enumerate(axes, -len(axes)):
            if isinstance(size, ast.Name) and size.id not in self.sources:
                self.sources[size.id] = {size.id}
                self.binds.add((tensor.name, axis))
        shape = f"[{tensor.shape.replace('*routes', 'routes').replace('...', '*leading')}]"
        behind, name = self._behind(shape), f"shapes[{tensor.name!r}]"
        self._condition("True", "True", behind, False)
        self._lines += [f"{name} = {shape}", "rows = prod(leading)"]
        fits = f"min({name}) >= 0 and prod(filter(None, {name})) <= {MOST_ELEMENTS}"
        self._condition(tensor.name, fits, behind, False)
        self._rules(tensor.name, tensor.rules)

    def apply(self, values):
        found = {**HELPERS, **values, "shapes": {}, "broken": []}
        try:
            exec(self._code, found)
        except ZeroDivisionError:
            found["broken"] += range(found["at"], len(self.conditions))
        return found

    def _guesses(self, found, name, rng):
        """Sizes made of known ones meet equations, and meet bounds exactly."""
        if type(found[name]) is bool:
            return [not found[name]]
        known = [n for key in self.sources if type(n := found.get(key)) is int and n > 0] + [32]
        pairs = (rng.choices(known, k=2) for _ in range(3))
        made = (size for a, b in pairs for size in (a, a * b, a // b or 1))
        return [*rng.sample(SIZES[:48], 2), *rng.sample(RECORDS, 2), *made, rng.choice(SIZES)]

    def solve(self, values, rng):
        """Mends a broken rule at a time, by changing one value behind it."""
        found = self.apply(values)
        for _ in range(300):
            if not found["broken"]:
                return found
            # Early rules first, or else any, since the way to mend one may be through another.
            rule = rng.choice(found["broken"][: rng.choice([1, 1, 9])])
            name = rng.choice(self.conditions[rule][0] or self.free)
            for choice in self._guesses(found, name, rng):
                tried = self.apply(values | {name: choice})
                if rule not in tried["broken"] and len(tried["broken"]) <= len(found["broken"]):
                    values, found = values | {name: choice}, tried
                    break
        return reject()


@cache
def rules_of(operator):
    return Rules(SPECS[operator])


def _laid_out(spec, shape, dtype, rng):
    """Zeros with any of the strides and offsets that the argument allows."""
    step = max(1, spec.alignment // dtype.itemsize)
    axes, strides, span = list(range(len(shape) - 1)), [1] * len(shape), shape[-1]
    if loose := spec.strided and rng.random() < 0.5:
        rng.shuffle(axes)
    for axis in reversed(axes):
        strides[axis] = span + loose * rng.choice([0, 1, 3, 8])
        span = strides[axis] * shape[axis]
    offset = step * rng.choice([0, 0, 1, 3])
    return torch.zeros(offset + span, dtype=dtype).as_strided(shape, strides, offset)


def _fill(tensor, rng):
    if tensor.is_floating_point():
        return tensor.copy_(torch.randn(tensor.shape))
    if tensor.itemsize == 1:
        return tensor.copy_(torch.randint(2 if tensor.dtype == torch.bool else 256, tensor.shape))
    # Mostly they are indices, of which some are then out of range.
    high = rng.choice([2, 4, 9, 40, 300, 2**31])
    return tensor.copy_(torch.randint(-1 - high // 8, high, tensor.shape))


def arguments_for(operator, values, rng):
    """`values` come from `Rules.apply`."""
    spec, dtypes = SPECS[operator], {}
    arguments = {attribute.name: values[attribute.name] for attribute in spec.attributes}
    for t in spec.tensors:
        dtypes[t.name] = dtypes.get(t.like) or getattr(torch, rng.choice(t.dtypes))
        if values[t.name]:
            tensor = _laid_out(t, values["shapes"][t.name], dtypes[t.name], rng)
            arguments[t.name] = tensor if t.is_output else _fill(tensor, rng)
    return {p.name: arguments.get(p.name) for p in spec.parameters}


@st.composite
def valid_sizes(draw, operator):
    """Values that keep every rule, and a source of randomness for the rest of the call."""
    spec, rules = SPECS[operator], rules_of(operator)
    kinds = {"bool": st.booleans(), "float": st.sampled_from(REALS)}
    types = {attribute.name: attribute.type for attribute in spec.attributes}
    values = {name: draw(kinds.get(types.get(name), FIRST_SIZES)) for name in rules.free}
    seed = draw(st.integers(0, 2**32))
    rng = random.Random(f"{seed} {values}")
    torch.default_generator.manual_seed(rng.getrandbits(32))
    values |= {t.name: not t.optional or rng.random() < 0.5 or None for t in spec.tensors}
    values["leading"] = [rng.choice([0, *[1, 2, 3] * 4, 5, 9, 20]) for _ in range(rng.randrange(4))]
    return rules.solve(values, rng), rng
