"""Chooses the quantisation method for each layer that vLLM builds."""

from typing import Any

from vllm.model_executor.layers.attention import Attention, MLAAttention
from vllm.model_executor.layers.linear import LinearBase, UnquantizedLinearMethod
from vllm.model_executor.layers.quantization.kv_cache import BaseKVCacheMethod
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead

from ..._runtime.errors import UnsupportedError
from .experts import OpyardExpertsMethod
from .linear import OpyardLinearMethod
from .source import Source
from .versions import holds_experts


def method_for(layer: Any, prefix: str, source: Source, config: Any) -> Any:
    """Returns None to leave a layer to vLLM. A linear layer must always get a method."""
    if isinstance(layer, LinearBase):
        if matrices := source.find(prefix, config.packed_modules_mapping):
            return OpyardLinearMethod(source, prefix, matrices)
        return UnquantizedLinearMethod()
    if holds_experts(layer):
        blocks = source.find(prefix, {})
        return OpyardExpertsMethod(layer, source, prefix, blocks[0]) if blocks else None
    if isinstance(layer, Attention | MLAAttention):
        # This loads the scales that an FP8 KV cache needs.
        return BaseKVCacheMethod(config) if source.has_cache_scales else None
    if not source.is_quantized(prefix):
        return None
    if isinstance(layer, ParallelLMHead):
        return OpyardLinearMethod(source, prefix, source.find(prefix, {}))
    raise UnsupportedError(f"{prefix} is quantised, but only linear layers and experts may be")
