"""The table of cosines and sines that the rotary operators read."""

import torch

from .._models.rotary import Rotary


class RotaryTable:
    """`cos_sin` has a row for each position, but `fill_to` computes them only as they are needed.

    A long context's table would otherwise take tens of megabytes, and time before the first token.
    """

    ROWS_AT_ONCE = 4096

    def __init__(self, rotary: Rotary, positions: int, device: torch.device) -> None:
        # Never 16 bits: bfloat16 cannot tell position 256 from 257.
        self._frequencies = torch.tensor(rotary.frequencies, dtype=torch.float32, device=device)
        self._magnitude, self._filled = rotary.magnitude, 0
        self.cos_sin = self._frequencies.new_empty(positions, 2 * len(rotary.frequencies))

    def fill_to(self, end: int) -> None:
        while self._filled < min(end, len(self.cos_sin)):
            rows = self.cos_sin[self._filled :][: self.ROWS_AT_ONCE]
            stop = self._filled + len(rows)
            positions = torch.arange(self._filled, stop, dtype=torch.float32, device=rows.device)
            angles = positions.outer(self._frequencies)
            torch.cat([angles.cos(), angles.sin()], dim=1, out=rows).mul_(self._magnitude)
            self._filled = stop
