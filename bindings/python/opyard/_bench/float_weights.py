"""Random FP8, MXFP4 and NVFP4 weights, with their scales arranged as in real checkpoints."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .._references.common.codes import to_e4m3
from .._references.common.formats import dequantize

BITS_PER_WEIGHT = {"fp8": 8.0, "mxfp4": 4.25, "nvfp4": 4.5}  # as a checkpoint stores them
LARGEST_GROUP, MXFP4_GROUP, NVFP4_SUBGROUP = 128, 32, 16


@dataclass(frozen=True)
class FloatWeights:
    """One projection of every expert. Its weights have a root mean square of about 0.02."""

    format: str
    shape: tuple[int, int, int]
    plain: dict[str, Tensor]  # the arguments of `pack_weights`

    @classmethod
    def random(
        cls, format: str, experts: int, rows: int, columns: int, device: torch.device
    ) -> "FloatWeights":
        def uniform(low: float, high: float, *shape: int) -> Tensor:
            return torch.empty(experts, *shape, device=device).uniform_(low, high)

        def integers(low: int, end: int, width: int) -> Tensor:
            return torch.randint(low, end, (experts, rows, width), dtype=torch.uint8, device=device)

        group_size = math.gcd(columns, LARGEST_GROUP)
        groups = columns // group_size
        if format == "fp8":  # one scale for each square block
            blocks = uniform(1e-4, 3e-4, math.ceil(rows / group_size), groups)
            reals = (100 * torch.randn(rows, columns, device=device) for _ in range(experts))
            plain = {"qweight": torch.stack(list(map(to_e4m3, reals)))}
            plain["scales"] = blocks.repeat_interleave(group_size, 1)[:, :rows].contiguous()
        elif format == "mxfp4":
            plain = {"qweight": integers(0, 256, columns // 2)}
            plain["scales"] = integers(119, 122, columns // MXFP4_GROUP)
        else:  # nvfp4, which has one float32 scale for each matrix
            plain = {"qweight": integers(0, 256, columns // 2)}
            plain["subscales"] = to_e4m3(uniform(128, 448, rows, columns // NVFP4_SUBGROUP))
            plain["scales"] = uniform(1e-5, 3e-5, 1, 1).repeat(1, rows, groups)
        return cls(format, (experts, rows, columns), plain)

    @property
    def group_size(self) -> int:
        return self.shape[2] // self.plain["scales"].shape[2]

    @property
    def block_scales(self) -> Tensor:
        """The scales of FP8 weights, one for each square block."""
        return self.plain["scales"][:, :: self.group_size].contiguous()

    def of(self, expert: int) -> dict[str, Tensor]:
        """Returns one expert's tensors."""
        return {name: tensor[expert] for name, tensor in self.plain.items()}

    def dequantize(self, expert: int) -> Tensor:
        return dequantize(self.format, self.of(expert))
