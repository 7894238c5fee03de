"""What the runner does on the CPU alone: int8 activations, replayed steps and a team of threads."""

import pytest
import torch

import opyard
from opyard import _native
from opyard._engine.rotary_table import RotaryTable

from ..logits import largest_error
from .cases import FAMILIES, save_case
from .comparison import TOKENS


def logits_by(llm, tokens, step_tokens, threads):
    llm._engine.step_tokens, before = step_tokens, torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        return llm.logits(tokens)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("case", [*FAMILIES, "deepseek_v3-real-heads"])
def test_replayed_steps_give_the_bits_of_a_whole_prompt(tmp_path, case):
    save_case(tmp_path, case)
    llm = opyard.LLM(tmp_path, activations="int8")
    tokens = torch.randint(llm.vocab_size, (TOKENS,)).tolist()
    replayed = logits_by(llm, tokens, step_tokens=1, threads=3)
    assert llm._engine.graphs._steps, "no step was recorded"
    assert torch.equal(replayed, logits_by(llm, tokens, step_tokens=TOKENS, threads=1))


def test_int8_activations_change_the_logits_a_little(tmp_path):
    save_case(tmp_path, "llama")
    tokens = list(range(TOKENS))
    plain, rounded = (opyard.LLM(tmp_path, activations=each) for each in (None, "int8"))
    assert (plain.activations, rounded.activations) == (None, "int8")
    assert 0.002 < largest_error(rounded.logits(tokens), plain.logits(tokens)) < 0.06


def test_auto_says_what_it_picked(tmp_path):
    save_case(tmp_path, "llama")
    has_byte_products = _native.level_of("cpu") != "portable"
    assert opyard.LLM(tmp_path).activations == ("int8" if has_byte_products else None)
    assert opyard.LLM(tmp_path, bit=None).activations is None


def test_the_rotary_table_grows_with_the_context(tmp_path, monkeypatch):
    save_case(tmp_path, "qwen2")
    tokens = list(range(TOKENS))
    whole = opyard.LLM(tmp_path, bit=None).logits(tokens)
    monkeypatch.setattr(RotaryTable, "ROWS_AT_ONCE", 16)
    llm = opyard.LLM(tmp_path, bit=None)
    llm._engine._rotary.cos_sin[16:] = torch.nan
    assert torch.equal(logits_by(llm, tokens, step_tokens=1, threads=1), whole)
