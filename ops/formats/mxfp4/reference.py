import torch
from torch import Tensor

from ...common.codes import E2M1, look_up, nearest_codes

BITS = 4
GROUP_SIZE = 32
BIAS, NAN = 127, 255
POWERS = [2.0 ** (scale - BIAS) for scale in range(NAN)] + [torch.inf]
HOLDS_NAN = {"scales": lambda scales: bool((scales == NAN).any())}


def quantize(groups: Tensor, dtype: torch.dtype) -> dict[str, Tensor]:
    # Up to 7, the top code of 6 is as near as any code of the next scale.
    exponents = (groups.abs().amax(-1, keepdim=True) / 7).log2().ceil().nan_to_num(NAN)
    scales = (exponents + BIAS).clamp(0, NAN).to(torch.uint8)
    return {"codes": nearest_codes(E2M1, groups / look_up(POWERS, scales)), "scales": scales}


def dequantize(codes: Tensor, scales: Tensor) -> Tensor:
    return look_up(E2M1, codes) * look_up(POWERS, scales)
