"""Puts a model's norms and routers on our kernels, where those compute the same.

A class's name proves nothing: Gemma's `RMSNorm` adds 1 to its weight. transformers repeats the code
of such a layer in each model that shares it, so the code is what we compare.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import torch
from transformers.models.deepseek_v3.modeling_deepseek_v3 import DeepseekV3TopkRouter
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.mixtral.modeling_mixtral import MixtralTopKRouter
from transformers.models.olmo2.modeling_olmo2 import Olmo2RMSNorm
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeTopKRouter

from ..._checkpoints.files import reading
from ..._nn.parallel import ParallelExperts
from ..._runtime.errors import ArgumentError, UnsupportedError
from .layers import ExpertsLayer, RMSNorm, route_by_groups, route_by_softmax


def _code(module_class: Any) -> object:
    code = inspect.unwrap(module_class.forward).__code__
    return code.co_code, code.co_names, code.co_consts


def _computes_as(module: Any, *classes: type) -> bool:
    return _code(type(module)) in map(_code, classes)


def _is_plain_norm(module: Any) -> bool:
    # With a float32 weight, these two differ in the dtype that they return.
    return _computes_as(module, LlamaRMSNorm, Olmo2RMSNorm) and module.weight.dtype != torch.float32


def _our_routing(router: Any) -> Callable[..., object] | None:
    if _computes_as(router, MixtralTopKRouter):
        return partial(route_by_softmax, router, True)
    if _computes_as(router, Qwen3MoeTopKRouter):
        return partial(route_by_softmax, router, bool(router.norm_topk_prob))
    if _computes_as(router, DeepseekV3TopkRouter):
        return partial(route_by_groups, router)
    return None


def _adopt_router(name: str, router: Any) -> None:
    """Only its `forward` changes, since transformers' hooks look for its class."""
    forward = _our_routing(router)
    if forward is None:
        return
    token = torch.zeros_like(router.weight[:1])
    try:
        forward(token)
    except ArgumentError as error:  # its settings are past our operator's limits, or just wrong
        with reading(f"the routing settings of {name} ({error})"):
            router(token)
    else:
        router.forward = forward


def _refuse_to_save(*arguments: object, **keywords: object) -> NoReturn:
    raise UnsupportedError("save_pretrained: nothing could read the result; use `opyard quantize`")


def adopt(model: Any) -> Any:
    for name, module in list(model.named_modules()):
        if _is_plain_norm(module):
            model.set_submodule(name, RMSNorm(module.weight, module.variance_epsilon))
        # transformers' own experts would not take our routers' int32 ids.
        elif any(isinstance(child, ExpertsLayer | ParallelExperts) for child in module.children()):
            for key, child in module.named_children():
                _adopt_router(f"{name}.{key}", child)
    model.save_pretrained = _refuse_to_save
    return model.eval()
