"""Runs one call with every safeguard, and compares it with the float64 reference."""

import ctypes
import math
import re
from contextlib import contextmanager
from importlib import import_module

import pytest
import torch

import opyard

from .guarded import Guarded, fenced, same_bytes
from .packing import layout_names, packed_for, packed_for_reference
from .targets import OLD_DRIVER, SPECS

FLOATS = [torch.float32, torch.float16, torch.bfloat16]
HALVES = FLOATS[1:]
INDICES = [torch.int32, torch.uint32, torch.int64]
STEADY_ELEMENTS = 300  # in so many, the norm of the rounding errors hardly varies
KERNEL_THREADS = 3  # which seldom divide the work evenly


class Refused(pytest.skip.Exception):
    """The call lies past a limit that the slot declares."""


def cases_of(operator):
    """The operator's test module, whose `example()` gives the arguments of a sound call."""
    return import_module(f"tests.ops.test_{operator}")


def short(value):
    return str(value).removeprefix("torch.")


def strided(tensor, gap=3):
    """The same values with gaps between rows, at an address that is no multiple of 16."""
    wide = tensor.new_zeros(*tensor.shape[:-1], tensor.shape[-1] + gap)
    return wide[..., 1 : 1 + tensor.shape[-1]].copy_(tensor)


def transposed(tensor):
    """The same values, with the last two axes exchanged in memory."""
    return tensor.mT.contiguous().mT


def check_in_place(target, operator, arguments, name, slack=0.0):
    """With the input of that name as its `out`, a call gives the same bits as with another."""
    expected = check(target, operator, arguments, slack)["out"]
    _, values = guard(operator, arguments, target.device)
    getattr(opyard, operator)(**values | {"out": values[name]}, slot=target.slot)
    assert torch.equal(values[name].cpu(), expected)


def guard(operator, arguments, device):
    """Returns the guarded tensors, and the call's arguments, both by name.

    Names that the operator does not know are dropped, and missing ones keep their defaults.
    """
    spec = SPECS[operator]
    tensors = {
        t.name: Guarded(arguments[t.name], device, is_read=not t.is_output, is_written=t.is_written)
        for t in spec.tensors
        if arguments.get(t.name) is not None
    }
    given = spec.positional + [p for p in spec.keywords if p.name in arguments]
    values = {p.name: arguments.get(p.name) for p in given}
    return tensors, values | {name: tensor.view for name, tensor in tensors.items()}


def _on_a_busy_side_stream(call, reset, device):
    runtime = torch.get_device_module(device)
    runtime.synchronize()
    with runtime.stream(runtime.Stream()):
        runtime._sleep(1_000_000)  # a kernel on any other stream would run before the reset
        reset()
        call()
    runtime.synchronize()


def _as_a_graph(call, reset, device):
    runtime = torch.get_device_module(device)
    graph = runtime.CUDAGraph()
    with runtime.stream(runtime.Stream()):
        graph.capture_begin()
        call()
        graph.capture_end()
    reset()
    graph.replay()


def _again(call, reset, device):
    reset()
    call()


@contextmanager
def _threads_for(target):
    """Our CPU kernels get several threads, however few torch has for the rest of the test."""
    before = torch.get_num_threads()
    if (target.platform, target.slot) == ("cpu", 0):
        torch.set_num_threads(max(before, KERNEL_THREADS))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def run_once(target, operator, arguments):
    """Returns the guarded tensors, the workspace among them, and the call."""
    tensors, values = guard(operator, packed_for(target, operator, arguments), target.device)
    try:
        with _threads_for(target):
            size = opyard.workspace_size(operator, **values, slot=target.slot)
    except opyard.UnsupportedError as error:
        if not target.may_refuse:
            raise
        with pytest.raises(opyard.UnsupportedError, match=re.escape(str(error))):
            getattr(opyard, operator)(**values, slot=target.slot)
        assert all(tensor.is_unchanged() for tensor in tensors.values())
        raise Refused(f"the slot refuses it: {str(error).split(', got')[0]}") from None
    misaligned = torch.empty(size + 1, dtype=torch.uint8)[1:]
    workspace = Guarded(misaligned, target.device, is_read=False, is_written=True)
    tensors["workspace"] = workspace

    def call():
        with _threads_for(target), fenced(tensors.values() if target.slot == 0 else []):
            getattr(opyard, operator)(**values, slot=target.slot, workspace=workspace.view)

    try:
        call()
    except opyard.UnsupportedError as error:
        if not target.is_users:  # only a user's kernel can refuse a call as it runs
            raise
        assert all(tensor.is_unchanged() for tensor in tensors.values())
        raise Refused(f"the slot refuses it: {error}") from None
    except opyard.DeviceError as error:
        if not (target.is_linked and OLD_DRIVER in str(error)):
            raise
        assert torch.ones(2, device=target.device).sum() == 2, "the error must not linger"
        pytest.skip("the driver is too old for this provider's PTX")
    for name, tensor in tensors.items():
        assert tensor.rest_is_intact(), f"wrote to {name}, or past it"
    return tensors, call


