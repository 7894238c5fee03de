"""The loops behind `generate`, `stream` and `logits`."""

from collections.abc import Generator, Iterator
from itertools import accumulate

import torch
from torch import Tensor

from .. import _operators as ops
from .batches import integers, upload
from .completion import Completion, Request
from .engine import Engine
from .sampler import Sampler
from .sampling import Sampling
from .scheduler import Scheduler, Sequence

LOGIT_ROWS = 512  # the most that one step computes


class Generation:
    """Continues the prompts of one call."""

    def __init__(self, engine: Engine, requests: list[Request], sampling: Sampling) -> None:
        self._engine, self._requests = engine, requests
        self._scheduler = engine.new_scheduler(requests)
        self._sampler = Sampler(sampling, engine.device)

    def run(self) -> None:
        def finish_all() -> None:
            while not self._scheduler.is_done:
                self._step()

        self._engine.take_turn(self._scheduler, finish_all)

    def texts(self) -> Generator[str, None, None]:
        """Yields the first request's text as it grows. Other calls may run between two pieces."""
        result, given = self._requests[0].result, 0

        def find_more_text() -> None:
            while not self._scheduler.is_done and len(result.text) == given:
                self._step()

        try:
            while not self._scheduler.is_done:
                self._engine.take_turn(self._scheduler, find_more_text)
                if new := result.text[given:]:
                    given += len(new)
                    yield new
        finally:
            self._engine.abandon(self._scheduler)

    def _step(self) -> None:
        chunks, hidden_states = self._engine.step(self._scheduler)
        ends = accumulate(chunk.stop - chunk.start for chunk in chunks)
        rows = [end - 1 for end, chunk in zip(ends, chunks, strict=True) if chunk.is_last]
        if not rows:
            return
        if len(rows) < len(hidden_states):
            hidden_states = _gather(hidden_states, rows)
        # Only a step's last chunk can leave its sequence unfinished.
        requests = self._scheduler.running[: len(rows)]
        token_ids = self._sampler(self._engine.decoder.logits(hidden_states), requests)
        for request, token_id in zip(requests, token_ids, strict=True):
            request.add(token_id)
            if request.result.finish_reason is not None:
                self._scheduler.finish(request)


def _gather(hidden_states: Tensor, rows: list[int]) -> Tensor:
    gathered = hidden_states.new_empty(len(rows), hidden_states.shape[1])
    ops.embedding(upload(integers(rows, torch.int64), gathered.device), hidden_states, gathered)
    return gathered


class Stream(Iterator[str]):
    """An answer's text, piece by piece. `result` holds all that has come so far."""

    def __init__(self, texts: Generator[str, None, None], result: Completion) -> None:
        self._texts = texts
        self.result = result

    def __next__(self) -> str:
        return next(self._texts)

    def close(self) -> None:
        """Ends it early. Dropping the last reference to it does the same."""
        self._texts.close()


def logits_in_chunks(engine: Engine, token_ids: list[int]) -> Iterator[Tensor]:
    sequence = Sequence(token_ids, reuses_pages=False)
    scheduler = Scheduler(engine.pool, [sequence], min(engine.step_tokens, LOGIT_ROWS))
    given = 0

    def next_logits() -> Tensor:
        # If another call has overwritten its pages, the steps go over old ground first.
        while True:
            [chunk], hidden_states = engine.step(scheduler)
            if chunk.is_last:
                scheduler.finish(sequence)
            if chunk.stop > given:
                return engine.decoder.logits(hidden_states[given - chunk.start :])

    try:
        while given < len(token_ids):
            logits = engine.take_turn(scheduler, next_logits)
            given += len(logits)
            yield logits
    finally:
        engine.abandon(scheduler)
