"""Clocks, and the hardware's ceilings."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import torch

Step = Callable[[], object]
Timer = Callable[[], float]
Name = TypeVar("Name")


def timer(steps: Sequence[Step], device: torch.device) -> Timer:
    """Gives the mean microseconds of a step. An accelerator replays them as one graph."""

    def run_all() -> None:
        for step in steps:
            step()

    def host_clock() -> float:
        start = time.perf_counter()
        run_all()
        return (time.perf_counter() - start) * 1e6 / len(steps)

    if device.type == "cpu":
        return host_clock

    runtime = torch.get_device_module(device)
    steps[0]()  # a peer may compile on first use, which a capture forbids
    graph = runtime.CUDAGraph()
    with runtime.graph(graph):
        run_all()

    def device_clock() -> float:
        start, end = (runtime.Event(enable_timing=True) for _ in range(2))
        graph.replay()  # the device is busy with this one while the host launches the next
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / len(steps)

    return device_clock


def interleaved_medians(
    timers: Mapping[Name, Timer], rounds: int, before_round: Step = lambda: None
) -> dict[Name, float]:
    """Contenders take turns, so a busy moment slows them alike. A first round only warms up."""
    times: dict[Name, list[float]] = {name: [] for name in timers}
    for _ in range(rounds + 1):
        before_round()
        for name, clock in timers.items():
            times[name].append(clock())
    return {name: statistics.median(found[1:]) for name, found in times.items()}


class Ceilings(NamedTuple):
    bytes_per_us: float
    flops_per_us: float


def ceilings(device: torch.device) -> Ceilings:
    """The rates of reading and of bfloat16 arithmetic: the best that torch's own kernels reach."""
    side, floats = (2048, 1 << 27) if device.type == "cpu" else (8192, 1 << 30)
    source = torch.randn(floats, device=device)
    a = torch.randn(side, side, device=device).bfloat16()
    read, multiply = timer([source.sum], device), timer([lambda: a @ a.T], device)
    return Ceilings(
        source.nbytes / min(read() for _ in range(9)),
        2 * side**3 / min(multiply() for _ in range(9)),
    )
