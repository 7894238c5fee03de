"""The quantisation method for linear layers and the output head."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.linear import LinearMethodBase, QKVParallelLinear
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead

from ..._runtime.errors import ArgumentError, speaking_as
from . import CALLER
from .linear_share import LinearShare, rows_of_rank
from .placeholders import Placeholders
from .source import Source

# vLLM's latent attention recovers this layer's weights by passing an identity matrix through it. It
# reads the device and the input dtype from `layer.weight`, so that attribute must exist.
LATENT_UP = ".kv_b_proj"


def _stored_rows(layer: Any, own_rows: Sequence[int]) -> list[int]:
    """Returns the checkpoint's row count for each matrix that the layer joins.

    Rows that several ranks replicate are counted once.
    """
    if isinstance(layer, ParallelLMHead):
        return [layer.org_vocab_size]
    if isinstance(layer, QKVParallelLinear):
        heads, kv_heads = layer.total_num_heads, layer.total_num_kv_heads
        return [heads * layer.head_size, kv_heads * layer.head_size, kv_heads * layer.v_head_size]
    shares = layer.output_size // sum(own_rows)
    return [rows * shares for rows in own_rows]


def _rows_of_head(head: Any) -> list[int]:
    """Returns this rank's rows of the head.

    vLLM pads the vocabulary and discards the padding's logits, so the padding repeats the last row.
    """
    start = head.shard_indices.padded_org_vocab_start_index
    rows = range(start, start + head.num_embeddings_per_partition)
    return [min(row, head.org_vocab_size - 1) for row in rows]


class OpyardLinearMethod(LinearMethodBase):
    def __init__(self, source: Source, prefix: str, matrices: Sequence[str]) -> None:
        self._source, self._prefix, self._matrices = source, prefix, matrices

    def create_weights(
        self,
        layer: Any,
        input_size_per_partition: int,
        output_partition_sizes: list[int],
        input_size: int,
        output_size: int,
        params_dtype: torch.dtype,
        **extra_weight_attrs: Any,
    ) -> None:
        stored_rows = _stored_rows(layer, output_partition_sizes)
        self._require_shape(sum(stored_rows), input_size)
        if isinstance(layer, ParallelLMHead):
            self._rows = _rows_of_head(layer)
        else:
            rank, ranks = layer.tp_rank, layer.tp_size
            self._rows = rows_of_rank(stored_rows, output_partition_sizes, rank, ranks)
        self._columns = range(input_size)
        if input_size_per_partition < input_size:
            start = layer.tp_rank * input_size_per_partition
            self._columns = range(start, start + input_size_per_partition)
        self._placeholders = Placeholders(layer, self._source)
        self._placeholders.add_for_linear(self._matrices)

    def process_weights_after_loading(self, layer: Any) -> None:
        source, checkpoint = self._source, self._source.checkpoint
        with speaking_as(f"{CALLER}: {self._prefix}"):
            self._placeholders.remove()
            source.require_all_found()
            layer.opyard = LinearShare(
                checkpoint, self._matrices, self._rows, self._columns, **source.module_keywords
            )
        self._rows = []
        if self._prefix.endswith(LATENT_UP):
            layer.weight = torch.empty(0, dtype=checkpoint.dtype, device=checkpoint.device)

    def apply(self, layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
        out: Tensor = layer.opyard(x)
        return out if bias is None else out + bias

    def _require_shape(self, rows: int, columns: int) -> None:
        shapes = [self._source.checkpoint.matrices[name] for name in self._matrices]
        if sum(n for n, _ in shapes) != rows or any(k != columns for _, k in shapes):
            found = " and ".join(str(list(shape)) for shape in shapes)
            raise ArgumentError(
                f"{CALLER}: {self._prefix}: vLLM expects the shape {[rows, columns]}, "
                f"but the checkpoint holds {found}"
            )
