"""What the scheduler and the page pool do in particular cases."""

from opyard._engine.pages import PAGE_SIZE
from opyard._engine.scheduler import MAX_SEQUENCES, Scheduler, Sequence

from .simulation import Simulation


def test_a_long_prompt_is_cut_into_chunks_that_share_steps_with_decoding():
    simulation = Simulation(pages=20)
    simulation.run([[1] * 4, [2] * 100], new_tokens=3, step_tokens=40)
    assert [[(chunk.start, chunk.stop) for chunk in step] for step in simulation.steps] == [
        [(0, 4), (0, 36)],
        [(4, 5), (36, 75)],
        [(5, 6), (75, 100)],
        [(100, 101)],
        [(101, 102)],
    ]


def test_a_step_has_a_limited_number_of_sequences():
    simulation = Simulation(pages=300)
    simulation.run([[n] for n in range(MAX_SEQUENCES + 5)], step_tokens=1000)
    assert [len(step) for step in simulation.steps] == [MAX_SEQUENCES, 5]


def test_a_second_turn_reads_only_what_is_new():
    simulation = Simulation(pages=20)
    [first] = simulation.run([range(40)], new_tokens=10)
    before = simulation.computed_tokens
    [second] = simulation.run([[*first.token_ids, 7, 7]])
    assert second.cached_tokens == 48
    assert simulation.computed_tokens - before == 4


def test_a_repeated_prompt_still_computes_its_last_token():
    simulation = Simulation(pages=20)
    simulation.run([range(32)])
    assert simulation.run([range(32)])[0].cached_tokens == 16


def test_a_page_is_not_reused_after_a_different_prefix():
    simulation = Simulation(pages=20)
    simulation.run([[1] * 16 + [5] * 17, [2] * 16 + [6] * 17])
    assert simulation.run([[1] * 16 + [6] * 17])[0].cached_tokens == 16


def test_the_prefix_used_longest_ago_is_overwritten_first_and_from_its_end():
    simulation = Simulation(pages=5)
    for token in 1, 2, 1:
        simulation.run([[token] * 33])
    simulation.run([[3] * 17])
    assert simulation.run([[1] * 33])[0].cached_tokens == 32
    assert simulation.run([[2] * 33])[0].cached_tokens == 16


def test_old_prefixes_do_not_spread_over_the_whole_pool():
    simulation = Simulation(pages=100, retained=6)
    for token in range(20):
        simulation.run([[token] * 40])
    assert not any(simulation.cache[6 * PAGE_SIZE :])
    simulation.run([range(100 * PAGE_SIZE)], step_tokens=1000)


def test_calls_that_take_turns_soon_stop_overwriting_each_other():
    simulation = Simulation(pages=100, retained=6)
    sequences = [Sequence([token] * 160) for token in (1, 2)]
    schedulers = [Scheduler(simulation.pool, [sequence], 1000) for sequence in sequences]
    for scheduler in schedulers * 30:
        simulation.pool.release_all()
        scheduler.restart()
        simulation.step(scheduler, dict.fromkeys(sequences, 1000))
    # Each turn computes a page that is not full again, but the prompts are read at most twice.
    assert simulation.computed_tokens < 4 * 160 + 60 * PAGE_SIZE


def test_sequences_are_recomputed_when_pages_run_out():
    prompts = [[token] * 10 for token in range(4)]
    roomy, tight = Simulation(pages=100), Simulation(pages=4)
    expected = [sequence.token_ids for sequence in roomy.run(prompts, new_tokens=50)]
    assert [sequence.token_ids for sequence in tight.run(prompts, new_tokens=50)] == expected
    assert tight.computed_tokens > roomy.computed_tokens