def run(target, operator, arguments):
    """Calls the operator, then again in other ways that must give the same bits."""
    tensors, call = run_once(target, operator, arguments)
    workspace = tensors.pop("workspace")

    written = {name: tensor for name, tensor in tensors.items() if tensor.is_written}
    first = {name: tensor.memory.clone() for name, tensor in written.items()}
    # On a GPU the inputs arrive late too, so a kernel on the wrong stream reads zeros.
    cleared = tensors if target.device.type == "cuda" else written

    def reset():
        for tensor in cleared.values():
            tensor.memory.copy_(tensor.before)

    repeats = [_on_a_busy_side_stream] if target.device.type == "cuda" else [_again]
    if target.device.type == "cuda" and target.is_capturable:
        repeats.append(_as_a_graph)
    for repeat in repeats:
        for tensor in (*cleared.values(), workspace):
            tensor.memory.zero_()
        repeat(call, reset, target.device)
        for name, tensor in written.items():
            same = same_bytes(tensor.memory, first[name])
            assert same or "unrepeatable" in target.deviations, f"{name} differs {repeat.__name__}"
    return {name: tensor.view.cpu() for name, tensor in written.items()}


_shared = {}


def once_for_all_targets(key, compute):
    """Keeps what `compute` gives while one case runs on its platforms, slots and levels."""
    if key not in _shared:
        _shared[key] = compute()
    return _shared[key]


def forget_the_case():
    _shared.clear()


def _fingerprint(value, is_read=True):
    """All of an argument that a reference's result can depend on."""
    if isinstance(value, tuple):
        return tuple(map(_fingerprint, value))
    if not torch.is_tensor(value):
        return repr(value)
    if not is_read:
        return value.dtype, value.shape
    dense = value.contiguous()
    return value.dtype, value.shape, ctypes.string_at(dense.data_ptr(), dense.nbytes)


def reference(operator, arguments, opaque=()):
    """What reference.py writes, with every float tensor that is not `opaque` in float64."""
    spec = SPECS[operator]
    fingerprints = [
        _fingerprint(arguments.get(p.name), is_read=p not in spec.outputs) for p in spec.parameters
    ]
    key = operator, tuple(opaque), *fingerprints
    results = once_for_all_targets(key, lambda: compute_reference(operator, arguments, opaque))
    return {name: None if result is None else result.clone() for name, result in results.items()}


def compute_reference(operator, arguments, opaque=()):
    kept = getattr(cases_of(operator), "KEEPS_DTYPE", [])
    spec, opaque = SPECS[operator], {*opaque, *kept, *layout_names(operator)}
    arguments = packed_for_reference(operator, arguments)

    def widened(parameter):
        value = arguments.get(parameter.name, parameter.default)
        if not torch.is_tensor(value):
            return value
        wide = value.is_floating_point() and parameter.name not in opaque
        return value.to(torch.float64 if wide else value.dtype, copy=True)

    values = {parameter.name: widened(parameter) for parameter in spec.parameters}
    getattr(import_module(f"ops.{operator}.reference"), operator)(**values)
    return {tensor.name: values[tensor.name] for tensor in spec.written}


def smallest_error(dtype, ulps):
    """What rounding may cost a value near 0."""
    limits = torch.finfo(dtype)
    return max(limits.tiny * limits.eps, 1e-35) * (1 + 16 * ulps)


def assert_rounded(found, exact, slack=0.0, ulps=0):
    """Each element is the exact one rounded once, give or take float32's own error.

    Where terms cancel, that error follows their size: `slack` allows it, as a share of the root
    mean square of the exact result. A linked slot's contract may allow `ulps` more.
    """
    if not found.is_floating_point():
        assert torch.equal(found.long(), exact.long()), f"got {found}, expected {exact}"
        return
    limits = torch.finfo(found.dtype)
    spread = exact.nan_to_num(0, 0, 0).square().mean().sqrt().nan_to_num().item()
    slack += ulps * limits.eps if slack else 0
    atol = slack * spread + smallest_error(found.dtype, ulps)
    rtol = limits.eps * (0.5 + ulps) + 1e-5
    tolerance = {"rtol": rtol, "atol": atol, "equal_nan": True}
    rounded = exact.to(found.dtype).double()
    exact = exact.where(rounded.isfinite(), rounded)
    if found.shape == exact.shape and torch.allclose(found.double(), exact, **tolerance):
        return
    # This says where they differ, but is slow.
    torch.testing.assert_close(found.double(), exact, **tolerance)


def check(target, operator, arguments, slack=0.0):
    found, exact = run(target, operator, arguments), reference(operator, arguments)
    for name in found:
        assert_rounded(found[name], exact[name], slack, target.tolerance)
    return found


def error_over_rounding(found, exact):
    return float((found.double() - exact).norm() / (exact.to(found.dtype).double() - exact).norm())


def assert_error_within(roundings, found, exact):
    """The error's norm is at most that of so many roundings, however few the elements.

    This sees a small error in every element, for which `assert_rounded`'s slack leaves room.
    """
    limits = torch.finfo(found.dtype)
    # A few elements may round without error by chance, so take no less than the usual error.
    steps = exact.abs().clamp(min=limits.tiny).log2().floor().exp2() * limits.eps
    rounding = max((exact.to(found.dtype).double() - exact).norm(), steps.norm() / math.sqrt(12))
    # The norm of n random errors varies by a share that goes as 1 / sqrt(n).
    scatter = math.sqrt(max(1, STEADY_ELEMENTS / max(1, found.numel())))
    error = (found.double() - exact).norm()
    assert error <= roundings * scatter * rounding, f"the error is {error / rounding:.2f} roundings"
