"""Runs an operator's drawn calls on a device, and its reference on the CPU."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from .. import _operators
from .._runtime.build import CONTRACTS, FORMATS, KEYWORDS
from .._runtime.errors import UnsupportedError
from .._runtime.frameworks import reference_of
from .calls import Call, draw_calls
from .solver import Spec
from .specs import SPECS

CALLS = 8
CALLS_PER_FORMAT = 1  # in addition
MAX_SKIPPED_CALLS = 30  # a slot may refuse some, and others write only zeros
# This finds a wrong layout, warp width or argument. The test suite checks the last bits.
TOLERANCE = 0.04


@dataclass(frozen=True)
class Target:
    operator: str
    platform: str
    slot: int
    device: torch.device


@dataclass(frozen=True)
class Outcome:
    calls: int = 0
    error: float = 0.0  # the largest, as `error_of` measures it
    failure: str = ""
    why_unchecked: str = ""


def error_of(found: Tensor, expected: Tensor, may_tie: bool) -> float:
    """For floats, the largest `|found - expected| / (|expected| + rms(expected))`.

    For integers, the share that differ if rounding may decide a near tie, and otherwise 0 or 1.
    """
    if not expected.is_floating_point():
        share = (found != expected).double().mean().item()
        return share if may_tie else float(share > 0)
    found, expected = found.double(), expected.double()
    is_same = (found == expected) | (found.isnan() & expected.isnan())
    typical = expected.nan_to_num(0, 0, 0).square().mean().sqrt()
    errors = (found - expected).abs() / (expected.abs() + typical)
    return errors.masked_fill(is_same, 0).nan_to_num(math.inf, math.inf).max().item()


def _copied(arguments: dict[str, Any], device: torch.device | str) -> dict[str, Any]:
    return {
        name: value.to(device, copy=True) if isinstance(value, Tensor) else value
        for name, value in arguments.items()
    }


def _written(spec: Spec, arguments: dict[str, Any]) -> dict[str, Tensor]:
    names = [tensor.name for tensor in spec.tensors if tensor.role != "input"]
    return {name: arguments[name].cpu() for name in names if arguments[name] is not None}


def _run_reference(spec: Spec, call: Call) -> dict[str, Tensor]:
    arguments = _copied(call.arguments, "cpu")
    for name, packing in call.packings.items():
        packed = arguments[name].view(torch.uint8)
        reference_of("pack_weights")(**KEYWORDS["pack_weights"] | packing.arguments, packed=packed)
        if not spec.runs_as:
            arguments[spec.layout_names[name]] = packing.layout
    reference_of(spec.name)(**arguments)
    return _written(spec, arguments)


def _run_on(target: Target, spec: Spec, call: Call) -> dict[str, Tensor]:
    arguments = _copied(call.arguments, target.device)
    place: dict[str, Any] = {"slot": target.slot, "platform": target.platform}
    for name, packing in call.packings.items():
        plain, packed = _copied(packing.arguments, target.device), arguments[name].view(torch.uint8)
        layout = _operators.pack_weights(**plain, packed=packed, **place)
        if not spec.runs_as:
            arguments[spec.layout_names[name]] = layout
    getattr(_operators, spec.name)(**arguments, **place)
    return _written(spec, arguments)


def _compare(target: Target, spec: Spec, call: Call) -> tuple[float, str] | None:
    """The largest error, and the tensor that has it. None if the reference writes only zeros."""
    found = _run_on(target, spec, call)
    expected, before = _run_reference(spec, call), _written(spec, call.arguments)
    if not any(after[after != before[name]].any() for name, after in expected.items()):
        return None
    reads_floats = any(
        isinstance(value, Tensor) and value.is_floating_point() for value in call.arguments.values()
    )
    return max((error_of(found[name], expected[name], reads_floats), name) for name in found)


def _why_unchecked(target: Target, spec: Spec) -> str:
    if spec.has_shape_query:
        return "its output is opaque, so the operators that read it check it"
    for contract in CONTRACTS:
        place = contract["implements"], contract["platform"], contract["slot"]
        departs = any(names.keys() - {"rounds_twice"} for names in contract["deviations"])
        if place == (target.operator, target.platform, target.slot) and departs:
            return "its provider departs from the reference"
    return ""


def _series_of_calls(target: Target, spec: Spec) -> Iterator[tuple[int, Iterator[Call]]]:
    """Each series, after how many of its calls to check. Every weight format gets one."""
    limits = spec.limits.get(target.platform, []) if target.slot == 0 else []
    if any(attribute.type == "layout" for attribute in spec.attributes):
        for format in FORMATS:
            yield CALLS_PER_FORMAT, draw_calls(spec, limits, format)
    yield CALLS, draw_calls(spec, limits, None)


def _in_one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def check(target: Target) -> Outcome:
    """Stops at the first call that fails."""
    spec = SPECS[target.operator]
    if reason := _why_unchecked(target, spec):
        return Outcome(why_unchecked=reason)
    errors: list[float] = []
    refusal = ""
    for wanted, calls in _series_of_calls(target, spec):
        enough = len(errors) + wanted
        for call in islice(calls, wanted + MAX_SKIPPED_CALLS):
            try:
                compared = _compare(target, spec, call)
            except UnsupportedError as error:  # the call is past a limit of this slot
                refusal = _in_one_line(error)
                continue
            except Exception as error:  # the device's, torch's, or that of a user's kernel
                cause = f"{type(error).__name__}: {_in_one_line(error)}"
                return Outcome(len(errors) + 1, math.nan, f"{cause}, with {call}")
            if compared is None:
                continue
            errors.append(compared[0])
            if errors[-1] > TOLERANCE:
                return Outcome(len(errors), errors[-1], f"{compared[1]} is wrong, with {call}")
            if len(errors) == enough:
                break
    if not errors:
        refused = f"the slot refused every call, the last with: {refusal}"
        return Outcome(why_unchecked=refused if refusal else "no call that was drawn has a result")
    return Outcome(len(errors), max(errors))
