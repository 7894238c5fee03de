"""The dense 4-bit layer: against PyTorch's own kernel on the CPU, and Humming's on a GPU."""

import json
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from ..._nn.linear import Linear
from ..._references.common.wna16 import Weights, quantize, unpack
from ..peers import humming
from ..race import BYTES_PAST_CACHES, OURS, race, require_close
from ..report import Figures, Report
from ..timing import Step
from ..workload import BIT, GROUP_SIZE

# Outputs and inputs. The GPU's are Llama-3-8B's: q and o, k and v, gate and up, down.
CPU_GRID = [(4096, 4096)], [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]
GPU_GRID = (
    [(4096, 4096), (1024, 4096), (14336, 4096), (4096, 14336)],
    [1, 4, 16, 64, 256, 1024, 4096],
)
MEMORY_BOUND_ROWS = 8
TOLERANCE = 0.03  # 16-bit sums stay under it; a wrong weight or zero point does not
Layer = Callable[[Tensor], Tensor]
Maker = Callable[[Weights], Layer]


def _opyard(weights: Weights) -> Layer:
    return Linear(weights.of(0), bit=BIT)


def _torch(weights: Weights) -> Layer:
    qweight, scales, qzeros = weights.of(0)
    assert qzeros is not None
    packed = torch._convert_weight_to_int4pack_for_cpu(unpack(qweight, BIT).int(), 1)
    # Its weights are (q - 8) * scale + offset.
    offsets = (8 - unpack(qzeros.T, BIT).to(scales.dtype)) * scales.T
    table = torch.stack([scales.T, offsets], -1)
    return lambda x: torch._weight_int4pack_mm_for_cpu(x, packed, GROUP_SIZE, table)


class _Humming:
    COMPUTE = json.dumps({"gemm_type": "dense"})

    def __init__(self, counts: list[int], weights: Weights) -> None:
        self._layer = layer = humming.make_layer(*weights.of(0), BIT)
        self._tunings = {rows: json.dumps(humming.tuning(layer, "dense", rows)) for rows in counts}

    def compilations(self) -> list[Step]:
        prepare = import_module("humming.kernel.humming").HummingKernel.prepare_kernels
        layer, device = self._layer.humming_config.to_str(), self._layer.weight.device
        return [partial(prepare, layer, self.COMPUTE, t, device) for t in {*self._tunings.values()}]

    def __call__(self, x: Tensor) -> Any:
        return self._layer(x, compute_config=self.COMPUTE, tuning_config=self._tunings[len(x)])


def _measure(layers: dict[str, list[Layer]], real: Tensor, rows: int) -> Figures:
    x = real.new_zeros(rows, real.shape[1], dtype=torch.bfloat16)
    copies = len(layers[OURS])
    count = copies
    if x.is_cpu and rows > MEMORY_BOUND_ROWS:  # fewer calls keep a round about as long
        count = max(2, copies * MEMORY_BOUND_ROWS // rows)
    calls = {name: [partial(layer, x) for layer in made[:count]] for name, made in layers.items()}
    figures, results = race(calls, x.device, x.normal_)
    for name, found in results.items():
        require_close(name, found[-1], x.float() @ real.T, TOLERANCE)
    return {"outputs": len(real), "inputs": real.shape[1], "rows": rows, **figures}


def run(report: Report, device: torch.device, tokens: list[int] | None) -> None:
    shapes, counts = CPU_GRID if device.type == "cpu" else GPU_GRID
    counts = tokens or counts
    reals = (torch.randn(1, *shape, device=device) for shape in shapes)
    matrices = [quantize(real, BIT, GROUP_SIZE, torch.bfloat16) for real in reals]
    peers: dict[str, Maker] = {"torch": _torch} if device.type == "cpu" else {}
    if device.type == "cuda" and find_spec("humming"):
        peers["humming"] = partial(_Humming, counts)
        with ThreadPoolExecutor() as pool:  # one at a time, its kernels would take minutes
            steps = [step for w in matrices for step in _Humming(counts, w).compilations()]
            list(pool.map(lambda step: step(), steps))
    report.setting["peers"] = ", ".join(peers) or "none found"
    for weights in tqdm(matrices, leave=False, disable=None):
        # Copies take turns, so that the weights come from memory as they do in a model.
        copies = range(math.ceil(BYTES_PAST_CACHES / weights.qweight.nbytes))
        makers = {OURS: _opyard, **peers}
        layers = {name: [make(weights) for _ in copies] for name, make in makers.items()}
        real = weights.dequantize(0, BIT, torch.float32)
        report.rows += [_measure(layers, real, count) for count in counts]
    report.summarize()
