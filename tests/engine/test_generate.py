"""What `generate`, `stream` and `chat` return."""

import json
import random
import shutil

import numpy as np
import pytest
import torch

import opyard
from opyard._engine.scheduler import Scheduler

SAMPLED = dict(temperature=1.0, seed=5)


def token_ids(results):
    return [result.token_ids for result in results]


def with_eos(model_folder, tmp_path, eos_token_id):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": eos_token_id}))
    return opyard.LLM(folder)


def test_greedy_tokens_have_the_largest_logits(llm):
    prompt = llm.tokenizer.encode("Why is the sky blue?")
    [result] = llm.generate(["Why is the sky blue?"], max_tokens=30)
    logits = llm.logits(prompt + result.token_ids)[len(prompt) - 1 : -1]
    assert result.token_ids == logits.argmax(-1).tolist()
    assert (result.finish_reason, result.prompt_tokens) == ("length", len(prompt))
    assert result.text == llm.tokenizer.decode(result.token_ids).rstrip("\ufffd")
    assert result.first_token_seconds > 0 and result.tokens_per_second > 0


def test_200_prompts_in_too_small_a_pool_give_what_each_does_alone(model_folder, monkeypatch):
    draw = random.Random(0)
    stems = [draw.choices(range(250), k=40) for _ in range(5)]
    prompts = [
        draw.choice(stems)[: draw.randrange(40)] + draw.choices(range(250), k=draw.randint(1, 30))
        for _ in range(200)
    ]
    settings = dict(max_tokens=12, top_k=40, repetition_penalty=1.2, **SAMPLED)
    alone = opyard.LLM(model_folder)
    monkeypatch.setattr(alone._engine.pool, "find", lambda digest: None)
    expected = [alone.generate([prompt], **settings)[0] for prompt in prompts]

    starts, admit = [], Scheduler._admit
    monkeypatch.setattr(Scheduler, "_admit", lambda self: starts.append(admit(self)) or starts[-1])
    crowded = opyard.LLM(model_folder, cache_tokens=256)
    crowded._engine.step_tokens = 50
    results = crowded.generate(prompts, **settings)
    assert results == expected
    assert sum(starts) > 220, "few sequences were recomputed"
    assert sum(result.cached_tokens for result in results) > 200
    assert crowded._engine.pool.free == crowded._engine.pool.size == 16


def test_a_chats_second_turn_does_not_read_the_first_again(llm, model_folder):
    messages = [{"role": "user", "content": "Tell me about the sky, at some length."}]
    first = llm.chat(messages, max_tokens=5)
    assert first == llm.generate([llm.tokenizer.encode_chat(messages)], max_tokens=5)[0]
    messages += [{"role": "assistant", "content": first.text}, {"role": "user", "content": "More"}]
    second = llm.chat(messages, max_tokens=5)
    assert (first.cached_tokens, second.cached_tokens) == (0, 48)
    assert second == opyard.LLM(model_folder).chat(messages, max_tokens=5)


def test_a_seed_fixes_the_draws_wherever_the_prompt_stands(llm):
    first, other, again = token_ids(llm.generate(["a", "b", "a"], max_tokens=16, **SAMPLED))
    assert first == again != other
    assert token_ids(llm.generate(["a"], max_tokens=16, temperature=1.0, seed=6)) != [first]
    unseeded = [llm.generate(["a"], max_tokens=16, temperature=1.0) for _ in range(2)]
    assert unseeded[0] != unseeded[1]


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1.0}])
def test_each_filter_reaches_the_sampler(llm, narrow):
    [result] = llm.generate([[7]], max_tokens=12, **SAMPLED, **narrow)
    logits = llm.logits([7, *result.token_ids])[:-1]
    assert torch.equal(logits[range(12), result.token_ids], logits.amax(-1))


