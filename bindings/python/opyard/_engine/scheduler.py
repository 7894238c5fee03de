"""Decides which tokens each step computes, and which pages hold them."""

from collections import deque
from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

from .pages import PAGE_SIZE, PagePool, page_digest, pages_for

MAX_SEQUENCES = 128  # in one step


class Sequence:
    """A prompt and its continuation. The first `computed` tokens are in the cache, in `pages`."""

    def __init__(self, token_ids: list[int], reuses_pages: bool = True) -> None:
        self.token_ids = token_ids
        self.reuses_pages = reuses_pages
        self.pages: list[int] = []
        self.computed = 0
        self.cached_tokens: int | None = None  # how many were in the cache when it first started
        self._digests: list[bytes] = []

    def digest(self, page_number: int) -> bytes:
        for number in range(len(self._digests), page_number + 1):
            previous = self._digests[-1] if self._digests else b""
            start = number * PAGE_SIZE
            self._digests.append(page_digest(previous, self.token_ids[start : start + PAGE_SIZE]))
        return self._digests[page_number]


class Chunk(NamedTuple):
    """The tokens of one sequence that a step computes."""

    sequence: Sequence
    start: int
    stop: int

    @property
    def is_last(self) -> bool:
        """Whether the logits of its last token give the sequence a new one."""
        return self.stop == len(self.sequence.token_ids)


S = TypeVar("S", bound=Sequence)


class Scheduler(Generic[S]):
    """First come, first served. Each sequence must fit in the pool alone.

    When pages run out, the youngest sequence is preempted: it gives up its own, and is recomputed
    later. The oldest never is, so every sequence finishes.
    """

    def __init__(self, pool: PagePool, sequences: Iterable[S], step_tokens: int) -> None:
        self._pool = pool
        self._step_tokens = step_tokens
        self.waiting = deque(sequences)
        self.running: list[S] = []  # the oldest first

    @property
    def is_done(self) -> bool:
        return not self.waiting and not self.running

    def schedule(self) -> list[Chunk]:
        """The next step, which has a chunk for each of the first sequences of `running`."""
        chunks: list[Chunk] = []
        budget = self._step_tokens
        while budget > 0 and len(chunks) < MAX_SEQUENCES:
            if len(chunks) == len(self.running) and not self._admit():
                break
            sequence = self.running[len(chunks)]
            if not self._grow(sequence):
                break
            stop = min(len(sequence.token_ids), sequence.computed + budget)
            chunks.append(Chunk(sequence, sequence.computed, stop))
            budget -= stop - sequence.computed
        return chunks

    def schedule_ahead(self) -> list[Chunk]:
        """The next decode step of each running sequence, whose token is still being drawn.

        It is empty if that would keep a sequence waiting, or take another's pages.
        """
        if self.waiting and len(self.running) < MAX_SEQUENCES:
            return []
        full = [s for s in self.running if s.computed == len(s.pages) * PAGE_SIZE]
        if len(full) > self._pool.free:
            return []
        for sequence in full:
            sequence.pages.append(self._pool.take())
        return [Chunk(s, s.computed, s.computed + 1) for s in self.running]

    def commit(self, chunks: list[Chunk]) -> None:
        """Records that the step has written these tokens to the cache."""
        for sequence, start, stop in chunks:
            sequence.computed = stop
            for number in range(start // PAGE_SIZE, stop // PAGE_SIZE):
                self._pool.publish(sequence.pages[number], sequence.digest(number))

    def finish(self, sequence: S) -> None:
        self.running.remove(sequence)
        self._pool.release(sequence.pages)
        sequence.pages = []

    def restart(self) -> None:
        """Sends every sequence back to wait, after the pool has taken back all of its pages."""
        self.waiting.extendleft(reversed(self.running))
        self.running.clear()

    def _cached_prefix(self, sequence: S) -> list[int]:
        # The last token is always computed, for its logits. A sequence that needs the logits of
        # every token reuses only the pages that it has computed itself.
        limit = len(sequence.token_ids) - 1 if sequence.reuses_pages else sequence.computed
        pages = []
        for number in range(limit // PAGE_SIZE):
            page = self._pool.find(sequence.digest(number))
            if page is None:
                break
            pages.append(page)
        return pages

    def _admit(self) -> bool:
        """Starts the first waiting sequence, if there are pages for all the tokens that it has."""
        if not self.waiting:
            return False
        sequence = self.waiting[0]
        prefix = self._cached_prefix(sequence)
        already_held = sum(self._pool.is_held(page) for page in prefix)
        if pages_for(len(sequence.token_ids)) - already_held > self._pool.free:
            return False
        for page in prefix:
            self._pool.share(page)
        # Streams that take turns would otherwise overwrite each other's pages at every turn.
        if (lost := sequence.computed // PAGE_SIZE - len(prefix)) > 0:
            self._pool.retain_more(lost)
        sequence.pages = prefix
        sequence.computed = len(prefix) * PAGE_SIZE
        if sequence.cached_tokens is None:
            sequence.cached_tokens = sequence.computed
        self.running.append(self.waiting.popleft())
        return True

    def _grow(self, sequence: S) -> bool:
        """Finds pages for all of the sequence's tokens. False means that it was preempted."""
        while len(sequence.pages) < pages_for(len(sequence.token_ids)):
            if self._pool.free > 0:
                sequence.pages.append(self._pool.take())
                continue
            youngest = self.running[-1]
            self.finish(youngest)
            self.waiting.appendleft(youngest)
            if youngest is sequence:
                return False
        return True
