"""The operators that only pass over memory, against the time that reading as much would take."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..._operators import moe_sum, rms_norm, silu_and_mul
from ..._references.common.maths import swiglu
from ..race import OURS, race, require_close
from ..report import Figures, Report
from ..timing import ceilings

TOKENS, WIDTH, TOP_K, EPS, CALLS = 32768, 4096, 8, 1e-6, 4


def run(report: Report, device: torch.device, tokens: list[int] | None) -> None:
    bandwidth = ceilings(device).bytes_per_us
    report.setting["read_gb_per_s"] = bandwidth / 1e3
    empty = partial(torch.empty, dtype=torch.bfloat16, device=device)
    weight = empty(WIDTH).normal_()

    def measure(
        name: str,
        x: Tensor,
        out: Tensor,
        call: Callable[[Tensor, Tensor], None],
        exact: Callable[[Tensor], Tensor],
    ) -> None:
        figures, _ = race({OURS: [partial(call, x, out)] * CALLS}, device, x.normal_)
        require_close(OURS, out, exact(x.float()), 0.003)
        floor = (x.nbytes + out.nbytes) / bandwidth
        ratio = float(figures[f"{OURS}_us"]) / floor
        row: Figures = {"operator": name, "tokens": len(x), "floor_us": floor}
        report.rows.append({**row, **figures, "over_floor": ratio})

    for count in tokens or [TOKENS]:
        measure(
            "rms_norm",
            empty(count, WIDTH),
            empty(count, WIDTH),
            lambda x, out: rms_norm(x, weight, EPS, out),
            lambda x: torch.rms_norm(x, [WIDTH], weight.float(), EPS),
        )
        measure("silu_and_mul", empty(count, WIDTH), empty(count, WIDTH // 2), silu_and_mul, swiglu)
        measure(
            "moe_sum",
            empty(count, TOP_K, WIDTH),
            empty(count, WIDTH),
            lambda x, out: moe_sum(x, None, None, out),
            lambda x: x.sum(1),
        )
