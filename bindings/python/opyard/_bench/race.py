"""Times several implementations side by side, and checks the results of the timed calls."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._runtime.errors import DeviceError
from .report import Figures
from .timing import Step, interleaved_medians, timer

OURS, ROUNDS = "opyard", 11
# Benchmarks cycle through about this many bytes of weights, so that no cache can hold them.
BYTES_PAST_CACHES = 1 << 28
CPU_TOKENS_PER_ROUND, GPU_TOKENS_PER_ROUND, MAX_CALLS_IN_A_GRAPH = 64, 16384, 16


def race(
    calls: Mapping[str, Sequence[Step]], device: torch.device, draw: Step
) -> tuple[Figures, dict[str, list[Any]]]:
    """Times each contender's calls. `draw` makes new random inputs before each round.

    Returns the median times with their ratios to Opyard's, and each call's result in the last
    round.
    """
    results: dict[str, list[Any]] = {name: [None] * len(steps) for name, steps in calls.items()}

    def keep(name: str, number: int) -> None:
        results[name][number] = calls[name][number]()

    timers = {
        name: timer([partial(keep, name, i) for i in range(len(steps))], device)
        for name, steps in calls.items()
    }
    times = interleaved_medians(timers, ROUNDS, draw)
    ratios = {f"vs_{name}": time / times[OURS] for name, time in times.items() if name != OURS}
    return {**{f"{name}_us": time for name, time in times.items()}, **ratios}, results


def calls_for(tokens: int, device: torch.device) -> int:
    """Returns the number of calls in a round. Each call has its own inputs."""
    if device.type == "cpu":
        return max(2, CPU_TOKENS_PER_ROUND // tokens)
    return max(2, min(MAX_CALLS_IN_A_GRAPH, GPU_TOKENS_PER_ROUND // tokens))


def require_close(name: str, found: Tensor, exact: Tensor, tolerance: float) -> None:
    error = float((found.float() - exact).norm() / exact.norm())
    if not error <= tolerance:
        raise DeviceError(f"bench: {name}'s result is off by {error:.1%}")
