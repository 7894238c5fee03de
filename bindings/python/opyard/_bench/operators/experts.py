"""Times the expert layer over a grid of models and batch sizes."""

import math
import statistics
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from ctypes.util import find_library
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from ..._nn.activations import check_activations
from ..._operators import topk_softmax
from ..._runtime.errors import DeviceError, speaking_as
from ..peers import humming, marlin, triton_moe, vllm
from ..peers.ggml import Ggml, Library
from ..race import BYTES_PAST_CACHES, OURS, calls_for, race, require_close
from ..report import Figures, Report
from ..timing import Ceilings, ceilings
from ..workload import (
    CPU_GRID,
    GPT_OSS,
    GPU_GRID,
    OFF_GRID,
    AnyLayer,
    Batch,
    Contender,
    Grid,
    Model,
    draw_all,
    random_layer,
)

TOLERANCE = 0.03  # int8 activations stay under it; a wrong weight or route does not
FP8_TOLERANCE = 0.08  # rounding the activations twice gives an error of about 0.05
# Builds a contender from a layer. The layer's type is `Any`, since each supports different formats.
Maker = Callable[[ExitStack, Any], Contender]


class Opyard:
    weighted = True

    def __init__(self, activations: str | None, cleanup: ExitStack, layer: AnyLayer) -> None:
        self.layer = layer
        self._experts = layer.module(activations)

    def bind(self, batch: Batch) -> Callable[[], Tensor]:
        if batch.x.is_cpu:
            return partial(self._experts, batch.x, batch.topk_weights, batch.topk_ids)
        return lambda: self._experts(batch.x, *batch.route(topk_softmax))


def _measure(contenders: Mapping[str, list[Contender]], batches: list[Batch]) -> Figures:
    for copies in contenders.values():
        for contender in copies:
            if isinstance(contender, triton_moe.TritonExperts):
                contender.tune(batches)
    calls = {
        name: [copies[i % len(copies)].bind(batch) for i, batch in enumerate(batches)]
        for name, copies in contenders.items()
    }
    figures, results = race(calls, batches[0].x.device, partial(draw_all, batches))
    layers = {id(first.layer): first.layer for first, *_ in contenders.values()}
    exact = {key: layer.per_route(batches) for key, layer in layers.items()}
    tolerance = FP8_TOLERANCE if batches[0].model.activations == "fp8" else TOLERANCE
    for name, (first, *_) in contenders.items():
        for batch, found, routes in zip(
            batches, results[name], exact[id(first.layer)], strict=True
        ):
            if first.weighted:
                routes = routes * batch.topk_weights[..., None]
            require_close(name, found, routes.sum(1), tolerance)
    return figures


def _rows(
    model: Model,
    batch_sizes: list[int],
    makers: Mapping[str, Maker],
    device: torch.device,
    limits: Ceilings,
) -> Iterator[Figures]:
    copies = math.ceil(BYTES_PAST_CACHES / (model.experts * model.expert_bytes))
    layer = random_layer(model, device)
    with ExitStack() as cleanup:
        contenders = {
            name: [make(cleanup, layer) for _ in range(copies)] for name, make in makers.items()
        }
        for tokens in tqdm(batch_sizes, model.name, leave=False, disable=None):
            batches = [Batch(model, tokens, device) for _ in range(calls_for(tokens, device))]
            figures = _measure(contenders, batches)
            experts_used = statistics.mean(len(b.topk_ids.unique()) for b in batches)
            flops = 2 * tokens * model.top_k * model.expert_weights
            read_us = experts_used * model.expert_bytes / limits.bytes_per_us
            # FP8 tensor cores have twice the rate.
            flops_per_us = limits.flops_per_us * (2 if model.activations == "fp8" else 1)
            floor = max(read_us, flops / flops_per_us)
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
        peers["humming"] = partial(vllm.Pipeline, humming.gemms)
    try:
        marlin.probe(device)
        peers["marlin"] = partial(vllm.Pipeline, marlin.gemms)
    except DeviceError as error:
        report.setting["marlin"] = str(error)
    return peers


def _float_peers(report: Report, device: torch.device, activations: str | None) -> dict[str, Maker]:
    if device.type == "cpu" or not vllm.load(report, device):
        return {}
    if activations == "fp8":
        return {"triton": triton_moe.TritonExperts} if triton_moe.is_installed() else {}
    return {"humming": partial(vllm.Pipeline, humming.gemms)} if find_spec("humming") else {}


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
        makers: dict[str, Maker] = {OURS: partial(Opyard, model.activations), **peers}
        report.rows += _rows(model, tokens or batch_sizes, makers, device, limits)
    report.summarize()


def run(
    report: Report,
    device: torch.device,
    tokens: list[int] | None,
    ggml: str | None,
    format: str,
    activations: str | None,
) -> None:
    with speaking_as("bench"):
        check_activations(activations, format)
    report.setting |= {"format": format, "activations": activations or "bfloat16"}
    models, batch_sizes = CPU_GRID if device.type == "cpu" else GPU_GRID
    float_format = None if format == "int4" else format
    if float_format and not activations and device.type != "cpu":
        # gpt-oss runs only with 16-bit activations: FP8 ones need a width that is a multiple of
        # 128.
        models = [*models, GPT_OSS]
    models = [m._replace(float_format=float_format, activations=activations) for m in models]
    if float_format:
        peers = _float_peers(report, device, activations)
    else:
        peers = _peers(report, device, ggml)
    _run_grid(report, device, (models, batch_sizes), tokens, peers)


def run_off_grid(report: Report, device: torch.device, tokens: list[int] | None) -> None:
    # Only Humming supports all of this grid's formats.
    peers = {name: make for name, make in _peers(report, device, None).items() if name == "humming"}
    _run_grid(report, device, OFF_GRID, tokens, peers)