@pytest.mark.parametrize(
    "penalty", [{"repetition_penalty": 1.5}, {"frequency_penalty": 0.3}, {"presence_penalty": 0.9}]
)
def test_penalties(llm, penalty):
    prompt = list(range(0, 250, 5))
    [plain] = llm.generate([prompt], max_tokens=30)
    _, result = llm.generate([[1], prompt], max_tokens=30, **penalty)
    assert result != plain
    rows = llm.logits(prompt + result.token_ids)[len(prompt) - 1 : -1]
    for count, logits in enumerate(rows):
        earlier = torch.tensor(result.token_ids[:count], dtype=torch.int64)
        seen, factor = prompt + earlier.tolist(), penalty.get("repetition_penalty", 1)
        logits[seen] = torch.where(logits > 0, logits / factor, logits * factor)[seen]
        times = earlier.bincount(minlength=len(logits))
        logits -= times * penalty.get("frequency_penalty", 0)
        logits -= (times > 0) * penalty.get("presence_penalty", 0)
        assert logits.argmax() == result.token_ids[count]


def test_an_end_token_stops_one_sequence_and_not_its_neighbour(llm, model_folder, tmp_path):
    whole, neighbour = llm.generate(["a", "b"], max_tokens=10, **SAMPLED)
    end = next(token for token in whole.token_ids[3:] if token not in neighbour.token_ids)
    kept = whole.token_ids[: whole.token_ids.index(end) + 1]
    ending = with_eos(model_folder, tmp_path, [1, end])
    cut, other = ending.generate(["a", "b"], max_tokens=10, **SAMPLED)
    assert (cut.token_ids, cut.finish_reason, other) == (kept, "stop", neighbour)
    assert cut.text == llm.tokenizer.decode(kept[:-1]).rstrip("\ufffd")
    assert ending.generate(["a"], max_tokens=10, ignore_eos=True, **SAMPLED) == [whole]


def test_a_stream_gives_the_same_text_and_stops_at_the_same_place(llm):
    [whole] = llm.generate(["a"], max_tokens=40, **SAMPLED)
    stream = llm.stream("a", max_tokens=40, **SAMPLED)
    pieces = list(stream)
    assert "".join(pieces) == whole.text and len(pieces) > 10 and stream.result == whole

    stop = whole.text[15:18]
    [cut] = llm.generate(["a"], max_tokens=40, stop=["never", stop], **SAMPLED)
    assert (cut.text, cut.finish_reason) == (whole.text.partition(stop)[0], "stop")
    assert len(cut.token_ids) < 40
    assert "".join(llm.stream("a", max_tokens=40, stop=stop, **SAMPLED)) == cut.text


def test_an_answer_ends_with_the_context(model_folder):
    llm = opyard.LLM(model_folder, max_context=32, cache_tokens=32)
    results = llm.generate([[1] * 31, [2] * 20], max_tokens=10**12)
    assert [(len(r.token_ids), r.finish_reason) for r in results] == [(1, "length"), (12, "length")]
    assert llm.logits([1] * 32).shape == (32, llm.vocab_size)


def test_token_ids_need_no_tokenizer(llm, model_folder, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "bare", ignore=shutil.ignore_patterns("tok*"))
    bare, prompt = opyard.LLM(folder), [3, 4, 5]
    results = bare.generate([prompt, np.array(prompt), torch.tensor(prompt), range(3, 6)], 4)
    assert token_ids(results) == token_ids(llm.generate([prompt], 4)) * 4
    assert results[0].text == "" and prompt == [3, 4, 5]
    assert bare.generate([]) == []
    for call in (
        lambda: bare.generate(["a"]),
        lambda: bare.generate([prompt], stop="a"),
        lambda: bare.stream(prompt),
        lambda: bare.chat([{"role": "user", "content": "a"}]),
    ):
        with pytest.raises(opyard.ArgumentError, match=r"has no tokenizer\.json"):
            call()


def test_logits_in_chunks_survive_another_call_that_takes_their_pages(model_folder):
    llm = opyard.LLM(model_folder, cache_tokens=128)
    llm._engine.step_tokens = 40
    tokens, chunks = list(range(100)), []
    for number, chunk in enumerate(llm.logits_in_chunks(tokens)):
        chunks.append(chunk)
        llm.generate([[number] * 100], max_tokens=1)
    assert len(chunks) > 2 and torch.equal(torch.cat(chunks), llm.logits(tokens))
