"""Draws valid and invalid calls of any operator, from its op.yaml alone."""

import math
import random
from copy import copy
from dataclasses import replace
from functools import cache, partial

import torch

from generate.arguments import SINGLE_DTYPES
from ops.common.formats import Layout
from opyard._check.solver import SMALL_SIZES, Rules
from opyard._check.weights import layout_fields, rows_of

from .packing import layout_names, random_unpacked
from .targets import SPECS

MOST_TRIES = 50
MOST_SEARCHES = 1000
DTYPES = [torch.float64, torch.int16, *(getattr(torch, name) for name in SINGLE_DTYPES)]


@cache
def rules_of(operator, limits=()):
    return Rules(SPECS[operator], limits)


def formats_in_turn(operator, formats, turn):
    """A format for each of the operator's weights, by the name that the rules give it.

    Consecutive turns give each of them every format. A second weight is a further step ahead in
    each round, so that every pair of formats comes up.
    """
    fields = {"format": "", "layout": ".format"}
    names = [a.name + fields[a.type] for a in SPECS[operator].attributes if a.type in fields]
    step = 1 + turn // len(formats)
    return {name: formats[(turn + place * step) % len(formats)] for place, name in enumerate(names)}


def _laid_out(spec, shape, dtype, rng):
    """Zeros with any of the strides and offsets that the argument allows."""
    step = max(1, spec.alignment // dtype.itemsize)
    if spec.any_strides and rng.random() < 0.5:
        # A last axis of one element is contiguous, whatever the strides of the others.
        return _laid_out(replace(spec, any_strides=False), [*shape, 1], dtype, rng)[..., 0]
    axes, strides, span = list(range(len(shape) - 1)), [1] * len(shape), shape[-1]
    has_gaps = spec.strided and rng.random() < 0.5
    if has_gaps:
        rng.shuffle(axes)
    for axis in reversed(axes):
        if has_gaps:
            span += step * rng.choice([0, 1, 3, 8])
        if spec.strided:
            span += -span % step
        strides[axis] = span
        span *= shape[axis]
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


class Draw:
    """One call. The same operator and seed give the same call on every run."""

    def __init__(self, operator, seed, limits=(), fixed=None):
        """`fixed` gives some of the free values, by name. The rest are drawn."""
        self.spec, self.rules = SPECS[operator], rules_of(operator, limits)
        self.rng = random.Random(f"{operator} {seed}")
        torch.default_generator.manual_seed(self.rng.getrandbits(32))
        search = copy(self.rules)
        search.choices = search.choices | {name: [value] for name, value in (fixed or {}).items()}
        solutions = (search.solve(self.rng) for _ in range(MOST_SEARCHES))
        self.free = next(filter(None, solutions), None)
        assert self.free, f"found no call that keeps the rules of {operator}"

    def __repr__(self):
        return f"{self.spec.name} with {self.free}"

    @property
    def values(self):
        return self.rules.apply(self.free)[0]

    def _layout(self, name, values):
        return Layout(*layout_fields(self.spec, name, values))

    def _tensors(self, values, keep_stride_rules):
        for _ in range(MOST_TRIES):
            tensors = {
                t.name: _laid_out(t, values[f"{t.name}.shape"], values[f"{t.name}.dtype"], self.rng)
                for t in self.spec.tensors
                if values[t.name]
            }
            known = values | {f"{name}.stride": t.stride for name, t in tensors.items()}
            kept = (rule(known) for name, rule in self.rules.stride_rules if values.get(name, True))
            if all(kept) == keep_stride_rules:
                return tensors
        return None

    def arguments(self, changes=None, keep_stride_rules=True, is_filled=True):
        """Random contents, so packed weights are any bytes. None if no strides were found."""
        values, _ = self.rules.apply(self.free | (changes or {}))
        arguments = self._tensors(values, keep_stride_rules)
        if arguments is None:
            return None
        for tensor in self.spec.inputs + self.spec.updates:
            if is_filled and tensor.name in arguments:
                _fill(arguments[tensor.name], self.rng)
        for attribute in self.spec.attributes:
            is_layout = attribute.type == "layout"
            name = attribute.name
            arguments[name] = self._layout(name, values) if is_layout else values[name]
        return {p.name: arguments.get(p.name) for p in self.spec.parameters}

    def with_real_weights(self, arguments):
        """Puts weights in the place of packed bytes, and their permutation in that of an order."""
        values, arguments = self.values, dict(arguments)
        for name, layout_name in layout_names(self.spec.name).items():
            layout = self._layout(layout_name, values)
            experts, _, groups, _ = arguments[name].shape
            rows, columns = rows_of(self.spec, name, values), groups * layout.group_size
            zeros = self.rng.random() < 0.7
            arguments[name] = random_unpacked(experts, rows, columns, layout, zeros)
            arguments[layout_name.replace("layout", "order")] = arguments[name].order
        return arguments

    def sizes(self):
        """The call's sizes, and the product of each tensor's first two, such as a cache's slots."""
        values = self.values
        shapes = [shape for name, shape in values.items() if name.endswith(".shape")]
        named = {value for value in values.values() if type(value) is int}
        return torch.tensor(sorted(named | {math.prod(shape[:2]) for shape in shapes}))

    def breaking_a_rule(self):
        """Arguments that break only rules which op.yaml states, or None if none were found."""
        if self.rules.stride_rules and self.rng.random() < 0.5:
            return self.arguments(keep_stride_rules=False)
        reals = [a.name for a in self.spec.attributes if a.type == "float"]
        sources = [name for step in self.rules.steps if step.is_stated for name in step.sources]
        sources = [name for name in sources if name != "..."]
        for name in self.rng.choices(sources, k=MOST_TRIES) if sources else []:
            choices = [-1.0, math.nan, math.inf] if name in reals else self.rules.choices[name]
            change = {name: self.rng.choice(choices or [-1, 0, *SMALL_SIZES])}
            _, broken = self.rules.apply(self.free | change)
            if broken and all(step.is_stated for step in broken):
                return self.arguments(change)
        return None

    def spoil_a_tensor(self, arguments):
        """Gives one of the tensors a fault that no rule need state."""
        spec = self.rng.choice([t for t in self.spec.tensors if arguments[t.name] is not None])
        good = arguments[spec.name]
        shape, new = list(good.shape), good.new_empty
        allowed = [getattr(torch, name) for name in spec.dtypes]
        if spec.like:
            allowed.append(arguments[spec.like].dtype)
        faults = [lambda: [1.0], lambda: new(self.rng.choice([[], [1] * 7]))]
        others = [dtype for dtype in DTYPES if dtype not in allowed]
        faults += [partial(new, shape, dtype=self.rng.choice(others))]
        if not spec.optional:
            faults.append(lambda: None)
        if not spec.shape.startswith(("...", "*")):
            faults.append(lambda: good[None])
        if (spec.name, -1) not in self.rules.binds:
            faults.append(lambda: new(*shape[:-1], shape[-1] + 1))
        if good.numel() and shape[-1] > 1 and not spec.any_strides:
            faults.append(lambda: new(*shape, 2)[..., 0])
        if good.numel() and spec.alignment:
            faults.append(lambda: new(good.numel() + 1)[1:].view(shape))
        if good.numel() > shape[-1] and spec.is_written:
            faults.append(lambda: new(shape[-1]).expand(shape))
        if good.numel() > shape[-1] and spec.strided and spec.alignment:
            faults.append(lambda: with_odd_strides(good))
        return arguments | {spec.name: self.rng.choice(faults)()}


def with_odd_strides(tensor):
    """An empty tensor like this one, whose address is aligned but whose rows are not."""
    strides, span = [1] * tensor.ndim, tensor.shape[-1]
    for axis in reversed(range(tensor.ndim - 1)):
        strides[axis] = span | 1
        span = strides[axis] * tensor.shape[axis]
    return tensor.new_empty(span).as_strided(tensor.shape, strides)


def sprinkle(tensor, values, rng):
    """Overwrites one of the tensor's elements, a few or all, with some of the values."""
    chosen = torch.rand(tensor.shape) < rng.choice([0.01, 0.1, 1])
    if tensor.numel():
        chosen.view(-1)[rng.randrange(tensor.numel())] = True
    some = values[torch.randperm(len(values))[: rng.randrange(1, 4)]]
    noise = some[torch.randint(len(some), tensor.shape)]
    tensor.copy_(noise.where(chosen, tensor.to(values.dtype)))
