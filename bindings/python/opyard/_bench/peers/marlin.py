"""vLLM's Marlin GEMM, for 4-bit weights with zero points in more than one group."""

import torch
from torch import Tensor

from ..._operators import gptq_marlin_repack
from ..._references.common.wna16 import Weights, pack, unpack
from ..workload import Layer
from .vllm import call

UINT4 = 2**50 + 4 * 2**8  # vLLM's ScalarType id


def _repack(qweight: Tensor) -> Tensor:
    n, k = len(qweight), 2 * qweight.shape[1]
    out = qweight.new_empty(k // 16, 2 * n, dtype=torch.int32)
    gptq_marlin_repack(qweight.view(torch.int32).T.contiguous(), None, k, n, 4, False, out)
    return out


def probe(device: torch.device) -> None:
    """Raises DeviceError if the driver cannot compile Marlin, which vLLM ships as PTX."""
    _repack(torch.zeros(64, 64, dtype=torch.uint8, device=device))


def _transposed(columns: Tensor, height: int, width: int) -> Tensor:
    return torch.unflatten(columns, -1, (-1, height, width)).mT.flatten(-3).contiguous()


class Gemm:
    weighted = True

    def __init__(self, weights: Weights, bit: int) -> None:
        assert weights.qzeros is not None and bit == 4
        self._experts, self._rows, _ = weights.qweight.shape
        zeros = _transposed(_transposed(unpack(weights.qzeros.mT, bit), 8, 8), 4, 2)
        self._held = {
            "b_q_weight": torch.stack(list(map(_repack, weights.qweight))),
            "b_scales": _transposed(weights.scales.mT, 8, 8),
            "b_zeros_or_none": pack(zeros, bit).view(torch.int32),
            "workspace": zeros.new_zeros(4096, dtype=torch.int32),
        }

    def block_size(self, routes: int) -> int:
        """Returns the block size that vLLM would choose."""
        return next((size for size in (8, 16, 32, 48) if routes < 0.9 * size * self._experts), 64)

    def __call__(
        self, x: Tensor, plan: list[Tensor], routing_weights: Tensor, top_k: int
    ) -> Tensor:
        out = x.new_empty(len(x) * top_k, self._rows)
        names = "sorted_token_ids", "expert_ids", "num_tokens_past_padded"
        call(
            torch.ops._moe_C.moe_wna16_marlin_gemm,
            **self._held,
            **dict(zip(names, plan, strict=True)),
            **dict(a=x, c_or_none=out, topk_weights=routing_weights, top_k=top_k, b_type_id=UINT4),
            **dict(moe_block_size=self.block_size(len(out)), mul_topk_weights=top_k == 1),
            **dict(size_m=len(x), size_n=self._rows, size_k=x.shape[1], is_full_k=True),
            **dict(use_atomic_add=False, use_fp32_reduce=True, is_zp_float=False),
            **dict(thread_k=-1, thread_n=-1, blocks_per_sm=-1),
        )
        return out


def gemms(layer: Layer) -> list[Gemm]:
    return [Gemm(weights, layer.bit) for weights in (layer.gate_up, layer.down)]
