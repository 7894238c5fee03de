"""Tables of what codes stand for, and steps that the formats share when they round weights."""

from collections.abc import Sequence

import torch
from torch import Tensor


def _small_floats(exponent_bits: int, mantissa_bits: int) -> list[float]:
    """The value of each code of a float with a sign, and with no infinity or NaN."""
    bias, steps = 2 ** (exponent_bits - 1) - 1, 2**mantissa_bits
    subnormals = [mantissa / steps * 2.0 ** (1 - bias) for mantissa in range(steps)]
    normals = [
        (1 + mantissa / steps) * 2.0 ** (exponent - bias)
        for exponent in range(1, 2**exponent_bits)
        for mantissa in range(steps)
    ]
    return [sign * size for sign in (1, -1) for size in subnormals + normals]


E2M1 = _small_floats(2, 1)
E4M3 = _small_floats(4, 3)  # its two codes for NaN come out as 480 and -480
E2M1_MAX, E4M3_MAX = 6, 448


def look_up(table: Sequence[float], codes: Tensor) -> Tensor:
    return torch.tensor(table, dtype=torch.float32, device=codes.device)[codes.int()]


def nearest_codes(table: Sequence[float], values: Tensor) -> Tensor:
    levels, codes = values.new_tensor(table).sort(stable=True)
    places = torch.bucketize(values, (levels[:-1] + levels[1:]) / 2)
    return codes.to(torch.uint8)[places]


def to_e4m3(values: Tensor) -> Tensor:
    return values.clamp(-E4M3_MAX, E4M3_MAX).to(torch.float8_e4m3fn).view(torch.uint8)


def holds_e4m3_nan(codes: Tensor) -> bool:
    """The two codes for NaN are the largest unsigned byte and the largest signed one."""
    return codes.numel() > 0 and bool(codes.max() == 255 or codes.view(torch.int8).max() == 127)


def signed(codes: Tensor) -> Tensor:
    return codes.view(torch.int8).float()


def to_signed(values: Tensor) -> Tensor:
    return values.round().clamp(-128, 127).to(torch.int8).view(torch.uint8)


def largest(values: Tensor) -> Tensor:
    """The value that is furthest from 0 along the last axis, with its sign."""
    return values.gather(-1, values.abs().argmax(-1, keepdim=True))


def divide(values: Tensor, scales: Tensor) -> Tensor:
    """A scale of 0 gives 0."""
    return (values / scales.float()).where(scales != 0, 0)


def split_scales(steps: Tensor, top: int) -> tuple[Tensor, Tensor, Tensor]:
    """Writes the steps `[N, G, subgroups, 1]` as a float16 scale times bytes of up to about `top`.

    Returns the scales, the bytes, and their products.
    """
    scales = (largest(steps[..., 0])[..., None] / top).half()
    subscales = to_signed(divide(steps, scales))
    return scales, subscales, scales.float() * signed(subscales)


def round_with_minimums(groups: Tensor, bits: int) -> dict[str, Tensor]:
    """The fields of q4_k and q5_k."""
    subgroups, top_code, top_subscale = groups.unflatten(-1, (-1, 32)), 2**bits - 1, 63
    lows = subgroups.amin(-1, keepdim=True).clamp(max=0)
    minimums, subminimums, lows = split_scales(lows, top_subscale)
    spans = (subgroups.amax(-1, keepdim=True) - lows).clamp(min=0)
    scales, subscales, steps = split_scales(spans / top_code, top_subscale)
    return {
        "codes": divide(subgroups - lows, steps).round().clamp(0, top_code).to(torch.uint8),
        "scales": scales,
        "minimums": minimums,
        "subscales": subscales,
        "subminimums": subminimums,
    }
