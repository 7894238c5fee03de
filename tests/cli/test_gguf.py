"""The commands, given nothing but a GGUF file."""

import io
import json

import pytest

import opyard
from opyard._cli import main

from .. import tiny_models
from ..gguf_files import byte_vocabulary
from ..gguf_models import save_gguf

TEMPLATE = "{{ bos_token }}{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"


def save(path, keys, **sizes):
    model = tiny_models.build("llama", vocab_size=259, max_position_embeddings=64, **sizes)
    keys = byte_vocabulary() | {"tokenizer.chat_template": TEMPLATE} | keys
    return str(save_gguf(path, model.float(), lambda name: "Q8_0", keys))


@pytest.fixture
def path(tmp_path):
    # This belongs to some other model that shares the folder.
    (tmp_path / "generation_config.json").write_text("not JSON")
    return save(tmp_path / "model.gguf", {})


def test_generate_and_chat(path, capsys, monkeypatch, prompts):
    expected = opyard.LLM(path).chat([{"role": "user", "content": "ab"}], max_tokens=8).text
    main(["generate", "--model", path, "--max-tokens", "8", "ab"])
    assert capsys.readouterr().out == f"{expected}\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"ab\n")))
    main(["chat", "--model", path, "--max-tokens", "8"])
    assert expected in capsys.readouterr().out
    assert expected and prompts == [[0, 258, 1]] * 2


def test_eval(path, tmp_path, capsys):
    (tmp_path / "text").write_text("ab cd")
    main(["eval", "--model", path, "--reference", path, "--json", "--text", str(tmp_path / "text")])
    figures = json.loads(capsys.readouterr().out)
    # The two differ only in the model's rounding of activations.
    assert figures["tokens"] == 3 and abs(figures["mean_kl_divergence"]) < 0.001


def test_the_file_gives_the_sampling(tmp_path, monkeypatch):
    path = save(tmp_path / "m.gguf", {"general.sampling.temp": 0.5, "general.sampling.top_k": 7})
    seen = []
    monkeypatch.setattr("opyard._cli.answering.answer", lambda *arguments: seen.append(arguments))
    main(["generate", "--model", path, "ab"])
    assert seen[0][-1] == {"temperature": 0.5, "top_k": 7, "max_tokens": 256}


def test_token_ids_need_no_known_tokenizer(tmp_path):
    llm = opyard.LLM(save(tmp_path / "model.gguf", {"tokenizer.ggml.pre": "newfangled"}))
    assert len(llm.generate([[3]], max_tokens=2, ignore_eos=True)[0].token_ids) == 2
    with pytest.raises(opyard.ArgumentError, match="pre is 'newfangled'"):
        llm.generate(["ab"])


def test_what_the_runner_lacks_does_not_go_to_transformers(tmp_path, capsys):
    with pytest.raises(SystemExit, match=r"^opyard: generate: .*head_dim is 24"):
        main(["generate", "--model", save(tmp_path / "model.gguf", {}, head_dim=24), "ab"])
    assert not capsys.readouterr().err


def test_quantize_refuses_it(path, tmp_path):
    with pytest.raises(SystemExit, match=r"^opyard: quantize: .*model.gguf is a GGUF model"):
        main(["quantize", path, str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()
