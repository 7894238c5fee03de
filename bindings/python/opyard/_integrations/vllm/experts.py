"""The quantisation method for routed experts. vLLM does the routing and sums the ranks' results."""

from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.fused_moe.fused_moe_method_base import FusedMoEMethodBase

from ..._checkpoints.biases import check_expert_biases
from ..._nn.experts import Experts
from ..._runtime.errors import speaking_as
from . import CALLER
from .expert_options import activation_of, local_experts, refuse_options
from .experts_share import experts_share
from .placeholders import Placeholders
from .source import Source
from .versions import WithoutModularKernels


class OpyardExpertsMethod(WithoutModularKernels, FusedMoEMethodBase):
    def __init__(self, layer: Any, source: Source, prefix: str, block: str) -> None:
        super().__init__(layer.moe_config)
        self._source, self._prefix, self._block = source, prefix, block
        with speaking_as(prefix):
            refuse_options(layer)
            self._activation = activation_of(layer, source.checkpoint.config)

    def create_weights(
        self,
        layer: Any,
        num_experts: int,
        hidden_size: int,
        intermediate_size_per_partition: int,
        params_dtype: torch.dtype,
        **extra_weight_attrs: Any,
    ) -> None:
        width = intermediate_size_per_partition * self.moe.tp_size
        self._shape = self.moe.num_experts, hidden_size, width
        self._placeholders = Placeholders(layer, self._source)
        self._placeholders.add_for_experts(self._block)

    def process_weights_after_loading(self, layer: Any) -> None:
        source, checkpoint = self._source, self._source.checkpoint
        with speaking_as(f"{CALLER}: {self._prefix}"):
            self._placeholders.remove()
            source.require_all_found()
            local = local_experts(layer.expert_map)
            whole = checkpoint.experts(self._block, self._shape, bit=None, local_experts=local)
            check_expert_biases(checkpoint, self._block, whole, self.moe.has_bias)
            share = experts_share(whole, self.moe.tp_rank, self.moe.tp_size)
            layer.opyard = Experts(**share, **self._activation, **source.module_keywords)

    def get_fused_moe_quant_config(self, layer: Any) -> None:
        """Only vLLM's own kernels need this config."""
        return None

    def apply(
        self,
        layer: Any,
        x: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        shared_experts: Any = None,
        shared_experts_input: Tensor | None = None,
    ) -> Tensor:
        """Must not modify `x`, which vLLM's shared experts may be reading on another stream."""
        experts: Experts = layer.opyard
        routes = topk_weights.contiguous(), topk_ids.contiguous()
        return experts.forward(x, *routes, expert_map=layer.expert_map)
