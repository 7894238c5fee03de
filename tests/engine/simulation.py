"""Runs the scheduler and the page pool with a list in the place of a model's cache."""

from opyard._engine.pages import PAGE_SIZE, PagePool
from opyard._engine.scheduler import Scheduler, Sequence


class Simulation:
    """A slot of its cache holds a hash of a token's whole prefix, on which real keys depend."""

    def __init__(self, pages, retained=None):
        self.pool = PagePool(pages, retained)
        self.cache = [None] * (pages * PAGE_SIZE)
        self.computed_tokens = 0

    def compute(self, chunks):
        """Writes the chunks' slots, and checks that each earlier token's slot is as it was left."""
        for sequence, start, stop in chunks:
            prefix = 0
            for position, token in enumerate(sequence.token_ids[:stop]):
                prefix = hash((prefix, token))
                slot = sequence.pages[position // PAGE_SIZE] * PAGE_SIZE + position % PAGE_SIZE
                if position >= start:
                    self.cache[slot] = prefix
                assert self.cache[slot] == prefix
            self.computed_tokens += stop - start

    def step(self, scheduler, final_lengths):
        chunks = scheduler.schedule()
        assert chunks, "no sequence can make progress"
        self.finish_step(scheduler, chunks, final_lengths)
        return chunks

    def finish_step(self, scheduler, chunks, final_lengths):
        self.compute(chunks)
        scheduler.commit(chunks)
        for sequence in [chunk.sequence for chunk in chunks if chunk.is_last]:
            sequence.token_ids.append(hash(tuple(sequence.token_ids)) % 3)
            if len(sequence.token_ids) == final_lengths[sequence]:
                scheduler.finish(sequence)
        held = {page for sequence in scheduler.running for page in sequence.pages}
        assert self.pool.free == self.pool.size - len(held)

    def run(self, prompts, new_tokens=1, step_tokens=64):
        sequences = [Sequence(list(prompt)) for prompt in prompts]
        final_lengths = {s: len(s.token_ids) + new_tokens for s in sequences}
        scheduler = Scheduler(self.pool, sequences, step_tokens)
        self.steps = []
        while not scheduler.is_done:
            self.steps.append(self.step(scheduler, final_lengths))
        assert self.pool.free == self.pool.size
        return sequences
