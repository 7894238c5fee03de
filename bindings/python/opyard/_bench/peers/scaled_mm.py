"""`torch._scaled_mm` on FP8 weights, behind vLLM's kernels that round the input."""

import torch
from torch import Tensor

from ..._references.common.codes import E4M3_MAX, to_e4m3
from ..float_weights import FloatWeights
from .vllm import call

E4M3, BLOCK = torch.float8_e4m3fn, 128
ROW_MULTIPLE = 4  # which cuBLAS needs for scales in blocks


def has_rounding() -> bool:
    """vLLM 0.20.2 keeps these operators in a library that no contract loads."""
    return hasattr(torch.ops._C, "per_token_group_fp8_quant")


class ByBlocks:
    """What we compute: a scale for each row and 128 channels, and for each block of the weights."""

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
    """Less work: one scale for each row of the input and of the weights, and sums of 14 bits."""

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
