"""The shapes and batch sizes of the expert benchmarks, and random weights and inputs for them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from .._nn.experts import Experts
from .._references.common.maths import swiglu
from .._references.common.wna16 import Weights
from .float_weights import BITS_PER_WEIGHT, FloatWeights

BIT, GROUP_SIZE = 4, 128


class Model(NamedTuple):
    name: str
    experts: int
    top_k: int
    hidden: int
    inner: int
    dtype: torch.dtype = torch.bfloat16
    bit: int = BIT
    group_size: int = GROUP_SIZE
    has_zeros: bool = True
    skewed: bool = False  # if set, every second route goes to expert 0
    float_format: str | None = None  # if set, `bit`, `group_size` and `has_zeros` are ignored
    activations: str | None = None

    @property
    def expert_weights(self) -> int:
        return 3 * self.hidden * self.inner

    @property
    def expert_bytes(self) -> float:
        if self.float_format:
            return self.expert_weights * BITS_PER_WEIGHT[self.float_format] / 8
        header_bits = 16  # the scale
        if self.has_zeros:
            header_bits += self.bit
        return self.expert_weights * (self.bit + header_bits / self.group_size) / 8


Grid = tuple[list[Model], list[int]]  # the models, and the batch sizes to time each at
GRANITE = Model("Granite-1B-A400M", 32, 8, 1024, 512)
QWEN = Model("Qwen3-30B-A3B", 128, 8, 2048, 768)
QWEN2, OLMOE = Model("Qwen2-57B", 64, 8, 3584, 2560), Model("OLMoE", 64, 8, 2048, 1024)
CPU_GRID: Grid = [GRANITE, QWEN], [1, 16, 128, 512]
GPU_GRID: Grid = (
    [QWEN, Model("Mixtral-8x7B", 8, 2, 4096, 14336), Model("DeepSeek-V3/TP8", 256, 8, 7168, 256)],
    [1, 4, 16, 64, 256, 1024, 4096],
)
# Only the shape is gpt-oss's: the benchmark uses plain SwiGLU and no biases.
GPT_OSS = Model("gpt-oss-20b", 32, 4, 2880, 2880)
# Shapes, formats and batch sizes that the main grids do not cover.
OFF_GRID: Grid = (
    [
        GRANITE,
        QWEN2,
        OLMOE,
        GRANITE._replace(name="Granite, skewed", skewed=True),
        QWEN2._replace(name="Qwen2, float16", dtype=torch.float16),
        OLMOE._replace(name="OLMoE, 8 bits", bit=8),
        GRANITE._replace(name="Granite, groups of 32", group_size=32),
        QWEN2._replace(name="Qwen2, groups of 64", group_size=64),
        OLMOE._replace(name="OLMoE, no zero points", has_zeros=False),
    ],
    [2, 33, 700, 16384],
)


class Batch:
    """One call's inputs. `draw` refills them in place, so a captured graph sees the new values."""

    def __init__(self, model: Model, tokens: int, device: torch.device) -> None:
        self.model = model
        self.x = torch.empty(tokens, model.hidden, dtype=model.dtype, device=device)
        self.x_float32 = self.x.float()  # for peers that accept only float32
        self.logits = self.x.new_empty(tokens, model.experts)
        self.topk_weights = self.x.new_empty(tokens, model.top_k, dtype=torch.float32)
        self.topk_ids = self.x.new_empty(tokens, model.top_k, dtype=torch.int32)
        self.draw()

    def draw(self) -> None:
        self.x_float32.copy_(self.x.normal_())
        best, ids = self.logits.normal_().float().sort(descending=True, stable=True)
        self.topk_weights.copy_(best[:, : self.model.top_k].softmax(-1))
        self.topk_ids.copy_(ids[:, : self.model.top_k])
        if self.model.skewed:
            self.topk_ids[:, ::2] = 0

    def route(self, router: "Router") -> tuple[Tensor, Tensor]:
        weights = torch.empty_like(self.topk_weights)
        ids, places = torch.empty_like(self.topk_ids), torch.empty_like(self.topk_ids)
        router(self.logits, None, None, True, weights, ids, places)
        # A router never picks one expert twice for a token, so skewed routes cannot come from it.
        return weights, self.topk_ids if self.model.skewed else ids

    def align(self, aligner: "Router", ids: Tensor, block_size: int) -> list[Tensor]:
        experts = self.model.experts
        length = ids.numel() + min(ids.numel(), experts) * (block_size - 1)
        plan = [ids.new_empty(size) for size in (length, math.ceil(length / block_size), 1)]
        aligner(ids, None, experts, block_size, *plan)
        return plan


