"""`torch._scaled_mm` on FP8 weights, with vLLM's kernels to quantise the input."""

import torch
from torch import Tensor

from ..._references.common.codes import E4M3_MAX, to_e4m3
from ..float_weights import FloatWeights
from .vllm import call

E4M3, BLOCK = torch.float8_e4m3fn, 128
ROW_MULTIPLE = 4  # with block scales, cuBLAS needs the row count to be a multiple of this


def has_rounding() -> bool:
    """Says whether vLLM's FP8 quantisation operators are loaded.

    vLLM 0.20.2 keeps them in a library that none of our contracts loads.
    """
    return hasattr(torch.ops._C, "per_token_group_fp8_quant")


class ByBlocks:
    """Scales as Opyard does: per 128 channels of an input row, and per block of the weights."""

    def __init__(self, weights: FloatWeights) -> None:
        self._codes = weights.plain["qweight"][0].clone().view(E4M3)
        self._scales = weights.block_scales[0]

    def __call__(self, x: Tensor) -> Tensor:
        rows, channels = x.shape
        padded = rows + -rows % ROW_MULTIPLE
        codes = x.new_empty(padded, channels, dtype=E4M3)
        scales = x.new_empty(channels // BLOCK, padded, dtype=torch.float32).T
        call(
            torch.ops._C.per_token_group_fp8_quant,
            **dict(input=x, output_q=codes[:rows], output_s=scales[:rows], group_size=BLOCK),
            **dict(eps=1e-10, fp8_min=-E4M3_MAX, fp8_max=E4M3_MAX, scale_ue8m0=False),
            **dict(dummy_is_scale_transposed=True, dummy_is_tma_aligned=False),
        )
        out = torch._scaled_mm(codes, self._codes.T, scales, self._scales.T, out_dtype=x.dtype)
        return out[:rows]


class ByRows:
    """Does less work than Opyard: it has one scale per row, and accumulates in 14 bits."""

    def __init__(self, weights: FloatWeights) -> None:
        real = weights.dequantize(0)
        self._scales = real.abs().amax(1, keepdim=True) / E4M3_MAX
        self._codes = to_e4m3(real / self._scales).view(E4M3)

    def __call__(self, x: Tensor) -> Tensor:
        codes, scales = torch.empty_like(x, dtype=E4M3), self._scales.new_empty(len(x), 1)
        call(torch.ops._C.dynamic_per_token_scaled_fp8_quant, result=codes, input=x, scale=scales)
        return torch._scaled_mm(
            codes, self._codes.T, scales, self._scales.T, out_dtype=x.dtype, use_fast_accum=True
        )
