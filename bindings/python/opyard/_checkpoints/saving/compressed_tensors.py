"""The tensors and settings of compressed-tensors' `pack-quantized` format."""

import re
from collections.abc import Collection, Iterator

import torch
from torch import Tensor

from ..._nn.quantize import WHOLE_ROW
from ..methods.base import Scheme
from ..methods.settings import Settings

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


def _targets(schemes: dict[str, Scheme]) -> dict[Scheme, list[str]]:
    """Matrices of one scheme whose names differ only in their numbers get one pattern."""
    distinct = set(schemes.values())
    # The class Linear leaves out a head and an embedding, which only a mixed plan rounds.
    if len(distinct) == 1 and all(scheme.symmetric for scheme in distinct):
        return {distinct.pop(): ["Linear"]}
    by_pattern: dict[str, list[str]] = {}
    for name in schemes:
        pattern = r"\d+".join(map(re.escape, re.split(r"(?<=\.)\d+(?=\.)", name)))
        by_pattern.setdefault(pattern, []).append(name)
    targets: dict[Scheme, list[str]] = {scheme: [] for scheme in schemes.values()}
    for pattern, names in by_pattern.items():
        if len(names) > 1 and len({schemes[name] for name in names}) == 1:
            targets[schemes[names[0]]].append(f"re:{pattern}$")
        else:
            for name in names:
                targets[schemes[name]].append(name)
    return targets


def settings(schemes: dict[str, Scheme], unrounded: Collection[str]) -> Settings:
    """`schemes` has each matrix that was rounded, and `unrounded` the other linear layers."""
    groups = (_config_group(scheme, targets) for scheme, targets in _targets(schemes).items())
    return {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "quantization_status": "compressed",
        "config_groups": {f"group_{number}": group for number, group in enumerate(groups)},
        "ignore": sorted(unrounded),
    }
