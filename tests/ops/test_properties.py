"""What holds for any call of any operator. `--examples` says how many are drawn."""

import pytest
import torch
from hypothesis import Phase, reject
from torch import inf, nan

import opyard
from generate.operators import DTYPES

from ..drawn_calls import SIZES, arguments_for, rules_of, valid_sizes
from ..harness import SPECS, guard, reference, run, run_once
from ..targets import platform_of
from ..weights import random_order, random_weights
from .test_moe_align_block_size import alignment
from .test_pack_experts import packing

EXTREMES = torch.tensor([0.0, -0.0, 1e-30, 6e-8, 6e4, -6e4, 1e9, -1e9, inf, -inf, nan])
GARBAGE = torch.tensor([-1, -2, -(2**31), 2**31 - 1, 2**30, 2**24, 65536, 4225, 2**32, -(2**63)])
ROUND_INSIDE = {"fused_add_rms_norm", "fused_experts", "wna16_gemm"}


@pytest.fixture
def for_any_call(for_all):
    def check(operator, claim):
        for_all(valid_sizes(operator), lambda drawn: claim(*drawn), phases=[Phase.generate])

    return check


def _with_meaning(operator, arguments, sizes):
    """What op.yaml says only in prose. A dict stands for what `pack_experts` makes of it."""
    for name in arguments:
        if name.endswith("order") and arguments[name] is not None:
            arguments[name] = random_order(*arguments[name].shape)

    def packed(name, rows, columns, prefix=""):
        like, bit, group_size = arguments[name], sizes["bit"], sizes[f"{prefix}group_size"]
        weights = random_weights(len(like), rows, columns, group_size, bit, like.dtype)
        gated = sizes.get("gated", name == "gate_up")
        arguments[name] = packing(weights, bit, gated, arguments[f"{prefix}order"])

    if operator == "fused_experts":
        packed("gate_up", 2 * sizes["I"], sizes["H"], "gate_up_")
        packed("down", sizes["H"], sizes["I"], "down_")
    elif operator in ("wna16_gemm", "unpack_experts"):
        packed("packed", sizes["N"], sizes["K"])
    elif "sorted_token_ids" in (tensor.name for tensor in SPECS[operator].inputs):
        ids = torch.randint(-1, sizes["E"], (sizes["M"], sizes["top_k"]))
        plan = alignment(ids, max(1, sizes["E"]), sizes["block_size_m"])
        arguments |= reference("moe_align_block_size", plan)


def _sprinkle(tensor, values, rng):
    chosen = torch.rand(tensor.shape) < rng.choice([0.01, 0.1, 1])
    some = values[torch.randperm(len(values))[: rng.randrange(1, 4)]]
    noise = some[torch.randint(len(some), tensor.shape)]
    tensor.copy_(noise.where(chosen, tensor.to(values.dtype)))


def _unexplained(target, found, arguments, opaque):
    """The first output that is not the exact result, rounded, for inputs within rounding."""
    operator = target.operator
    first, exact = SPECS[operator].inputs[0].name, reference(operator, arguments, opaque)
    coarse = (operator in ROUND_INSIDE or target.tolerance) and arguments[first].is_floating_point()
    noise = max(2**-20, torch.finfo(arguments[first].dtype).eps if coarse else 0)

    def nearby():
        shaken = {
            name: value.double() * (1 + noise * torch.randn(value.shape, dtype=torch.float64))
            for name, value in arguments.items()
            if name not in opaque and torch.is_tensor(value) and value.is_floating_point()
        }
        return reference(operator, arguments | shaken, opaque)

    def results():
        yield exact
        yield reference(operator, arguments, opaque=arguments)  # it overflows where a kernel may
        yield from (nearby() for _ in range(40))

    left = {name: torch.ones(output.shape, dtype=torch.bool) for name, output in found.items()}
    for other in results():
        for name, output in found.items():
            mine, theirs = output.double(), other[name].double()
            close = mine == theirs
            if output.is_floating_point():
                limits = torch.finfo(output.dtype)
                allowed = theirs.abs() * (limits.eps * (0.5 + target.tolerance) + 1e-5)
                allowed += max(limits.tiny * limits.eps, 1e-30) * (1 + 16 * target.tolerance)
                allowed += 2 * (theirs - exact[name]).abs()
                close |= (mine - theirs).abs() <= allowed.nan_to_num(0, 0)
                close |= ~mine.isfinite() & ~theirs.to(output.dtype).isfinite()
            left[name] &= ~close
        if not any(places.any() for places in left.values()):
            return None
    name = next(name for name in left if left[name].any())
    return name, found[name][left[name]], exact[name][left[name]]