Router = Callable[..., None]  # takes the arguments of `topk_softmax` or `moe_align_block_size`


def draw_all(batches: Sequence[Batch]) -> None:
    for batch in batches:
        batch.draw()


class AnyLayer(ABC):
    """An expert layer's weights, before any implementation has packed them."""

    @abstractmethod
    def module(self, activations: str | None) -> Experts: ...

    @abstractmethod
    def matrices(self, expert: int) -> tuple[Tensor, Tensor]:
        """Returns one expert's gate-up and down matrices in float32."""

    def per_route(self, batches: Sequence[Batch], whole: bool = True) -> Tensor:
        """Computes each route's reference result in float32, without its routing weight.

        If `whole` is false, it stops after the gate-up projection.
        """
        x, ids = (torch.cat([getattr(b, name) for b in batches]) for name in ("x", "topk_ids"))
        model = batches[0].model
        width = model.hidden if whole else 2 * model.inner
        results = x.new_empty(*ids.shape, width, dtype=torch.float32)
        for expert in ids.unique().tolist():
            token, rank = torch.where(ids == expert)
            gate_up, down = self.matrices(expert)
            y = x[token].float() @ gate_up.T
            results[token, rank] = swiglu(y) @ down.T if whole else y
        return torch.unflatten(results, 0, (len(batches), -1))


@dataclass(frozen=True)
class Layer(AnyLayer):
    """An expert layer with int4 or int8 weights."""

    gate_up: Weights
    down: Weights
    bit: int = BIT

    @classmethod
    def random(cls, model: Model, device: torch.device) -> "Layer":
        def projection(rows: int, columns: int) -> Weights:
            def bits(*shape: int) -> Tensor:
                return torch.randint(256, (model.experts, *shape), dtype=torch.uint8, device=device)

            groups, per_byte = columns // model.group_size, 8 // model.bit
            scales = torch.empty(model.experts, rows, groups, dtype=model.dtype, device=device)
            scales.uniform_(0.032, 0.096).div_(1 << model.bit)
            zeros = bits(rows // per_byte, groups) if model.has_zeros else None
            return Weights(bits(rows, columns // per_byte), scales, zeros)

        hidden, inner = model.hidden, model.inner
        return cls(projection(2 * inner, hidden), projection(hidden, inner), model.bit)

    def module(self, activations: str | None) -> Experts:
        return Experts(self.gate_up, self.down, self.bit, activations=activations)

    def matrices(self, expert: int) -> tuple[Tensor, Tensor]:
        gate_up = self.gate_up.dequantize(expert, self.bit, torch.float32)
        return gate_up, self.down.dequantize(expert, self.bit, torch.float32)


@dataclass(frozen=True)
class FloatLayer(AnyLayer):
    """An expert layer with FP8, MXFP4 or NVFP4 weights."""

    gate_up: FloatWeights
    down: FloatWeights

    def module(self, activations: str | None) -> Experts:
        gate_up, down = self.gate_up, self.down
        return Experts(gate_up.plain, down.plain, format=down.format, activations=activations)

    def matrices(self, expert: int) -> tuple[Tensor, Tensor]:
        return self.gate_up.dequantize(expert), self.down.dequantize(expert)


def random_layer(model: Model, device: torch.device) -> AnyLayer:
    if not model.float_format:
        return Layer.random(model, device)
    random = partial(FloatWeights.random, model.float_format, model.experts, device=device)
    return FloatLayer(random(2 * model.inner, model.hidden), random(model.hidden, model.inner))


class Contender(Protocol):
    """One implementation, holding its own copy of a layer's weights."""

    weighted: bool  # whether it applies the routing weights

    @property
    def layer(self) -> AnyLayer:
        """The weights that its results are checked against."""

    def bind(self, batch: Batch) -> Callable[[], Tensor]:
        """Returns a function that runs the layer on the batch's current contents."""
