"""How a projection's input is rounded, where the caller asks for that with `activations`."""

import torch
from torch import Tensor

INT8_BLOCK, INT8_LARGEST = 32, 127
FP8_BLOCK, FP8_LARGEST, FP8_LEAST_PEAK = 128, 448, 2.0**-100


def _round_blocks(x: Tensor, activations: str) -> Tensor:
    is_int8 = activations == "int8"
    size, largest_code = (INT8_BLOCK, INT8_LARGEST) if is_int8 else (FP8_BLOCK, FP8_LARGEST)
    width = x.shape[-1]
    # The codes are chosen in float32 whatever the dtype of x is, so that ties fall as in a kernel.
    padded = torch.nn.functional.pad(x.float(), (0, -width % size))
    blocks = padded.unflatten(-1, (padded.shape[-1] // size, size))
    peaks = blocks.abs().amax(-1, keepdim=True)
    if is_int8:
        codes = (blocks / peaks.where(peaks != 0, 1) * largest_code).round()
    else:
        peaks = peaks.clamp(min=FP8_LEAST_PEAK)  # so that its reciprocal cannot overflow
        codes = (blocks * (peaks.reciprocal() * largest_code)).to(torch.float8_e4m3fn)
    scales = peaks.where(peaks.isfinite(), torch.nan) / largest_code
    values: Tensor = codes.to(x.dtype) * scales.to(x.dtype)
    return values.flatten(-2)[..., :width]


def round_activations(
    x: Tensor, activations: str | None, order: Tensor | None, expert: int
) -> Tensor:
    """The values that the codes stand for. Blocks follow the order of the expert's weights."""
    if activations is None:
        return x
    if order is None:
        return _round_blocks(x, activations)
    return _round_blocks(x[..., order[expert]], activations)[..., order[expert].argsort()]
