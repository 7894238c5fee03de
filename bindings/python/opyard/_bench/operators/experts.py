"""The expert layer over a grid of models and batch sizes."""

import math
import statistics
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from ctypes.util import find_library
from functools import partial
from importlib.util import find_spec

import torch
from torch import Tensor
from tqdm import tqdm

from ..._nn.experts import Experts
from ..._operators import topk_softmax
from ..._runtime.errors import DeviceError
from ..peers import humming, marlin, vllm
from ..peers.ggml import Ggml, Library
from ..race import BYTES_PAST_CACHES, OURS, calls_for, race, require_close
from ..report import Figures, Report
from ..timing import Ceilings, ceilings
from ..workload import CPU_GRID, GPU_GRID, OFF_GRID, Batch, Contender, Grid, Layer, Model, draw_all

TOLERANCE = 0.03  # int8 activations stay under it; a wrong weight or route does not
Maker = Callable[[ExitStack, Layer], Contender]


class Opyard:
    weighted = True

    def __init__(self, cleanup: ExitStack, layer: Layer) -> None:
        self.layer = layer
        self._experts = Experts(layer.gate_up, layer.down, layer.bit)

    def bind(self, batch: Batch) -> Callable[[], Tensor]:
        if batch.x.is_cpu:
            return partial(self._experts, batch.x, batch.topk_weights, batch.topk_ids)
        return lambda: self._experts(batch.x, *batch.route(topk_softmax))


def _measure(contenders: Mapping[str, list[Contender]], batches: list[Batch]) -> Figures:
    calls = {
        name: [copies[i % len(copies)].bind(batch) for i, batch in enumerate(batches)]
        for name, copies in contenders.items()
    }
    figures, results = race(calls, batches[0].x.device, partial(draw_all, batches))
    layers = {id(first.layer): first.layer for first, *_ in contenders.values()}
    exact = {key: layer.per_route(batches) for key, layer in layers.items()}
    for name, (first, *_) in contenders.items():
        for batch, found, routes in zip(
            batches, results[name], exact[id(first.layer)], strict=True
        ):
            if first.weighted:
                routes = routes * batch.topk_weights[..., None]
            require_close(name, found, routes.sum(1), TOLERANCE)
    return figures


def _rows(
    model: Model,
    batch_sizes: list[int],
    makers: Mapping[str, Maker],
    device: torch.device,
    limits: Ceilings,
) -> Iterator[Figures]:
    copies = math.ceil(BYTES_PAST_CACHES / (model.experts * model.expert_bytes))
    layer = Layer.random(model, device)
    with ExitStack() as cleanup:
        contenders = {
            name: [make(cleanup, layer) for _ in range(copies)] for name, make in makers.items()
        }
        for tokens in tqdm(batch_sizes, model.name, leave=False, disable=None):
            batches = [Batch(model, tokens, device) for _ in range(calls_for(tokens, device))]
            figures = _measure(contenders, batches)
            touched = statistics.mean(len(b.topk_ids.unique()) for b in batches)
            flops = 2 * tokens * model.top_k * model.expert_weights
            reading = touched * model.expert_bytes / limits.bytes_per_us
            floor = max(reading, flops / limits.flops_per_us)
            yield {
                "model": model.name,
                "tokens": tokens,
                "floor_us": floor,
                **figures,
                "over_floor": float(figures[f"{OURS}_us"]) / floor,
            }


def _peers(report: Report, device: torch.device, ggml_path: str | None) -> dict[str, Maker]:
    if device.type == "cpu":
        path = ggml_path or find_library("ggml-cpu")
        return {"ggml": partial(Ggml, Library(path))} if path else {}
    if not vllm.load(report, device):
        return {}
    peers: dict[str, Maker] = {}
    if find_spec("humming"):
        peers["humming"] = partial(vllm.Pipeline, humming.Gemm)
    try:
        marlin.probe(device)
        peers["marlin"] = partial(vllm.Pipeline, marlin.Gemm)
    except DeviceError as error:
        report.setting["marlin"] = str(error)
    return peers


def _run_grid(
    report: Report,
    device: torch.device,
    grid: Grid,
    tokens: list[int] | None,
    peers: Mapping[str, Maker],
) -> None:
    models, batch_sizes = grid
    limits = ceilings(device)
    report.setting |= {
        "read_gb_per_s": limits.bytes_per_us / 1e3,
        "bfloat16_gflop_per_s": limits.flops_per_us / 1e3,
        "peers": ", ".join(peers) or "none found",
    }
    for model in models:
        report.rows += _rows(model, tokens or batch_sizes, {OURS: Opyard, **peers}, device, limits)
    report.summarize()


def run(report: Report, device: torch.device, tokens: list[int] | None, ggml: str | None) -> None:
    grid = CPU_GRID if device.type == "cpu" else GPU_GRID
    _run_grid(report, device, grid, tokens, _peers(report, device, ggml))


def run_off_grid(report: Report, device: torch.device, tokens: list[int] | None) -> None:
    # The other peers lack some of its formats.
    peers = {name: make for name, make in _peers(report, device, None).items() if name == "humming"}
    _run_grid(report, device, OFF_GRID, tokens, peers)
