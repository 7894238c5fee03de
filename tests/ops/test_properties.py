"""What holds for any call of any operator. `--examples` says how many are drawn.

op.yaml says some things only in prose, so an operator's test module may add:

- `settle(arguments)`, which mends drawn values whose result is unspecified, in place
- `EMULATED_LIMITS`, pairs of an argument and a rule, which keep an emulator's calls short
- `NO_EXTREMES`, the tensors in which infinities and NaNs have unspecified results
- `ROUNDS_INSIDE`, if the kernels may round intermediate values to the input's dtype, or
  `GPU_ROUNDS_INSIDE` if only a GPU's may
- `KEEPS_DTYPE`, the tensors that the reference must not get in float64, since it reads their dtype
"""

from contextlib import contextmanager

import pytest
import torch
from torch import inf, nan

import opyard

from ..drawn_calls import Draw, sprinkle
from ..harness import Refused, cases_of, guard, once_for_all_targets, run, run_once
from ..margins import Expected
from ..packing import packed_for
from ..targets import EMULATED, SPECS, default_target, on

EXTREMES = torch.tensor([0.0, -0.0, 1e-30, 6e-8, 6e4, -6e4, 1e9, -1e9, inf, -inf, nan])
GARBAGE = torch.tensor([-1, -2, -(2**31), 2**31 - 1, 2**30, 2**24, 65536, 4225, 2**32, -(2**63)])
INDEX_DTYPES = {"int32", "uint32", "int64"}
SPARE_DRAWS = 10  # for each call that must run, since a slot may refuse some and others are empty
LARGEST_BATCH = 5


@contextmanager
def naming(draw):
    try:
        yield
    except (Exception, pytest.fail.Exception):
        print(draw)  # pytest shows it beside the failure
        raise


def for_calls_that_run(seeds, attempt):
    """`attempt` says whether its call showed anything, as an empty or refused one does not."""
    count = 0
    for spare in range(SPARE_DRAWS):
        for seed in seeds:
            try:
                count += attempt(f"{seed}.{spare}")
            except Refused:  # a declared limit
                continue
            if count == len(seeds):
                return
    assert count >= len(seeds) / 4, f"only {count} of {SPARE_DRAWS * len(seeds)} drawn calls ran"


def draw_for(target, seed):
    """The draw, and its arguments. A slot with limits of its own gets calls within them."""
    limits = target.limits
    if EMULATED:
        limits += getattr(cases_of(target.operator), "EMULATED_LIMITS", ())
    draw = Draw(target.operator, seed, limits)
    arguments = draw.arguments()
    assert arguments, f"found no strides for {draw}"
    if target.may_refuse and draw.rng.random() < 0.7:
        for name, value in arguments.items():
            if torch.is_tensor(value):
                arguments[name] = value.clone(memory_format=torch.contiguous_format)
    return draw, arguments


def rounds_inside(target):
    module = cases_of(target.operator)
    if target.tolerance or getattr(module, "ROUNDS_INSIDE", False):
        return True
    return target.device.type != "cpu" and getattr(module, "GPU_ROUNDS_INSIDE", False)


def valid_call(target, seed):
    draw, arguments = draw_for(target, seed)
    arguments = draw.with_real_weights(arguments)
    getattr(cases_of(target.operator), "settle", lambda arguments: None)(arguments)
    spared = getattr(cases_of(target.operator), "NO_EXTREMES", ())
    read = [arguments[t.name] for t in draw.spec.inputs + draw.spec.updates if t.name not in spared]
    reals = [value for value in read if torch.is_tensor(value) and value.is_floating_point()]
    has_extremes = bool(reals) and not target.may_refuse and draw.rng.random() < 0.3
    if has_extremes:
        sprinkle(draw.rng.choice(reals), EXTREMES, draw.rng)
    with naming(draw):
        expected = Expected(target.operator, arguments, rounds_inside(target), has_extremes)
    return draw, arguments, expected


