"""Humming, the GEMM that vLLM prefers on Hopper."""

import json
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from ..float_weights import FloatWeights
from ..workload import FloatLayer, Layer

# vLLM pads a matrix's outputs and inputs to these multiples.
OUTPUT_MULTIPLE, INPUT_MULTIPLE = 256, 128


def make_layer(qweight: Tensor, scales: Tensor, qzeros: Tensor | None, bit: int) -> Any:
    """Builds a Humming layer from `moe_wna16_gemm`'s tensors, with or without an expert axis."""
    rows, row_bytes = qweight.shape[-2:]
    experts = len(qweight) if qweight.ndim == 3 else None
    columns = row_bytes * 8 // bit
    scheme = {
        "dtype": f"uint{bit}",
        "group_size": columns // scales.shape[-1],
        "has_zero_point": qzeros is not None,
    }
    with qweight.device:
        layer = import_module("humming.layer").HummingLayer(
            rows, columns, scheme, num_experts=experts, torch_dtype=scales.dtype
        )
    # Humming packs the bits as we do, but stores them as 32-bit words.
    layer.weight.data.copy_(qweight.view(torch.int32))
    layer.weight_scale.data.copy_(scales)
    if qzeros is not None:
        layer.zero_point.data.copy_(qzeros.mT.contiguous().view(torch.int32).mT)
    layer.transform()
    return layer


def make_float_layer(weights: FloatWeights, stacked: bool = True) -> Any:
    """Builds a Humming layer for bfloat16 activations, as if from a checkpoint in this format."""
    experts, rows, columns = weights.shape
    codes, scales = weights.plain["qweight"], weights.plain["scales"]
    scheme: dict[str, Any]
    if weights.format == "fp8":
        scheme = {"quant_method": "fp8", "weight_block_size": [weights.group_size] * 2}
        tensors = {"weight": codes, "weight_scale_inv": weights.block_scales}
    elif weights.format == "mxfp4":
        scheme = {"quant_method": "mxfp4"}
        tensors = {"weight": codes, "weight_scale": scales}
    else:
        scheme = {"quant_method": "modelopt", "quant_algo": "nvfp4"}
        tensors = {"weight": codes, "weight_scale": weights.plain["subscales"]}
        tensors["weight_scale_2"] = scales[:, 0, :1]
    with codes.device:
        layer = import_module("humming.layer").HummingLayer(
            rows,
            columns,
            scheme,
            num_experts=experts if stacked else None,
            torch_dtype=torch.bfloat16,
            pad_n_to_multiple=OUTPUT_MULTIPLE,
            pad_k_to_multiple=INPUT_MULTIPLE,
        )
    for name, tensor in tensors.items():
        held = getattr(layer, name).data
        held.copy_(tensor.view(held.dtype).reshape(held.shape))
    layer.transform()
    return layer


def tuning(layer: Any, gemm_type: str, rows: int) -> Any:
    """Returns Humming's own tuning for this many rows.

    Humming would compile a kernel for every entry if we passed it the whole table.
    """
    choose = import_module("humming.tune").get_heuristics_config
    table = choose(layer.humming_config, gemm_type=gemm_type)
    return next(entry for low, high, entry in table if low < rows <= high)


class Gemm:
    # vLLM applies the routing weights in a separate Triton kernel. Omitting it favours the peer.
    weighted = False

    def __init__(self, layer: Any) -> None:
        self._layer = layer

    def block_size(self, routes: int) -> int:
        return int(tuning(self._layer, "indexed", routes)["block_shape"][0])

    def __call__(
        self, x: Tensor, plan: list[Tensor], routing_weights: Tensor, top_k: int
    ) -> Tensor:
        out = x.new_empty(len(x) * top_k, self._layer.shape_n)
        self._layer(
            x,
            out,
            **dict(zip(("sorted_ids", "expert_ids", "num_tokens_padded"), plan, strict=True)),
            top_k=top_k,
            valid_shape_m=len(out),
            compute_config=json.dumps({"gemm_type": "indexed"}),
            tuning_config=json.dumps(tuning(self._layer, "indexed", len(out))),
        )
        return out


def gemms(layer: Layer | FloatLayer) -> list[Gemm]:
    if isinstance(layer, FloatLayer):
        return [Gemm(make_float_layer(weights)) for weights in (layer.gate_up, layer.down)]
    return [Gemm(make_layer(*weights, layer.bit)) for weights in (layer.gate_up, layer.down)]
