"""A call's sampling settings. This needs no torch, so a command can check them at once."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from .._runtime.errors import ArgumentError
from .checks import check_flag, check_integer, check_number

MAX_SETTING = 1e6  # for a temperature or a penalty, so that logits stay finite in float32


@dataclass
class Sampling:
    max_tokens: int = 64
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    seed: int | None = None
    stop: str | Sequence[str] = ()
    ignore_eos: bool = False
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0

    def __post_init__(self) -> None:
        check_integer("max_tokens", self.max_tokens, 1)
        check_number("temperature", self.temperature, 0, MAX_SETTING)
        check_integer("top_k", self.top_k, 0)
        check_number("top_p", self.top_p, 0, 1)
        if self.top_p == 0:
            raise ArgumentError("top_p: must be above 0; a temperature of 0 is greedy")
        check_number("min_p", self.min_p, 0, 1)
        check_number("repetition_penalty", self.repetition_penalty, 1 / MAX_SETTING, MAX_SETTING)
        check_number("frequency_penalty", self.frequency_penalty, -MAX_SETTING, MAX_SETTING)
        check_number("presence_penalty", self.presence_penalty, -MAX_SETTING, MAX_SETTING)
        check_flag("ignore_eos", self.ignore_eos)

        if self.seed is None:
            self.seed = secrets.randbits(63)
        check_integer("seed", self.seed, -(2**63), 2**63 - 1)

        stops = [self.stop] if isinstance(self.stop, str) else self.stop
        if not isinstance(stops, list | tuple) or not all(isinstance(s, str) and s for s in stops):
            raise ArgumentError(f"stop: expected strings that are not empty, got {self.stop!r}")
        self.stop = tuple(stops)

    @property
    def has_penalties(self) -> bool:
        penalties = self.repetition_penalty, self.frequency_penalty, self.presence_penalty
        return penalties != (1, 0, 0)
