"""What holds for any call of any operator. `--examples` says how many are drawn.

The draws take the weight formats in turn, so the default number has each of them.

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

from ..drawn_calls import Draw, formats_in_turn, sprinkle
from ..harness import Refused, cases_of, guard, once_for_all_targets, run, run_once
from ..margins import Expected
from ..packing import packed_for
from ..targets import EMULATED, SPECS, default_target, on

EXTREMES = torch.tensor([0.0, -0.0, 1e-30, 6e-8, 6e4, -6e4, 1e9, -1e9, inf, -inf, nan])
GARBAGE = torch.tensor(
    [-1, -2, 4225, 2**16, 2**24, 2**30, 2**31 - 1, -(2**31), 2**32, 2**32 + 1, 2**63 - 1, -(2**63)]
)
INDEX_DTYPES = {"int32", "uint32", "int64"}
MOST_TRIES = 10  # for each seed, since a slot may refuse some and others are empty
LARGEST_BATCH = 5


@contextmanager
def naming(draw):
    try:
        yield
    except (Exception, pytest.fail.Exception):
        print(draw)  # pytest shows it beside the failure
        raise


def for_calls_that_run(seeds, attempt):
    """Tries each seed until `attempt(seed, retry)` says that its call showed something.

    A call that is empty or refused does not.
    """

    def shows_something(seed, retry):
        try:
            return attempt(seed, retry)
        except Refused:  # a declared limit
            return False

    count = sum(any(shows_something(seed, retry) for retry in range(MOST_TRIES)) for seed in seeds)
    assert count >= len(seeds) / 4, f"only {count} of {len(seeds)} seeds gave a call that ran"


def new_draw(target, seed, retry=0, limits=()):
    formats = formats_in_turn(target.operator, target.formats, seed)
    return Draw(target.operator, f"{seed}.{retry}", limits, formats)


def draw_for(target, seed, retry):
    """The draw, and its arguments. A slot with limits of its own gets calls within them."""
    limits = target.limits
    if EMULATED:
        limits += getattr(cases_of(target.operator), "EMULATED_LIMITS", ())
    draw = new_draw(target, seed, retry, limits)
    arguments = draw.arguments()
    assert arguments, f"found no strides for {draw}"
    if target.may_refuse and draw.rng.random() < 0.7:
        for name, value in arguments.items():
            if torch.is_tensor(value):
                arguments[name] = value.clone(memory_format=torch.contiguous_format)
    return draw, arguments


def key_of(target, seed, retry):
    """Targets whose keys are equal get the same call."""
    return seed, retry, target.may_refuse, target.limits, *target.formats


def settle(operator, arguments):
    getattr(cases_of(operator), "settle", lambda arguments: None)(arguments)


def indices_of(operator):
    spec = SPECS[operator]
    return [t.name for t in spec.inputs + spec.updates if INDEX_DTYPES & set(t.dtypes)]


def add_garbage(draw, arguments):
    """Gives some tensors of indices values that are far out of range, or next to a call's sizes."""
    names = [name for name in indices_of(draw.spec.name) if arguments[name] is not None]
    edges = (draw.sizes()[:, None] + torch.tensor([-1, 0, 1])).flatten()
    for name in dict.fromkeys(draw.rng.choices(names, k=len(names))):
        sprinkle(arguments[name], draw.rng.choice([GARBAGE, edges]), draw.rng)


def rounds_inside(target):
    module = cases_of(target.operator)
    if target.tolerance or getattr(module, "ROUNDS_INSIDE", False):
        return True
    return target.device.type != "cpu" and getattr(module, "GPU_ROUNDS_INSIDE", False)


def valid_call(target, seed, retry):
    draw, arguments = draw_for(target, seed, retry)
    if not target.may_refuse and draw.rng.random() < 0.3:
        add_garbage(draw, arguments)  # op.yaml says what an index out of range does
    arguments = draw.with_real_weights(arguments)
    settle(target.operator, arguments)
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

    def attempt(seed, retry):
        key = key_of(target, seed, retry), rounds_inside(target)
        call = once_for_all_targets(key, lambda: valid_call(target, seed, retry))
        draw, arguments, expected = call
        with naming(draw):
            found = run(target, target.operator, arguments)
            expected.check(found, target.tolerance)
        return any(output.double().nan_to_num(0, 0, 0).any() for output in found.values())

    for_calls_that_run(seeds, attempt)


@pytest.mark.operators(*filter(indices_of, opyard.operators()))
def test_garbage_stays_in_bounds(target, seeds):
    if target.slot != 0:
        pytest.skip("only native kernels promise it")
    target.skip_if_it("trusts_indices")

    def with_garbage(seed, retry):
        draw, arguments = draw_for(target, seed, retry)
        if draw.rng.random() < 0.5:
            settle(target.operator, arguments)  # sound offsets let a kernel reach the other indices
        add_garbage(draw, arguments)
        return draw, arguments

    def attempt(seed, retry):
        key = key_of(target, seed, retry)
        draw, arguments = once_for_all_targets(key, lambda: with_garbage(seed, retry))
        with naming(draw):
            tensors, _ = run_once(target, target.operator, arguments)  # it checks the guard bytes
        return any(tensors[t.name].view.numel() for t in draw.spec.written if t.name in tensors)

    for_calls_that_run(seeds, attempt)


@pytest.mark.parametrize("operator", opyard.operators())
def test_calls_with_one_thing_wrong_change_nothing(operator, device, seeds):
    target = default_target(operator, device)
    names = "|".join(parameter.name for parameter in SPECS[operator].parameters)
    for seed in seeds:
        draw = new_draw(target, seed)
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

    def attempt(seed, retry):
        draw = new_draw(target, seed, retry, target.limits)
        with naming(draw):
            sizes = [ask(opyard.workspace_size, draw, size) for size in range(LARGEST_BATCH + 1)]
            if sizes[-1] is not None:
                largest = ask(opyard.max_workspace_size, draw, LARGEST_BATCH)
                assert largest >= max(size for size in sizes if size is not None)
                assert largest in sizes or None in sizes
        return sizes[-1] is not None

    for_calls_that_run(seeds[::4], attempt)
