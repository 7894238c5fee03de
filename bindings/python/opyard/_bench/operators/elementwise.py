"""Times the memory-bound operators against the time it takes just to read as many bytes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ... import _operators as ops
from ..._references.common.maths import swiglu
from ..race import OURS, race, require_close
from ..report import Figures, Report
from ..timing import ceilings

TOKENS, WIDTH, TOP_K, EPS, CALLS = 32768, 4096, 8, 1e-6, 4
FILL_VALUE = 1.5


class Case(NamedTuple):
    """One operator to time. The shapes are per token. `call` takes the inputs, then the output."""

    call: Callable[..., None]
    exact: Callable[..., Tensor]
    inputs: tuple[tuple[int, ...], ...] = ((WIDTH,),)
    out_width: int = WIDTH
    out_dtype: torch.dtype = torch.bfloat16


def _cases(device: torch.device) -> dict[str, Case]:
    weight, bias = torch.randn(2, WIDTH, device=device).bfloat16()
    two_inputs = (WIDTH,), (WIDTH,)
    return {
        "rms_norm": Case(
            lambda x, out: ops.rms_norm(x, weight, EPS, out),
            lambda x: torch.rms_norm(x, [WIDTH], weight.float(), EPS),
        ),
        "silu_and_mul": Case(ops.silu_and_mul, swiglu, out_width=WIDTH // 2),
        "moe_sum": Case(
            lambda x, out: ops.moe_sum(x, None, None, out), lambda x: x.sum(1), ((TOP_K, WIDTH),)
        ),
        "add": Case(ops.add, torch.add, two_inputs),
        "add, of a bias": Case(
            lambda x, out: ops.add(x, bias.expand_as(x), out), lambda x: x + bias
        ),
        "mul": Case(ops.mul, torch.mul, two_inputs),
        "relu": Case(ops.relu, torch.relu),
        "sigmoid": Case(ops.sigmoid, torch.sigmoid),
        "silu": Case(ops.silu, functional.silu),
        "gelu": Case(ops.gelu, functional.gelu),
        "gelu, with tanh": Case(
            partial(ops.gelu, approximate="tanh"), partial(functional.gelu, approximate="tanh")
        ),
        "copy": Case(ops.copy, lambda x: x),
        "copy, to float32": Case(ops.copy, lambda x: x, out_dtype=torch.float32),
        "fill": Case(
            partial(ops.fill, value=FILL_VALUE),
            partial(torch.tensor, FILL_VALUE, device=device),
            inputs=(),
        ),
        "softmax": Case(ops.softmax, lambda x: x.softmax(-1)),
        "layer_norm": Case(
            partial(ops.layer_norm, weight=weight, bias=bias, eps=EPS),
            lambda x: torch.layer_norm(x, [WIDTH], weight.float(), bias.float(), EPS),
        ),
    }


def _measure(case: Case, tokens: int, device: torch.device, bytes_per_us: float) -> Figures:
    empty = partial(torch.empty, dtype=torch.bfloat16, device=device)
    inputs = [empty(tokens, *shape).normal_() for shape in case.inputs]
    out = empty(tokens, case.out_width, dtype=case.out_dtype)

    def change_the_inputs() -> None:
        for x in inputs:
            x.neg_()  # on a CPU, new random numbers would take far longer than the calls

    figures, _ = race({OURS: [partial(case.call, *inputs, out)] * CALLS}, device, change_the_inputs)
    exact = case.exact(*(x.float() for x in inputs))
    require_close(OURS, out, exact.expand_as(out), 0.003)
    floor = sum(tensor.nbytes for tensor in (*inputs, out)) / bytes_per_us
    return {"floor_us": floor, **figures, "over_floor": float(figures[f"{OURS}_us"]) / floor}


def run(report: Report, device: torch.device, tokens: list[int] | None) -> None:
    bandwidth = ceilings(device).bytes_per_us
    report.setting["read_gb_per_s"] = bandwidth / 1e3
    for count in tokens or [TOKENS]:
        for name, case in _cases(device).items():
            figures = _measure(case, count, device, bandwidth)
            report.rows.append({"operator": name, "tokens": count, **figures})
