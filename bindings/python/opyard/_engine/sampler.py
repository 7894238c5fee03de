"""Draws each sequence's next token from its logits."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _operators as ops
from .._runtime.errors import Error
from .batches import integers, padded_table
from .completion import Request
from .sampling import Sampling
from .transfers import Download, upload

LARGEST_TOP_K = 2**31 - 1


class Draw:
    """A token for each of some requests. The device may still be choosing them."""

    def __init__(self, requests: Sequence[Request], logits: Tensor, tokens: Tensor) -> None:
        self.requests, self.tokens = requests, tokens
        self._logits, self._download = logits, Download(tokens)

    def token_ids(self) -> list[int]:
        token_ids: list[int] = self._download.wait().tolist()
        for row, token_id in enumerate(token_ids):
            # `sample` gives token 0 for a row of NaN, so only such rows are checked.
            is_wanted = self.requests[row].result.finish_reason is None
            if token_id == 0 and is_wanted and math.isnan(self._logits[row, :1].tolist()[0]):
                raise Error(
                    "the model's logits are NaN; if its dtype is float16, its activations may "
                    "have overflowed, so set the dtype in config.json to bfloat16"
                )
        return token_ids


class Sampler:
    """The operators take each setting for each row. Here all the rows have the same."""

    def __init__(self, sampling: Sampling, device: torch.device) -> None:
        self._sampling, self._device = sampling, device
        self._settings: dict[int, dict[str, Tensor]] = {}

    def draw(self, logits: Tensor, requests: Sequence[Request], lengths: list[int]) -> Draw:
        """`lengths` counts each request's tokens, with any that has not reached the host yet."""
        settings = self._settings_for(len(requests))
        if self._sampling.has_penalties:
            history = padded_table([request.token_ids for request in requests], max(lengths))
            prompt_lengths = [request.result.prompt_tokens for request in requests]
            ops.apply_penalties(
                upload(history, self._device),
                upload(integers(prompt_lengths, torch.int32), self._device),
                upload(integers(lengths, torch.int32), self._device),
                logits,
                repetition_penalty=settings["repetition_penalty"],
                frequency_penalty=settings["frequency_penalty"],
                presence_penalty=settings["presence_penalty"],
            )
        # A draw depends only on the seed and the position, so recomputing does not change it.
        if self._sampling.temperature > 0:
            positions = upload(integers(lengths, torch.int64), self._device)
        else:
            positions = settings["unused_position"]  # greedy draws ignore it, so skip the upload
        tokens = torch.empty_like(positions)
        ops.sample(
            logits,
            settings["temperature"],
            settings["seed"],
            positions,
            tokens,
            top_k=settings["top_k"],
            top_p=settings["top_p"],
            min_p=settings["min_p"],
        )
        return Draw(requests, logits, tokens)

    def _settings_for(self, rows: int) -> dict[str, Tensor]:
        if rows not in self._settings:

            def filled(value: float, dtype: torch.dtype) -> Tensor:
                return torch.full((rows,), value, dtype=dtype, device=self._device)

            sampling = self._sampling
            penalties = "repetition_penalty", "frequency_penalty", "presence_penalty"
            settings = {
                name: filled(float(getattr(sampling, name)), torch.float32)
                for name in ("temperature", "top_p", "min_p", *penalties)
            }
            settings["top_k"] = filled(min(int(sampling.top_k), LARGEST_TOP_K), torch.int32)
            settings["seed"] = filled(int(sampling.seed or 0), torch.int64)
            settings["unused_position"] = filled(0, torch.int64)
            self._settings[rows] = settings
        return self._settings[rows]
