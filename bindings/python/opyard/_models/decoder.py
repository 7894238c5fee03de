"""The decoder that every family shares. All of its arithmetic is Opyard's operators."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _operators as ops
from .._checkpoints.progress import progress
from .._nn.huge_pages import huge_bytes
from .._nn.linear import Linear
from .architecture import Architecture, LatentAttentionSpec
from .attention import Attention
from .feed_forward import MixtureOfExperts, Mlp
from .latent_attention import LatentAttention
from .loader import Loader
from .norm import ResidualNorm
from .projections import Embedding, FloatLinear, Projection
from .step import Batch, LastTokens, LayerCache, Step


class Layer(NamedTuple):
    attention_norm: ResidualNorm
    attention: Attention | LatentAttention
    mlp_norm: ResidualNorm
    mlp: Mlp | MixtureOfExperts


def _load_norm(loader: Loader, model: Architecture, name: str) -> ResidualNorm:
    weight = loader.vector(f"{name}.weight", model.hidden_size)
    slot = loader.slots.of("fused_add_rms_norm")
    return ResidualNorm(weight, model.eps, model.residual_scale, slot)


def _load_layer(loader: Loader, model: Architecture, number: int) -> Layer:
    name = f"model.layers.{number}"
    attention_norm = _load_norm(loader, model, f"{name}.input_layernorm")
    mlp_norm = _load_norm(loader, model, f"{name}.post_attention_layernorm")
    attention: Attention | LatentAttention
    if isinstance(model.attention, LatentAttentionSpec):
        attention = LatentAttention(loader, f"{name}.self_attn", model, model.attention)
    else:
        attention = Attention(loader, f"{name}.self_attn", model, model.attention, number)
    mlp: Mlp | MixtureOfExperts
    if model.moe is None or number in model.moe.dense_layers:
        mlp = Mlp(loader, f"{name}.mlp", model, model.intermediate_size, model.mlp_bias)
    else:
        mlp = MixtureOfExperts(loader, name, model, model.moe)
    return Layer(attention_norm, attention, mlp_norm, mlp)


def _load_embedding_and_head(loader: Loader, model: Architecture) -> tuple[Embedding, Projection]:
    embedding_name, head_name = "model.embed_tokens", "lm_head"
    if model.is_tied:
        embedding_name, head_name = loader.checkpoint.tie(embedding_name, head_name)
    head = loader.linear({head_name: model.vocab_size}, model.hidden_size)
    # Packed weights serve only the slot that packed them.
    can_share = loader.slots.have_same_slot("quantized_embedding", "quantized_linear")
    table: Tensor | Linear
    if embedding_name == head_name and isinstance(head, FloatLinear):
        table = head.weight
    elif (
        embedding_name == head_name
        and isinstance(head, Linear)
        and head.order is None
        and can_share
    ):
        table = head
    else:
        table = loader.table(embedding_name, model.vocab_size, model.hidden_size)
    return Embedding(table, model.embedding_scale, loader.slots), head


class Decoder:
    def __init__(self, loader: Loader, model: Architecture) -> None:
        self.architecture = model
        self.dtype, self.device = loader.checkpoint.dtype, loader.checkpoint.device
        self._slots = loader.slots.of_each("rms_norm", "embedding", "scale_and_add")
        # The head needs the most memory while it is rounded, so it goes first.
        self._embedding, self._head = _load_embedding_and_head(loader, model)
        self._final_norm = _load_norm(loader, model, "model.norm")
        numbers = progress(range(model.layers), "Loading")
        self._layers = [_load_layer(loader, model, number) for number in numbers]
        loader.checkpoint.require_all_read()
        self.weight_bytes = loader.weight_bytes

    def page_bytes(self, page_size: int) -> int:
        """Of all the layers together."""
        elements = sum(layer.attention.page_elements(page_size) for layer in self._layers)
        return elements * self.dtype.itemsize

    def new_caches(self, pages: int, page_size: int) -> list[LayerCache]:
        widths = [layer.attention.page_elements(page_size) for layer in self._layers]
        parts: Sequence[Tensor]
        if self.device.type == "cpu":
            # A page's layers lie together, so that the pages in use fill their huge pages.
            memory = huge_bytes(pages * self.page_bytes(page_size)).view(self.dtype)
            parts = memory.view(pages, -1).split_with_sizes(widths, 1)
        else:
            parts = [
                torch.empty(pages, width, dtype=self.dtype, device=self.device) for width in widths
            ]
        return [
            layer.attention.cache_in(part) for layer, part in zip(self._layers, parts, strict=True)
        ]

    def hidden_states(
        self,
        batch: Batch,
        last: LastTokens | None = None,
        *,
        caches: list[LayerCache],
        cos_sin: Tensor,
    ) -> Tensor:
        """Writes the batch's tokens to the caches, and returns their `[T, H]` for `logits`.

        With `last`, it returns only those tokens' rows. In the last layer, the other tokens
        then only write their keys and values.
        """
        step = Step(batch, cos_sin, self.dtype)
        width = self.architecture.hidden_size
        x, residual = step.new_tensor(width), step.new_tensor(width)
        self._embedding.forward(batch.token_ids, out=residual)
        weight, eps = self._layers[0].attention_norm.weight, self.architecture.eps
        ops.rms_norm(residual, weight, eps, x, slot=self._slots["rms_norm"])
        # Each addition to the residual is fused with the norm that follows it.
        next_norms = [layer.attention_norm for layer in self._layers[1:]] + [self._final_norm]
        for layer, cache, next_norm in zip(self._layers, caches, next_norms, strict=True):
            if last is not None and layer is self._layers[-1]:
                layer.attention.write_cache(x, step, cache)
                step = Step(last.batch, cos_sin, self.dtype)
                x, residual = self._gather_rows(x, last), self._gather_rows(residual, last)
            layer.attention.forward(x, step, cache)
            layer.mlp.forward(x, residual, layer.mlp_norm, step)
            next_norm.forward(x, residual)
        return x

    def logits(self, hidden_states: Tensor) -> Tensor:
        """float32 `[T, V]`."""
        rounded = hidden_states.new_empty(len(hidden_states), self.architecture.vocab_size)
        self._head.forward(hidden_states, out=rounded)
        logits = torch.empty_like(rounded, dtype=torch.float32)
        scale = self.architecture.logit_scale
        ops.scale_and_add(rounded, logits, scale=scale, slot=self._slots["scale_and_add"])
        return logits

    def _gather_rows(self, matrix: Tensor, last: LastTokens) -> Tensor:
        gathered = matrix.new_empty(len(last.rows), matrix.shape[1])
        ops.embedding(last.rows, matrix, gathered, slot=self._slots["embedding"])
        return gathered
