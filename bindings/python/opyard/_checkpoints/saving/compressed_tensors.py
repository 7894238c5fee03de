"""The tensors and settings of compressed-tensors' `pack-quantized` format."""

from collections.abc import Collection, Iterator

import torch
from torch import Tensor

from ..methods.base import WHOLE_ROW, Scheme, Settings

WORD_BYTES = 4


def _words(values: Tensor) -> Tensor:
    """Bytes as int32, along the last axis. It copies, since safetensors takes no shared memory."""
    padding = -values.shape[-1] % WORD_BYTES
    padded = torch.nn.functional.pad(values, (0, padding))
    return padded.clone(memory_format=torch.contiguous_format).view(torch.int32)


def matrix_tensors(
    name: str, bit: int, codes: Tensor, scales: Tensor, zeros: Tensor | None
) -> Iterator[tuple[str, Tensor]]:
    """From one matrix in the moe_wna16 layout, which packs its bits in the same order."""
    rows, row_bytes = codes.shape
    yield f"{name}.weight_packed", _words(codes)
    yield f"{name}.weight_scale", scales.clone()
    yield f"{name}.weight_shape", torch.tensor([rows, row_bytes * 8 // bit])
    if zeros is not None:
        yield f"{name}.weight_zero_point", _words(zeros.T).T.contiguous()


def _config_group(scheme: Scheme, targets: list[str]) -> Settings:
    weights: Settings = {"type": "int", "num_bits": scheme.bit, "symmetric": scheme.symmetric}
    if scheme.group_size == WHOLE_ROW:
        weights |= {"strategy": "channel", "group_size": None}
    else:
        weights |= {"strategy": "group", "group_size": scheme.group_size}
    return {"targets": targets, "weights": weights}


def settings(schemes: dict[str, Scheme], whole: Collection[str]) -> Settings:
    """`schemes` has each matrix that was rounded, and `whole` the linear layers that were not."""
    (scheme,) = set(schemes.values())
    return {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "quantization_status": "compressed",
        "config_groups": {"group_0": _config_group(scheme, ["Linear"])},
        "ignore": sorted(whole),
    }
