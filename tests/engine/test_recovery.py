"""Errors, Ctrl-C, abandoned streams and threads. The `llm` fixture checks that pages end free."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count, zip_longest

import pytest
import torch

import opyard
from opyard import _operators

from ..edits import edit_config, edit_tensor
from ..models.cases import save_case

SETTINGS = dict(max_tokens=24, temperature=1.0, seed=1)


def is_all_free(llm):
    return llm._engine.pool.free == llm._engine.pool.size


def test_an_error_within_a_step(llm, monkeypatch):
    prompts = ["a" * 40, "b"]
    attention, calls = _operators.paged_attention, count()

    def fail_in_the_first_layer(*arguments, **keywords):
        if next(calls) == 0:
            raise opyard.DeviceError("planted")
        attention(*arguments, **keywords)

    monkeypatch.setattr(_operators, "paged_attention", fail_in_the_first_layer)
    with pytest.raises(opyard.DeviceError, match="planted"):
        llm.generate(prompts, **SETTINGS)
    assert is_all_free(llm)
    results = llm.generate(prompts, **SETTINGS)
    assert results[0].cached_tokens == 0, "pages that the second layer never wrote were reused"
    assert results == llm.generate(prompts, **SETTINGS)


def test_activations_that_overflow_are_an_error_and_no_answer(tmp_path):
    save_case(tmp_path, "qwen2", torch.float16)
    large = edit_tensor("model.layers.0.post_attention_layernorm.weight", lambda norm: norm * 1e4)
    large(tmp_path)
    llm = opyard.LLM(tmp_path)
    with pytest.raises(opyard.Error, match=r"logits are NaN; .* bfloat16"):
        llm.generate([[1, 2, 3]])
    assert is_all_free(llm)
    edit_config(dtype="bfloat16")(tmp_path)
    assert len(opyard.LLM(tmp_path).generate([[1, 2, 3]], max_tokens=5)[0].token_ids) == 5


def interrupt_at(line_number, files):
    """A trace function that raises as Ctrl-C would, before the files' n-th line is run."""
    lines = count()

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.endswith(files):
            return None
        if event == "line" and next(lines) == line_number:
            raise KeyboardInterrupt
        return trace

    return trace


def test_ctrl_c_anywhere_in_the_bookkeeping(model_folder):
    llm = opyard.LLM(model_folder, cache_tokens=64)
    prompts = [[1] * 31, [1] * 16 + [2] * 15, [3] * 16]
    expected = llm.generate(prompts, max_tokens=3)
    earlier_trace = sys.gettrace()
    for line_number in count(0, 3):
        sys.settrace(interrupt_at(line_number, ("pages.py", "scheduler.py")))
        try:
            llm.generate(prompts, max_tokens=3)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(earlier_trace)
        assert is_all_free(llm)
        assert llm.generate(prompts, max_tokens=3) == expected
    assert line_number > 300


def test_a_stream_that_is_closed_or_dropped_frees_its_pages(llm):
    stream = llm.stream("a", **SETTINGS)
    next(stream)
    assert not is_all_free(llm)
    stream.close()
    assert is_all_free(llm) and list(stream) == []
    for _ in llm.stream("a", **SETTINGS):
        break
    assert is_all_free(llm)


def test_a_stream_that_is_left_open_keeps_no_other_call_waiting(model_folder):
    llm = opyard.LLM(model_folder, cache_tokens=64)
    [expected] = llm.generate(["a" * 30], **SETTINGS)
    stream = llm.stream("a" * 30, **SETTINGS)
    first = next(stream)
    assert len(llm.generate([[9] * 60])[0].token_ids) == 4
    assert is_all_free(llm)
    assert first + "".join(stream) == expected.text


def test_two_streams_in_turn(llm):
    streams = [llm.stream(prompt, **SETTINGS) for prompt in ("a" * 20, "b")]
    texts = ["".join(text) for text in zip(*zip_longest(*streams, fillvalue=""), strict=True)]
    assert texts == [result.text for result in llm.generate(["a" * 20, "b"], **SETTINGS)]


def test_a_stream_that_is_collected_during_a_step(llm, monkeypatch):
    expected = llm.generate(["b"], max_tokens=2)
    cycle = [llm.stream("a", **SETTINGS)]
    cycle.append(cycle)
    next(cycle[0])
    forward = llm._engine.forward

    def collect_and_go_on(*arguments):
        nonlocal cycle
        if cycle is not None:
            cycle = None
            gc.collect()
        return forward(*arguments)

    monkeypatch.setattr(llm._engine, "forward", collect_and_go_on)
    assert llm.generate(["b"], max_tokens=2) == expected


def test_threads(llm):
    def work(number):
        prompt = "abc"[number % 3] * (10 + number)
        if number % 3 == 0:
            return llm.generate([prompt], **SETTINGS)[0].text
        if number % 3 == 1:
            return "".join(llm.stream(prompt, **SETTINGS))
        return llm.logits(llm.tokenizer.encode(prompt)).tolist()

    with ThreadPoolExecutor(6) as threads:
        together = list(threads.map(work, range(12)))
    assert together == [work(number) for number in range(12)]