def test_valid_calls_match_the_reference(target, for_any_call):
    operator = target.operator
    if SPECS[operator].has_shape_query:
        pytest.skip("its output is opaque, so the operators that read it check it")
    target.skip_if_it(*set(target.deviations) - {"rounds_twice"})

    def claim(sizes, rng):
        arguments = arguments_for(operator, sizes, rng)
        _with_meaning(operator, arguments, sizes)
        inputs = [arguments[tensor.name] for tensor in SPECS[operator].inputs]
        reals = [t for t in inputs if torch.is_tensor(t) and t.is_floating_point()]
        if reals and not target.may_refuse and rng.random() < 0.3:
            _sprinkle(rng.choice(reals), EXTREMES, rng)
        opaque = {name: value for name, value in arguments.items() if isinstance(value, dict)}
        ours = {n: run(target, "pack_experts", v)["packed"] for n, v in opaque.items()}
        theirs = {n: reference("pack_experts", v, opaque=v)["packed"] for n, v in opaque.items()}
        try:
            found = run(target, operator, arguments | ours)
        except pytest.skip.Exception:  # a declared limit, which `run` saw refused
            return
        assert not _unexplained(target, found, arguments | theirs, opaque)

    for_any_call(operator, claim)


def test_garbage_stays_in_bounds(target, for_any_call):
    if target.slot:
        pytest.skip("only native kernels promise it")
    target.skip_if_it("trusts_indices")
    inputs = SPECS[target.operator].inputs
    if not (indices := [t.name for t in inputs if t.dtype in ("int32", "indices")]):
        pytest.skip("it takes no indices")

    def claim(sizes, rng):
        arguments = arguments_for(target.operator, sizes, rng)
        for name in indices:
            if arguments[name] is not None and rng.random() < 0.5:
                _sprinkle(arguments[name], GARBAGE, rng)
        try:
            run_once(target, target.operator, arguments)  # which checks the guard bytes
        except pytest.skip.Exception:
            return

    for_any_call(target.operator, claim)


def _break_a_rule(operator, sizes, rng):
    rules = rules_of(operator)
    for _ in range(50):
        name = rng.choice(rules.free)
        choices = {bool: [False, True], float: [-1.0, nan, inf]}.get(type(sizes[name]))
        changed = rules.apply(sizes | {name: rng.choice(choices or [-1, 0, *SIZES[:60]])})
        broken = (rules.conditions[number] for number in changed["broken"])
        if {stated for _, stated in broken} == {True}:
            return arguments_for(operator, changed, rng)
    return reject()


def _spoil_a_tensor(operator, tensors, values, rng):
    spec, rules = SPECS[operator], rules_of(operator)
    tensor = rng.choice([t for t in spec.tensors if t.name in tensors])
    good, shape = tensors[tensor.name].view, list(tensors[tensor.name].view.shape)
    dtypes = {torch.float64, torch.int16, *map(torch.__dict__.get, DTYPES["floats"] + ["int32"])}
    dtypes -= set(map(torch.__dict__.get, DTYPES.get(tensor.dtype, []))) | {good.dtype}
    faults = [
        lambda: [1.0],
        lambda: good.new_empty(shape, dtype=rng.choice(sorted(dtypes, key=str))),
        lambda: good.new_empty(rng.choice([[], [1] * 7])),
    ]
    if not tensor.optional:
        faults.append(lambda: None)
    if not tensor.shape.startswith(("...", "*")):
        faults.append(lambda: good[None])
    if (tensor.name, -1) not in rules.binds:
        faults.append(lambda: good.new_empty(*shape[:-1], shape[-1] + 1))
    if good.numel() and shape[-1] > 1:
        faults.append(lambda: good.new_empty(*shape, 2)[..., 0])
    if good.numel() and tensor.alignment:
        faults.append(lambda: good.new_empty(good.numel() + 1)[1:].view(shape))
    if good.numel() > shape[-1] and tensor.is_output:
        faults.append(lambda: good.new_empty(shape[-1]).expand(shape))
    values[spec.parameters.index(tensor)] = rng.choice(faults)()


@pytest.mark.parametrize("operator", opyard.operators())
def test_calls_with_one_thing_wrong_change_nothing(operator, device, for_any_call):
    spec = SPECS[operator]
    names = "|".join(p.name for p in spec.parameters)
    if not opyard.slots(operator, platform_of(device)):
        pytest.skip(f"{operator} has no slot on {device} in this build")

    def claim(sizes, rng):
        if breaks_a_rule := rng.random() < 0.3:
            arguments = _break_a_rule(operator, sizes, rng)
        else:
            arguments = arguments_for(operator, sizes, rng)
        tensors, values = guard(operator, arguments, device)
        if not breaks_a_rule:
            _spoil_a_tensor(operator, tensors, values, rng)
        with pytest.raises(opyard.ArgumentError, match=f"^{operator}: ({names}): "):
            getattr(opyard, operator)(*values)
        assert all(torch.equal(tensor.memory, tensor.before) for tensor in tensors.values())

    for_any_call(operator, claim)
