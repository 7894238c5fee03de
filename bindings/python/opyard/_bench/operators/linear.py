"""Times the dense layer against PyTorch's kernels, and on a GPU also against Humming's."""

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

from ..._nn.activations import check_activations
from ..._nn.linear import Linear
from ..._references.common.wna16 import Weights, quantize, unpack
from ..._runtime.errors import speaking_as
from ..float_weights import FloatWeights
from ..peers import humming, scaled_mm, vllm
from ..race import BYTES_PAST_CACHES, OURS, race, require_close
from ..report import Figures, Report
from ..timing import Step
from ..workload import BIT, GROUP_SIZE

# Each grid has shapes, as (outputs, inputs), and batch sizes. The GPU's shapes are Llama-3-8B's
# projections: q and o, k and v, gate and up, and down.
CPU_GRID = [(4096, 4096)], [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]
GPU_GRID = (
    [(4096, 4096), (1024, 4096), (14336, 4096), (4096, 14336)],
    [1, 4, 16, 64, 256, 1024, 4096],
)
MEMORY_BOUND_ROWS = 8
TOLERANCE = 0.03  # 16-bit sums stay under it; a wrong weight or zero point does not
# Rounding the input gives an error of about 0.03, and so does requantising the weights.
FP8_TOLERANCE = 0.06
Layer = Callable[[Tensor], Tensor]
Matrix = Weights | FloatWeights  # a stack with a single expert
# Builds a layer from a matrix. The matrix's type is `Any`, since each supports different formats.
Maker = Callable[[Any], Layer]


def _random(format: str, outputs: int, inputs: int, device: torch.device) -> Matrix:
    if format != "int4":
        return FloatWeights.random(format, 1, outputs, inputs, device)
    return quantize(torch.randn(1, outputs, inputs, device=device), BIT, GROUP_SIZE, torch.bfloat16)


def _opyard(activations: str | None, weights: Matrix) -> Layer:
    format = weights.format if isinstance(weights, FloatWeights) else "int4"
    return Linear(weights.of(0), format=format, activations=activations)


def _torch(weights: Weights) -> Layer:
    qweight, scales, qzeros = weights.of(0)
    assert qzeros is not None
    packed = torch._convert_weight_to_int4pack_for_cpu(unpack(qweight, BIT).int(), 1)
    # torch's kernel computes a weight as (q - 8) * scale + offset.
    offsets = (8 - unpack(qzeros.T, BIT).to(scales.dtype)) * scales.T
    table = torch.stack([scales.T, offsets], -1)
    return lambda x: torch._weight_int4pack_mm_for_cpu(x, packed, GROUP_SIZE, table)


class _Humming:
    COMPUTE = json.dumps({"gemm_type": "dense"})

    def __init__(self, counts: list[int], weights: Matrix) -> None:
        if isinstance(weights, FloatWeights):
            layer = humming.make_float_layer(weights, stacked=False)
        else:
            layer = humming.make_layer(*weights.of(0), BIT)
        self._layer = layer
        self._tunings = {rows: json.dumps(humming.tuning(layer, "dense", rows)) for rows in counts}

    def compilations(self) -> list[Step]:
        prepare = import_module("humming.kernel.humming").HummingKernel.prepare_kernels
        layer, device = self._layer.humming_config.to_str(), self._layer.weight.device
        return [partial(prepare, layer, self.COMPUTE, t, device) for t in {*self._tunings.values()}]

    def __call__(self, x: Tensor) -> Any:
        return self._layer(x, compute_config=self.COMPUTE, tuning_config=self._tunings[len(x)])


def _measure(layers: dict[str, list[Layer]], real: Tensor, rows: int, tolerance: float) -> Figures:
    x = real.new_zeros(rows, real.shape[1], dtype=torch.bfloat16)
    copies = len(layers[OURS])
    count = copies
    if x.is_cpu and rows > MEMORY_BOUND_ROWS:  # larger batches get fewer calls
        count = max(2, copies * MEMORY_BOUND_ROWS // rows)
    calls = {name: [partial(layer, x) for layer in made[:count]] for name, made in layers.items()}
    figures, results = race(calls, x.device, x.normal_)
    for name, found in results.items():
        require_close(name, found[-1], x.float() @ real.T, tolerance)
    return {"outputs": len(real), "inputs": real.shape[1], "rows": rows, **figures}


def _humming(counts: list[int], matrices: list[Matrix]) -> Maker:
    with ThreadPoolExecutor() as pool:  # compiling its kernels one at a time would take minutes
        steps = [step for w in matrices for step in _Humming(counts, w).compilations()]
        list(pool.map(lambda step: step(), steps))
    return partial(_Humming, counts)


def run(
    report: Report,
    device: torch.device,
    tokens: list[int] | None,
    format: str,
    activations: str | None,
) -> None:
    with speaking_as("bench"):
        check_activations(activations, format)
    report.setting |= {"format": format, "activations": activations or "bfloat16"}
    shapes, counts = CPU_GRID if device.type == "cpu" else GPU_GRID
    counts = tokens or counts
    matrices = [_random(format, *shape, device) for shape in shapes]
    peers: dict[str, Maker] = {}
    if device.type == "cpu" and format == "int4":
        peers = {"torch": _torch}
    elif device.type == "cuda" and activations == "fp8":
        if vllm.load(report, device) and scaled_mm.has_rounding():
            peers = {"scaled_mm": scaled_mm.ByBlocks, "scaled_mm_by_rows": scaled_mm.ByRows}
    elif device.type == "cuda" and find_spec("humming"):
        peers = {"humming": _humming(counts, matrices)}
    report.setting["peers"] = ", ".join(peers) or "none found"
    makers: dict[str, Maker] = {OURS: partial(_opyard, activations), **peers}
    tolerance = FP8_TOLERANCE if activations == "fp8" else TOLERANCE
    for weights in tqdm(matrices, leave=False, disable=None):
        if isinstance(weights, FloatWeights):
            codes, real = weights.plain["qweight"], weights.dequantize(0)
        else:
            codes, real = weights.qweight, weights.dequantize(0, BIT, torch.float32)
        # Cycle through copies, so that the weights come from memory and not a cache, as in a model.
        copies = range(math.ceil(BYTES_PAST_CACHES / codes.nbytes))
        layers = {name: [make(weights) for _ in copies] for name, make in makers.items()}
        report.rows += [_measure(layers, real, count, tolerance) for count in counts]
    report.summarize()
