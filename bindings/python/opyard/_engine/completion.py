"""One prompt's continuation: when it ends, and what the user gets."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Literal

from .sampling import Sampling
from .scheduler import Sequence
from .text import TextStream


@dataclass
class Completion:
    """`token_ids` includes the token that ended it. `text` has no stop string or special token."""

    text: str = ""
    token_ids: list[int] = field(default_factory=list)
    finish_reason: Literal["stop", "length"] | None = None
    prompt_tokens: int = 0
    # These describe the run and not its result, so two completions can be equal without them.
    cached_tokens: int = field(default=0, compare=False)  # prompt tokens found in the cache
    first_token_seconds: float | None = field(default=None, compare=False)
    tokens_per_second: float | None = field(default=None, compare=False)  # after the first


class Request(Sequence):
    """A sequence that fills in a `Completion` as its tokens come."""

    def __init__(
        self,
        prompt: list[int],
        sampling: Sampling,
        max_context: int,
        eos_ids: Collection[int],
        decode: Callable[[list[int]], str] | None,
    ) -> None:
        super().__init__(prompt)
        self.result = Completion(prompt_tokens=len(prompt))
        self._final_length = min(len(prompt) + sampling.max_tokens, max_context)
        self._eos_ids = () if sampling.ignore_eos else eos_ids
        self._text = None if decode is None else TextStream(decode, tuple(sampling.stop))
        self._start_time = time.perf_counter()

    @property
    def has_room_for_two(self) -> bool:
        """Whether it is unfinished, and its length allows at least two more tokens."""
        return self.result.finish_reason is None and len(self.token_ids) + 1 < self._final_length

    def add(self, token_id: int) -> None:
        result = self.result
        self.token_ids.append(token_id)
        result.token_ids.append(token_id)
        self._record_speed()

        if token_id in self._eos_ids:
            result.finish_reason = "stop"
        elif len(self.token_ids) == self._final_length:
            result.finish_reason = "length"
        if self._text is not None:
            self._update_text(self._text, token_id)

    def _update_text(self, text: TextStream, token_id: int) -> None:
        if token_id not in self._eos_ids:
            text.add(token_id)
        if text.has_stopped:
            self.result.finish_reason = "stop"
        if self.result.finish_reason is not None:
            text.finish()
        self.result.text = text.text

    def _record_speed(self) -> None:
        result = self.result
        seconds = time.perf_counter() - self._start_time
        if result.first_token_seconds is None:
            result.first_token_seconds = seconds
            result.cached_tokens = self.cached_tokens or 0
        else:
            later_tokens = len(result.token_ids) - 1
            result.tokens_per_second = later_tokens / (seconds - result.first_token_seconds)
