"""What holds for the scheduler and the page pool, whatever happens in whatever order."""

from collections import Counter

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from opyard._engine.pages import PAGE_SIZE, pages_for
from opyard._engine.scheduler import Scheduler, Sequence

from .simulation import Simulation

LONGEST_PROMPT, LONGEST_ANSWER = 4 * PAGE_SIZE, 2 * PAGE_SIZE
LONGEST = LONGEST_PROMPT + LONGEST_ANSWER
# The last two differ only in their first page.
STEMS = [[0] * LONGEST_PROMPT, [1] * LONGEST_PROMPT, [2] + [1] * (LONGEST_PROMPT - 1)]
REQUESTS = st.tuples(
    st.sampled_from(STEMS),
    st.integers(1, LONGEST_PROMPT) | st.sampled_from([PAGE_SIZE, 2 * PAGE_SIZE, LONGEST_PROMPT]),
    st.integers(1, LONGEST_ANSWER),
)


class Calls(RuleBasedStateMachine):
    """Calls take turns at one small pool, as they do in `Engine.take_turn`."""

    @initialize(spare_pages=st.integers(0, 6), retained=st.none() | st.integers(0, 8))
    def start(self, spare_pages, retained):
        self.simulation = Simulation(pages_for(LONGEST) + spare_pages, retained)
        self.pool = self.simulation.pool
        self.calls, self.holder = [], None
        self.final_lengths = {}

    def unfinished(self):
        return [call for call in self.calls if not call.is_done]

    def take_turn(self, call):
        if self.holder is not call:
            self.pool.release_all()
            call.restart()
            self.holder = call

    def step(self, call):
        """No sequence starves, since each step advances the oldest, which then keeps its pages."""
        oldest = (call.running or call.waiting)[0]
        first_chunk = self.simulation.step(call, self.final_lengths)[0]
        assert first_chunk.sequence is oldest and first_chunk.stop > first_chunk.start
        is_finished = len(oldest.token_ids) == self.final_lengths[oldest]
        assert is_finished or call.running[0] is oldest

    def step_ahead(self, call):
        """As on a GPU, it is scheduled before the last tokens are known. False if it cannot be."""
        if any(sequence.computed != len(sequence.token_ids) - 1 for sequence in call.running):
            return False
        drawn = [sequence.token_ids.pop() for sequence in call.running]
        chunks = call.schedule_ahead()
        for sequence, token_id in zip(call.running, drawn, strict=True):
            sequence.token_ids.append(token_id)
        self.simulation.finish_step(call, chunks, self.final_lengths)
        return bool(chunks)

    @rule(
        requests=st.lists(REQUESTS, min_size=1, max_size=5),
        step_tokens=st.sampled_from([3, 17, 200]),
        reuses_pages=st.booleans(),
    )
    def a_call_arrives(self, requests, step_tokens, reuses_pages):
        sequences = []
        for stem, prompt_tokens, new_tokens in requests:
            sequences.append(Sequence(stem[:prompt_tokens], reuses_pages))
            self.final_lengths[sequences[-1]] = prompt_tokens + new_tokens
        self.calls.append(Scheduler(self.pool, sequences, step_tokens))

    @precondition(unfinished)
    @rule(data=st.data(), steps=st.integers(1, 40), runs_ahead=st.booleans())
    def a_call_runs(self, data, steps, runs_ahead):
        call = data.draw(st.sampled_from(self.unfinished()))
        self.take_turn(call)
        for _ in range(steps):
            if call.is_done:
                return
            if not (runs_ahead and self.step_ahead(call)):
                self.step(call)
            self.pages_are_held_and_shared_rightly()

    @precondition(lambda self: self.holder and self.holder.running)
    @rule(data=st.data())
    def a_sequence_stops_early(self, data):
        self.holder.finish(data.draw(st.sampled_from(self.holder.running)))

    @precondition(unfinished)
    @rule(data=st.data(), is_in_a_step=st.booleans())
    def a_call_is_cancelled(self, data, is_in_a_step):
        call = data.draw(st.sampled_from(self.unfinished()))
        if is_in_a_step:
            self.take_turn(call)
            self.simulation.compute(call.schedule())
        if self.holder is call:
            self.pool.release_all()
            self.holder = None
        self.calls.remove(call)

    @invariant()
    def pages_are_held_and_shared_rightly(self):
        running = self.holder.running if self.holder else []
        holders = Counter(page for sequence in running for page in sequence.pages)
        assert self.pool.free == self.pool.size - len(holders)
        assert all(self.pool.is_held(page) for page in holders)
        for sequence in running:
            still_to_write = sequence.pages[sequence.computed // PAGE_SIZE :]
            assert all(holders[page] == 1 for page in still_to_write)

    def teardown(self):
        for call in self.unfinished():
            self.take_turn(call)
            while not call.is_done:
                self.step(call)
            assert self.pool.free == self.pool.size
        # A page that is on no list would be missed only here.
        self.pool.release_all()
        assert len({self.pool.take() for _ in range(self.pool.size)}) == self.pool.size


def test_no_page_leaks_or_is_shared_wrongly_and_no_sequence_starves(request):
    run_state_machine_as_test(
        Calls,
        settings=settings(
            max_examples=10 * request.config.option.examples,
            stateful_step_count=20,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
