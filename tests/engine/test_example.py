"""examples/decoder.py, which docs/building-an-engine.md walks through."""

import runpy
import sys

import torch

from .. import tiny_models
from ..targets import ROOT

SCRIPT = str(ROOT / "examples/decoder.py")


@torch.no_grad()
def test_its_tokens_are_those_that_transformers_ranks_first(tmp_path, device):
    exact = tiny_models.save(tmp_path, "llama", torch.float16).float()
    prompts = [[5, 6, 7], list(range(30))]
    texts = runpy.run_path(SCRIPT)["generate"](tmp_path, prompts, 20, device=device)
    for prompt, text in zip(prompts, texts, strict=True):
        assert text[: len(prompt)] == prompt
        logits = exact(torch.tensor([text])).logits[0, len(prompt) - 1 : -1]
        chosen = logits[range(20), text[len(prompt) :]]
        # Its weights are rounded to 8 bits, which may decide a near tie.
        assert (logits.amax(-1) - chosen).max() < 0.1 * logits.std()


def test_it_runs_as_a_script(tmp_path, monkeypatch, capsys):
    tiny_models.save(tmp_path, "llama", tie_word_embeddings=True)
    monkeypatch.setattr(sys, "argv", [SCRIPT, str(tmp_path), "w1 w2", "w3"])
    runpy.run_path(SCRIPT, run_name="__main__")
    first, second = capsys.readouterr().out.splitlines()
    assert first.startswith("'w1 w2 w") and len(second.split()) == 1 + 16
