"""`opyard eval`."""

import json
import math

import pytest
import torch
from transformers import AutoModelForCausalLM

import opyard
from opyard._cli import main
from opyard._cli.running.scoring import Window, score, windows

from ..integrations.test_models import NEEDS

pytestmark = pytest.mark.needs(*NEEDS)
TOKENS = [1 + (7 * i * i + i) % 90 for i in range(50)]
TEXT = " ".join(f"w{token}" for token in TOKENS)


class Fixed:
    """Gives the same probabilities at every position, two rows at a time."""

    def __init__(self, *probabilities):
        self.vocab_size, self._logits = len(probabilities), torch.tensor(probabilities).log() + 3

    def logits_in_chunks(self, token_ids):
        return self._logits.expand(len(token_ids), -1).split(2)


def test_the_figures_of_known_probabilities():
    found = score(Fixed(0.2, 0.8), Fixed(0.75, 0.25), [Window([0, 0, 0, 0], [0, 0, 1])])
    assert found == pytest.approx(
        {
            "tokens": 3,
            "perplexity": (5 * 5 * 1.25) ** (1 / 3),
            "reference_perplexity": (4 / 3 * 4 / 3 * 4) ** (1 / 3),
            "mean_kl_divergence": 0.75 * math.log(0.75 / 0.2) + 0.25 * math.log(0.25 / 0.8),
            "same_top_token": 0,
        },
        rel=1e-5,
    )


def test_every_token_after_the_first_is_predicted_once():
    tokens = [9, 1, 2, 3, 4, 5, 6]
    assert windows(tokens, [], 4) == [([9, 1, 2], [1, 2, 3]), ([3, 4, 5], [4, 5, 6])]
    assert windows(tokens, [9], 4) == [([9, 1, 2], [1, 2, 3]), ([9, 3, 4], [4, 5]), ([9, 5], [6])]


@pytest.fixture
def evaluate(folder, tmp_path, capsys):
    def run(*options, content=TEXT.encode()):  # noqa: B008
        (tmp_path / "text").write_bytes(content)
        main(["eval", "--text", str(tmp_path / "text"), "--model", str(folder), *options])
        return capsys.readouterr().out

    return run


def test_against_transformers(either_engine, evaluate, folder):
    four, eight = (
        json.loads(evaluate("--reference", str(folder), "--json", "--bit", bit)) for bit in "48"
    )
    tokens = torch.tensor([TOKENS])
    loss = AutoModelForCausalLM.from_pretrained(folder)(tokens, labels=tokens).loss
    assert four["tokens"] == 49
    assert four["reference_perplexity"] == pytest.approx(loss.exp().item(), rel=0.01)
    assert 0 < eight["mean_kl_divergence"] < four["mean_kl_divergence"] < 0.1


def test_a_quantised_reference_does_not_round_its_activations(evaluate, folder, tmp_path):
    saved = str(tmp_path / "saved")
    main(["quantize", str(folder), saved])
    figures = json.loads(evaluate("--reference", saved, "--json"))
    exact = score(opyard.LLM(saved, activations=None), None, windows(TOKENS, [], 64))
    assert figures["reference_perplexity"] == exact["perplexity"]


def test_a_file_as_windows_saves_it(evaluate):
    plain = evaluate("--max-tokens", "20", "--context", "8")
    assert plain.startswith("tokens: 19\nperplexity: ")
    for encoding in "utf-8-sig", "utf-16":
        content = TEXT.replace(" ", "\r\n").encode(encoding)
        assert evaluate("--max-tokens", "20", "--context", "8", content=content) == plain


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"w1", [], "fewer than 2 tokens"),
        (b"caf\xe9", [], "text: is not utf-8 text"),
        (b"w1 w2", ["--text", "absent"], "absent: No such file"),
        (b"w1 w2", ["--context", "65"], "--context: is 65, but the model's is 64"),
    ],
)
def test_what_is_refused(content, options, message, evaluate):
    with pytest.raises(SystemExit, match=f"^opyard: eval: .*{message}"):
        evaluate(*options, content=content)


def test_a_reference_with_another_tokenizer_is_refused(evaluate, folder, saved_model):
    path = folder / "tokenizer.json"
    path.write_text(path.read_text().replace('"w1"', '"other"'))
    with pytest.raises(SystemExit, match=r"--reference: its tokenizer is not that of"):
        evaluate("--reference", str(saved_model))
