"""The loops behind `generate`, `stream` and `logits`."""

from collections.abc import Callable, Generator, Iterator

from torch import Tensor

from .completion import Completion, Request
from .engine import Engine
from .graphs import DecodeGraphs
from .recordings import RecordedLogits
from .sampler import Draw, Sampler
from .sampling import Sampling
from .scheduler import Chunk, Scheduler, Sequence

LOGIT_ROWS = 512  # the most rows of logits that one step computes


class Generation:
    """Continues the prompts of one call."""

    def __init__(self, engine: Engine, requests: list[Request], sampling: Sampling) -> None:
        self._engine, self._requests = engine, requests
        self._scheduler = engine.new_scheduler(requests)
        self._sampler = Sampler(sampling, engine.device)
        self._logits: Callable[[Tensor], Tensor] = engine.decoder.logits
        if engine.device.type == "cpu":
            self._logits = RecordedLogits(self._logits)
        self._has_penalties = sampling.has_penalties
        self._next_draw: Draw | None = None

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
        draw, self._next_draw = self._next_draw, None
        # A step that was started ahead is void if another call has taken the pages since.
        if draw is None or not self._scheduler.running:
            draw = self._start_step()
        if draw is None:
            return
        chunks_ahead = self._start_step_after(draw)
        for request, token_id in zip(draw.requests, draw.token_ids(), strict=True):
            if request.result.finish_reason is not None:  # it ended after this step was started
                continue
            request.add(token_id)
            if request.result.finish_reason is not None:
                self._scheduler.finish(request)
        self._scheduler.commit([chunk for chunk in chunks_ahead if chunk.sequence.pages])

    def _start_step(self) -> Draw | None:
        chunks, hidden_states = self._engine.step(self._scheduler, last_only=True)
        # Only a step's last chunk can leave its sequence unfinished.
        if not chunks[-1].is_last:
            chunks, hidden_states = chunks[:-1], hidden_states[:-1]
        return self._draw(hidden_states, chunks) if chunks else None

    def _start_step_after(self, draw: Draw) -> list[Chunk]:
        """Queues the next step before these tokens reach the host, so the device never waits.

        A token that ends its sequence wastes that sequence's row of the step.
        """
        graphs, running = self._engine.graphs, self._scheduler.running
        if not isinstance(graphs, DecodeGraphs) or self._has_penalties:
            return []
        if draw.requests != running or not all(request.has_room_for_two for request in running):
            return []
        chunks = self._scheduler.schedule_ahead()
        if chunks:
            self._next_draw = self._draw(graphs.run(chunks, draw.tokens), chunks)
        return chunks

    def _draw(self, hidden_states: Tensor, chunks: list[Chunk]) -> Draw:
        requests = self._scheduler.running[: len(chunks)]
        lengths = [chunk.stop for chunk in chunks]
        return self._sampler.draw(self._logits(hidden_states), requests, lengths)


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
        # If another call has overwritten its pages, the earlier tokens are recomputed first.
        while True:
            [chunk], hidden_states = engine.step(scheduler, last_only=False)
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
