"""`opyard generate`."""

import io
import json
import re

import pytest
import torch
from transformers import AutoModelForCausalLM

import opyard
from opyard._cli import main
from opyard._runtime.errors import pruned

from .. import tiny_models
from ..edits import edit_config
from ..integrations.test_models import MORE, NEEDS

pytestmark = pytest.mark.needs(*NEEDS)


@pytest.fixture
def generate(folder, capsys):
    def run(*options, prompt="w1 w2", model=folder):
        capsys.readouterr()
        main(["generate", prompt, "--model", str(model), "--max-tokens", "8", *options])
        return capsys.readouterr()

    return run


def set_generation_config(folder, **settings):
    (folder / "generation_config.json").write_text(json.dumps(settings))


def test_each_token_is_the_likeliest(either_engine, generate, folder, device):
    printed = generate("--raw", "--bit", "8", "--device", str(device))
    assert re.fullmatch(r"(w\d+ ){7}w\d+\n", printed.out)
    assert re.search(r"^8 tokens: .* tokens/s; stopped at --max-tokens\n\Z", printed.err, re.M)
    assert "%" not in printed.err  # no bar, since this is no terminal
    tokens = torch.tensor([1, 2, *map(int, re.findall(r"\d+", printed.out))])
    logits = AutoModelForCausalLM.from_pretrained(folder)(tokens[None]).logits[0, 1:-1].float()
    shortfall = logits.amax(-1) - logits.gather(1, tokens[2:, None])[:, 0]
    assert shortfall.max() < 0.1 * logits.std()


def test_sampling(either_engine, generate):
    greedy = generate().out
    drawn = generate("--temperature", "5", "--seed", "1").out
    assert drawn != greedy
    assert generate("--temperature", "5", "--seed", "1").out == drawn
    assert generate("--temperature", "5", "--seed", "2").out != drawn
    for narrow in ("--top-k", "1"), ("--top-p", "1e-6"), ("--min-p", "1"):
        narrowed = generate("--temperature", "5", "--seed", "1", *narrow).out
        # Later on, two logits are equal in bfloat16, and either may be drawn.
        assert narrowed.split()[:2] == greedy.split()[:2] != drawn.split()[:2]
    seen = " ".join(f"w{token}" for token in range(1, 50))
    assert set(generate("--raw", prompt=seen).out.split()) & set(seen.split())
    penalised = generate("--raw", "--repetition-penalty", "1000", prompt=seen).out
    assert not set(penalised.split()) & set(seen.split())
    stop = drawn.split()[3][-1]
    stopped = generate("--temperature", "5", "--seed", "1", "--stop", stop).out
    assert stopped == drawn[: drawn.index(stop)] + "\n"


def test_the_models_own_sampling_is_the_default(generate, folder):
    greedy, drawn = generate().out, generate("--temperature", "5", "--seed", "1").out
    assert generate("--top-k", "50", "--seed", "1").out != greedy
    set_generation_config(folder, do_sample=True, temperature=5)
    assert generate("--seed", "1").out == drawn
    assert generate("--temperature", "0").out == greedy
    set_generation_config(folder, do_sample=True, temperature=0, num_beams=2)
    printed = generate()
    assert printed.out == greedy
    assert re.search(r"num_beams in .* is not followed", printed.err)


def test_how_the_prompt_is_put(generate, prompts, monkeypatch):
    generate("--system", "w7")
    generate("--raw")
    monkeypatch.setattr("sys.stdin", io.StringIO("\ufeffw5\r\nw6\r\n"))
    generate(prompt="-")
    assert prompts == [[91, 7, 92, 1, 2, 93], [1, 2], [92, 5, 6, 93]]


def test_the_context_bounds_the_prompt_and_the_answer(either_engine, generate):
    assert re.search(r"3 tokens: .*the context is full", generate("--raw", prompt="w1 " * 61).err)
    with pytest.raises(SystemExit, match=r"prompt: has 200 tokens, .* context of 64"):
        generate("--raw", prompt="w1 " * 200)


def test_a_token_past_the_vocabulary(either_engine, generate, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokenizer["model"]["vocab"]["w2"] = 500
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    with pytest.raises(SystemExit, match=r"^opyard: generate: (?=.*\b500\b).*\b9[56]\b"):
        generate()


def _writing(name, text):
    return lambda folder: (folder / name).write_text(text)


def _removing(name):
    return lambda folder: (folder / name).unlink()


@pytest.mark.parametrize(
    ("damage", "options", "message"),
    [
        (_removing("tokenizer.json"), [], "has no tokenizer.json"),
        (_removing("chat_template.jinja"), ["--system", "w1"], "--system: .* no chat template"),
        (_writing("chat_template.jinja", "{% for"), [], "cannot read the chat template"),
        (_writing("chat_template.jinja", "{{ 1 / 0 }}"), [], "the chat template failed"),
        (_writing("generation_config.json", '{"do_sample": true, "top_p": 7}'), [], "json: top_p"),
        (edit_config(num_experts_per_tok=0), [], "num_experts_per_tok"),
        (edit_config(hidden_size=10**9), [], "imply|hidden_size"),
        (None, ["--group-size", "128"], "divides the 64 inputs"),
        (None, ["--top-p", "nan"], "--top-p: "),
        (None, ["--system", "caf\udce9"], "--system: character 4 is not valid"),
        (None, ["--system", "w1", "--raw"], "--system: needs the chat template"),
    ],
)
def test_a_fault_is_one_line_that_names_it(damage, options, message, generate, folder):
    if damage:
        damage(folder)
    with pytest.raises(SystemExit, match=f"^opyard: generate: .*({message}).*$"):
        generate(*options)


@pytest.mark.parametrize(("prompt", "message"), [(" ", "is empty"), ("\udce9", "character 1")])
def test_a_prompt_that_is_no_text(prompt, message, generate):
    with pytest.raises(SystemExit, match=f"^opyard: generate: prompt: {message}"):
        generate(prompt=prompt)


def test_it_says_that_a_quantised_model_keeps_its_bits(generate, folder, tmp_path):
    main(["quantize", str(folder), str(tmp_path / "saved")])
    assert "Note" not in generate(model=tmp_path / "saved").err
    assert (
        "--bit and --group-size do nothing" in generate("--bit", "8", model=tmp_path / "saved").err
    )


def test_a_family_that_only_transformers_knows(generate, tmp_path):
    tiny_models.save(tmp_path / "next", "qwen3_next", **MORE["qwen3_next"])
    printed = generate(model=tmp_path / "next")
    assert re.search(r"Note: running through transformers.*qwen3_next", printed.err)
    model = opyard.load_model(tmp_path / "next", group_size=None)
    expected = model.generate(torch.tensor([[1, 2]]), max_new_tokens=8)[0, 2:].tolist()
    assert printed.out.split() == [f"w{token}" for token in expected if token != 0]


def test_a_build_without_the_runners_operators(generate, monkeypatch):
    monkeypatch.setattr(opyard._operators, "paged_attention", pruned("paged_attention"))
    printed = generate()
    assert re.search(r"Note: running through transformers.*paged_attention", printed.err)
    assert "8 tokens: " in printed.err


def test_threads(generate, monkeypatch):
    asked = []
    monkeypatch.setattr(torch, "set_num_threads", asked.append)
    generate("--threads", "3")
    assert asked == [3]
