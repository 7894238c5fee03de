"""Times the sampling of tokens from a large vocabulary."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._references.sample.reference import sample as reference
from ..._runtime.errors import DeviceError
from ...functional import sample
from ..race import MAX_CALLS_IN_A_GRAPH, OURS, race
from ..report import Figures, Report

VOCABULARY, ROWS = 152_000, [1, 32]
DEVIATION = 3  # the logits' standard deviation, about that of a real model
TEMPERATURE, TOP_K, TOP_P = 0.8, 50, 0.9
FILTERS = {
    "top_k and top_p": (TEMPERATURE, TOP_K, TOP_P),
    "top_p": (TEMPERATURE, 0, TOP_P),
    "none": (TEMPERATURE, 0, 1.0),
    "greedy": (0.0, 0, 1.0),
}


def _measure(name: str, rows: int, device: torch.device) -> Figures:
    temperature, top_k, top_p = (
        torch.full([rows], value, device=device) for value in FILTERS[name]
    )
    seeds, positions = torch.randint(2**31, (2, rows), device=device)
    filters: dict[str, Any] = {"top_k": top_k.int(), "top_p": top_p}
    logits = torch.empty(MAX_CALLS_IN_A_GRAPH, rows, VOCABULARY, device=device)

    def draw_logits() -> Tensor:
        # A real model's logits are rounded to 16 bits, which creates ties, and ties slow sampling
        # down.
        return logits.copy_(logits.normal_(0, DEVIATION).bfloat16())

    calls = [partial(sample, each, temperature, seeds, positions, **filters) for each in logits]
    draw_logits()
    figures, results = race({OURS: calls}, device, draw_logits)
    expected = torch.empty_like(seeds)
    reference(logits[-1], temperature, seeds, positions, expected, **filters, min_p=None)
    if not torch.equal(results[OURS][-1], expected):
        raise DeviceError(f"bench: {OURS}'s tokens are not those of the reference")
    return {"filters": name, "rows": rows, **figures}


def run(report: Report, device: torch.device, tokens: list[int] | None) -> None:
    report.setting["vocabulary"] = VOCABULARY
    report.rows += [_measure(name, rows, device) for name in FILTERS for rows in tokens or ROWS]
