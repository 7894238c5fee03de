"""Rewrites any of GGUF's formats as `affine8`, which holds the weights of them all exactly."""

import torch
from torch import Tensor

from ..._references.common.wna16 import unpack
from ..methods.base import Plain

WIDEST_FORMAT = "affine8"
IQ4_LEVELS = -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
DOUBLED_E2M1 = 0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12


def _looked_up(qweight: Tensor, levels: tuple[int, ...]) -> Tensor:
    table = torch.tensor(levels, dtype=torch.int8, device=qweight.device).view(torch.uint8)
    return table[unpack(qweight, 4).int()]


def _product(coarse: Tensor, fine: Tensor) -> Tensor:
    """float16 times a signed byte, which is exact in float32."""
    repeats = fine.shape[1] // coarse.shape[1]
    return coarse.float().repeat_interleave(repeats, 1) * fine.view(torch.int8)


def _codes(format: str, qweight: Tensor) -> Tensor:
    """Signed bytes. Subtracting from an unsigned one wraps around to the same bits."""
    match format:
        case "q4_0":
            return unpack(qweight, 4) - 8
        case "q4_k":
            return unpack(qweight, 4)
        case "q6_k":
            return qweight - 32
        case "iq4_xs":
            return _looked_up(qweight, IQ4_LEVELS)
        case "mxfp4":
            return _looked_up(qweight, DOUBLED_E2M1)
    return qweight


def widened(format: str, plain: Plain) -> Plain:
    if format == WIDEST_FORMAT:
        return plain
    if format == "mxfp4":
        scales = plain["scales"].view(torch.float8_e8m0fnu).float() / 2
    elif "subscales" in plain:
        scales = _product(plain["scales"], plain["subscales"])
    else:
        scales = plain["scales"].float()
    if "minimums" in plain:
        minimums = _product(plain["minimums"], plain["subminimums"])
    else:
        minimums = torch.zeros_like(scales)
    return {"qweight": _codes(format, plain["qweight"]), "scales": scales, "minimums": minimums}
