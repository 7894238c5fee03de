"""Timers, and measurements of the device's peak bandwidth and arithmetic rate."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import torch

Step = Callable[[], object]
Timer = Callable[[], float]
Name = TypeVar("Name")


def timer(steps: Sequence[Step], device: torch.device) -> Timer:
    """Returns a function that runs the steps and gives their mean time in microseconds.

    On an accelerator, the steps are captured once and replayed as one graph.
    """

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
    steps[0]()  # a peer may compile on first use, which is not allowed during a capture
    graph = runtime.CUDAGraph()
    with runtime.graph(graph):
        run_all()

    def device_clock() -> float:
        start, end = (runtime.Event(enable_timing=True) for _ in range(2))
        graph.replay()  # untimed: it keeps the device busy while the host launches the next replay
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / len(steps)

    return device_clock


def interleaved_medians(
    timers: Mapping[Name, Timer], rounds: int, before_round: Step = lambda: None
) -> dict[Name, float]:
    """Returns each timer's median over `rounds` rounds, after one round of warm-up.

    The timers take turns, so that other load on the machine slows them all equally.
    """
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
    """Measures the best read bandwidth and bfloat16 FLOP rate that torch's kernels reach."""
    side, floats = (2048, 1 << 27) if device.type == "cpu" else (8192, 1 << 30)
    source = torch.randn(floats, device=device)
    a = torch.randn(side, side, device=device).bfloat16()
    read, multiply = timer([source.sum], device), timer([lambda: a @ a.T], device)
    return Ceilings(
        source.nbytes / min(read() for _ in range(9)),
        2 * side**3 / min(multiply() for _ in range(9)),
    )
