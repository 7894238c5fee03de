"""What a step does: its operators, and its replay as a graph."""

from itertools import zip_longest

import pytest
import torch

import opyard
from opyard._engine.graphs import DecodeGraphs, padded_shape
from opyard._engine.scheduler import MAX_SEQUENCES

from ..models.cases import save_case

# They allocate, view or copy.
NO_ARITHMETIC = {
    *("empty", "empty_like", "empty_strided", "new_empty"),
    *("view", "flatten", "_reshape_alias", "as_strided", "split_with_sizes", "unsqueeze"),
    *("slice", "select", "detach"),
    *("to", "_to_copy", "copy_", "cat", "narrow", "resolve_conj", "resolve_neg", "is_neg"),
}


@pytest.mark.parametrize(
    ("case", "bit"), [("granitemoe", 4), ("olmoe", None), ("qwen2_moe", 4), ("deepseek_v3", 4)]
)
def test_steps_have_no_torch_arithmetic(tmp_path, device, case, bit):
    save_case(tmp_path, case)
    llm = opyard.LLM(tmp_path, device, bit)
    settings = dict(max_tokens=4, temperature=1.0, top_k=5, top_p=0.9, repetition_penalty=1.1)
    llm.generate([[1, 2], [3]], **settings)  # any graph is captured now
    with torch.autograd.profiler.profile() as profile:
        llm.generate([[1, 2], [3]], **settings)
    called = [e.name[6:] for e in profile.function_events if e.name.startswith("aten::")]
    assert "new_empty" in called
    # A call fills the tensors of its nine sampling settings once.
    assert called.count("fill_") == 9
    assert set(called) - NO_ARITHMETIC == {"full", "fill_"}


class RunAgain(DecodeGraphs):
    """Like a CUDA graph, its replay sees only the tensors of the capture, and has one output."""

    def _capture(self, inputs):
        result = self._forward(inputs).fill_(torch.nan)
        return result, lambda: result.copy_(self._forward(inputs))


def test_padded_batches_give_the_same_tokens(model_folder, monkeypatch):
    monkeypatch.setattr("opyard._engine.graphs.NARROWEST_TABLE", 1)
    padded = opyard.LLM(model_folder, max_context=48)
    graphs = padded._engine.graphs = RunAgain(padded._engine.forward, padded.device)
    # They reach the end of the context one after another. The last to end holds page 0.
    prompts = [[number] * (1 + 3 * number) for number in range(11)]
    expected = opyard.LLM(model_folder, max_context=48).generate(prompts, temperature=1.0, seed=0)
    assert padded.generate(prompts, temperature=1.0, seed=0) == expected
    assert {rows for rows, _ in graphs._graphs} == {1, 2, 4, 8, 16}
    assert {width for _, width in graphs._graphs} == {2, 4}


def running_ahead(folder, **keywords):
    llm = opyard.LLM(folder, **keywords)
    llm._engine.graphs = RunAgain(llm._engine.forward, llm.device)
    return llm


@pytest.mark.parametrize("cache_tokens", [None, 96])
def test_steps_that_run_ahead_of_an_end_change_nothing(model_folder, cache_tokens, monkeypatch):
    prompts = [[number] * (1 + 5 * number) for number in range(6)]
    settings = dict(max_tokens=40, temperature=1.0, seed=0)
    plain = opyard.LLM(model_folder)
    ahead = running_ahead(model_folder, cache_tokens=cache_tokens)
    answers = plain.generate(prompts, **settings, ignore_eos=True)
    plain._eos_ids = ahead._eos_ids = frozenset(answers[n].token_ids[9 * n] for n in range(4))
    run, given_tokens = ahead._engine.graphs.run, []

    def run_and_note(chunks, token_ids=None):
        given_tokens.append(token_ids is not None)
        return run(chunks, token_ids)

    monkeypatch.setattr(ahead._engine.graphs, "run", run_and_note)
    expected = plain.generate(prompts, **settings)
    assert len({len(result.token_ids) for result in expected}) > 2
    for _ in range(2):  # the second call reads the pages that the first one published
        assert ahead.generate(prompts, **settings) == expected
        assert ahead._engine.pool.free == ahead._engine.pool.size
    assert any(given_tokens)


def test_streams_that_run_ahead_take_turns(model_folder):
    settings = dict(max_tokens=30, temperature=1.0, seed=1)
    llm, prompts = running_ahead(model_folder), ["a" * 20, "b"]
    streams = [llm.stream(prompt, **settings) for prompt in prompts]
    texts = ["".join(text) for text in zip(*zip_longest(*streams, fillvalue=""), strict=True)]
    assert texts == [r.text for r in opyard.LLM(model_folder).generate(prompts, **settings)]


def test_there_are_few_shapes_and_each_holds_its_batch():
    sizes = [(rows, width) for rows in range(1, MAX_SEQUENCES + 1) for width in (1, 128, 129, 256)]
    shapes = [padded_shape(*size) for size in sizes]
    for (rows, width), (padded_rows, padded_width) in zip(sizes, shapes, strict=True):
        assert rows <= padded_rows < rows + 8 and width <= padded_width
    assert len(set(shapes)) == 19 * 2


def test_a_crowded_batch_on_each_device(tmp_path, device):
    """A GPU's rounding depends on the batch, so each token need only be about the best."""
    save_case(tmp_path, "qwen2")
    llm = opyard.LLM(tmp_path, device, max_context=64, cache_tokens=400)
    prompts = [torch.randint(96, (1 + 5 * number,)).tolist() for number in range(11)]
    for prompt, result in zip(prompts, llm.generate(prompts), strict=True):
        logits = llm.logits(prompt + result.token_ids)[len(prompt) - 1 : -1].cpu()
        chosen = logits[range(len(logits)), result.token_ids]
        assert len(chosen) == 64 - len(prompt)
        assert (logits.amax(-1) - chosen).max() < 0.03 * logits.std()
    if device.type == "cuda" and "nvidia" in opyard.platforms():
        assert len(llm._engine.graphs._graphs) >= 4


def test_a_context_that_outgrows_its_first_graph(tmp_path, device, monkeypatch):
    monkeypatch.setattr("opyard._engine.graphs.NARROWEST_TABLE", 1)
    save_case(tmp_path, "llama")
    llm = opyard.LLM(tmp_path, device)
    [result] = llm.generate([[5]], max_tokens=100)
    logits = llm.logits([5, *result.token_ids])[:-1].cpu()
    assert (logits.amax(-1) - logits[range(100), result.token_ids]).max() < 0.03 * logits.std()