def test_valid_calls_match_the_reference(target, seeds):
    if SPECS[target.operator].has_shape_query:
        pytest.skip("its output is opaque, so the operators that read it check it")
    target.skip_if_it(*set(target.deviations) - {"rounds_twice"})

    def attempt(seed):
        key = seed, target.may_refuse, target.limits, rounds_inside(target)
        draw, arguments, expected = once_for_all_targets(key, lambda: valid_call(target, seed))
        with naming(draw):
            found = run(target, target.operator, arguments)
            expected.check(found, target.tolerance)
        return any(output.double().any() for output in found.values())

    for_calls_that_run(seeds, attempt)


def indices_of(operator):
    spec = SPECS[operator]
    return [t.name for t in spec.inputs + spec.updates if INDEX_DTYPES & set(t.dtypes)]


@pytest.mark.operators(*filter(indices_of, opyard.operators()))
def test_garbage_stays_in_bounds(target, seeds):
    if target.slot != 0:
        pytest.skip("only native kernels promise it")
    target.skip_if_it("trusts_indices")

    def with_garbage(seed):
        draw, arguments = draw_for(target, seed)
        for name in indices_of(target.operator):
            if arguments[name] is not None and draw.rng.random() < 0.5:
                sprinkle(arguments[name], GARBAGE, draw.rng)
        return draw, arguments

    def attempt(seed):
        key = seed, target.may_refuse, target.limits
        draw, arguments = once_for_all_targets(key, lambda: with_garbage(seed))
        with naming(draw):
            tensors, _ = run_once(target, target.operator, arguments)  # it checks the guard bytes
        return any(tensors[t.name].view.numel() for t in draw.spec.written if t.name in tensors)

    for_calls_that_run(seeds, attempt)


@pytest.mark.parametrize("operator", opyard.operators())
def test_calls_with_one_thing_wrong_change_nothing(operator, device, seeds):
    target = default_target(operator, device)
    names = "|".join(parameter.name for parameter in SPECS[operator].parameters)
    for seed in seeds:
        draw = Draw(operator, seed)
        broken = draw.breaking_a_rule() if draw.rng.random() < 0.4 else None
        arguments = packed_for(target, operator, broken or draw.arguments())
        tensors, arguments = guard(operator, arguments, device)
        if not broken:
            arguments = draw.spoil_a_tensor(arguments)
        with naming(draw), pytest.raises(opyard.ArgumentError, match=f"^{operator}: ({names}): "):
            getattr(opyard, operator)(**arguments)
        assert all(tensor.is_unchanged() for tensor in tensors.values())


@pytest.mark.parametrize("operator", [name for name in opyard.operators() if SPECS[name].batch])
def test_the_largest_workspace_is_that_of_some_batch(operator, device, seeds):
    """Each batch gets tensors of its own, so the size may not follow addresses or strides."""
    target, batch = default_target(operator, device), SPECS[operator].batch
    if target.may_refuse:
        pytest.skip("the slot has limits of its own")
    if (target.platform, target.slot) == ("ascend", 0):
        pytest.skip("aclnn's own workspace follows strides")

    def ask(query, draw, size):
        change = {"...": [size]} if batch == "rows" else {batch: size}
        if any(step.is_stated for step in draw.rules.apply(draw.free | change)[1]):
            return None  # other sizes would have to follow
        arguments = packed_for(target, operator, draw.arguments(change, is_filled=False))
        return query(operator, **on(device, arguments))

    def attempt(seed):
        draw = Draw(operator, seed, target.limits)
        with naming(draw):
            sizes = [ask(opyard.workspace_size, draw, size) for size in range(LARGEST_BATCH + 1)]
            if sizes[-1] is not None:
                largest = ask(opyard.max_workspace_size, draw, LARGEST_BATCH)
                assert largest >= max(size for size in sizes if size is not None)
                assert largest in sizes or None in sizes
        return sizes[-1] is not None

    for_calls_that_run(seeds[::4], attempt)
