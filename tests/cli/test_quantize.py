"""What `opyard quantize` saves. test_folder.py covers where it goes."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

import opyard
from opyard._checkpoints.saving import shards
from opyard._cli import main

from .. import tiny_models
from ..edits import drop_tensor, edit_config, edit_tensor, edit_tensors
from ..integrations.test_models import MORE, NEEDS
from ..logits import largest_error, logit_error

pytestmark = pytest.mark.needs(*NEEDS)
EMBEDDING, HEAD, NORM = "model.embed_tokens.weight", "lm_head.weight", "model.norm.weight"


def quantize(folder, *options, target="saved"):
    main(["quantize", str(folder / "source"), str(folder / target), *options])
    return folder / target


def config_of(folder):
    return json.loads((folder / "config.json").read_bytes())


def everything(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def olmoe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("olmoe")
    tiny_models.save(folder, "olmoe", torch.float16, num_hidden_layers=1)
    return folder


@pytest.fixture
def source(olmoe, tmp_path):
    return shutil.copytree(olmoe, tmp_path / "source")


SAVED_FAMILIES = [family for family in tiny_models.SIZES if family != "gpt_oss"]


@pytest.mark.parametrize(
    "family", [*SAVED_FAMILIES, "qwen2", "deepseek_v2", "glm4_moe", "qwen3_next", "kimi_linear"]
)
def test_what_is_saved_stays_near_the_model(family, device, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 50_000)
    original = tiny_models.save(tmp_path / "source", family, torch.float32, **MORE.get(family, {}))
    saved = quantize(tmp_path, "--all-layers", "--bit", "8", "--device", str(device))
    assert len(list(saved.glob("*.safetensors"))) > 1
    assert len({path.stat().st_mode for path in saved.iterdir()}) == 1
    model = opyard.load_model(saved, device=device)
    assert isinstance(model.model.layers[1].self_attn.o_proj, opyard.Linear)
    assert logit_error(model, original) < 0.08


@pytest.mark.parametrize(
    ("family", "options"),
    [
        *((name, ["--all-layers"]) for name in ("deepseek_v3", "mixtral", "qwen2_moe", "llama")),
        ("qwen3_moe", ["--bit", "8", "--group-size", "-1"]),
        ("olmoe", []),
        ("qwen2", ["--mixed"]),
    ],
)
def test_transformers_reads_it(family, options, tmp_path):
    pytest.importorskip("compressed_tensors")
    tiny_models.save(tmp_path / "source", family, torch.float16)
    saved = quantize(tmp_path, *options)
    theirs, found = AutoModelForCausalLM.from_pretrained(saved, output_loading_info=True)
    assert not any(found.values())
    assert logit_error(opyard.load_model(saved), theirs) < 0.01


@pytest.mark.parametrize(("family", "count"), [("qwen2_moe", 0), ("llama", 14)])
def test_dense_layers_are_rounded_by_default_only_in_a_dense_model(family, count, tmp_path):
    tiny_models.save(tmp_path / "source", family)
    model = opyard.load_model(quantize(tmp_path))
    assert sum(isinstance(module, opyard.Linear) for module in model.modules()) == count


def test_the_group_size_fits_every_layer_or_one_is_suggested(tmp_path):
    tiny_models.save(tmp_path / "source", "llama", hidden_size=128, intermediate_size=192)
    with pytest.raises(SystemExit, match=r"divides the 192 inputs of .*down_proj.*; 64 fits"):
        quantize(tmp_path, "--group-size", "128")
    (group,) = config_of(quantize(tmp_path))["quantization_config"]["config_groups"].values()
    assert group["weights"]["group_size"] == 64


@pytest.mark.parametrize(
    ("change", "names", "is_tied"),
    [
        (edit_tensors(lambda tensors: None), {EMBEDDING, HEAD}, False),
        (edit_tensors(lambda t: t.update({HEAD: t[EMBEDDING]})), {EMBEDDING}, True),
        (drop_tensor(HEAD), {EMBEDDING}, True),
        (drop_tensor(EMBEDDING), {HEAD}, True),
    ],
    ids=["different", "equal", "embedding", "head"],
)
def test_a_tied_head_loads_as_it_did(change, names, is_tied, source, tmp_path):
    change(source)
    edit_config(tie_word_embeddings=True)(source)
    saved = quantize(tmp_path)
    assert load_file(saved / "model-00001.safetensors").keys() & {EMBEDDING, HEAD} == names
    assert config_of(saved)["tie_word_embeddings"] == is_tied
    before, after = opyard.load_model(source, group_size=32), opyard.load_model(saved)
    for name in EMBEDDING, HEAD:
        assert torch.equal(after.get_parameter(name), before.get_parameter(name))


def _with_nan(tensor):
    tensor.view(-1)[3] = torch.nan
    return tensor


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (drop_tensor(NORM), "lacks model.norm.weight"),
        (edit_tensor("stray.weight", lambda _: torch.ones(2)), "no place for stray.weight"),
        (edit_tensor("model.layers.0.mlp.gate.weight", _with_nan), "gate.weight .* not finite"),
        (edit_tensor("model.layers.0.mlp.experts.3.up_proj.weight", _with_nan), "3.up.* finite"),
        (edit_tensor(NORM, lambda norm: norm.float() * 1e6), "norm.weight .* too large"),
        (edit_config(hidden_size=10**9), "settings imply"),
        (edit_config(hidden_act="relu"), "relu"),
        (edit_config(model_type="gpt_oss"), "has experts with biases"),
    ],
)
def test_a_damaged_model_leaves_the_earlier_result(damage, message, source, tmp_path):
    quantize(tmp_path)
    damage(source)
    before = everything(tmp_path)
    with pytest.raises(SystemExit, match=f"^opyard: quantize: .*{message}"):
        quantize(tmp_path, "--bit", "8")
    assert everything(tmp_path) == before


def test_its_input_is_never_replaced(source, tmp_path):
    edit_config(quantization_config=None)(source)
    saved = quantize(tmp_path)
    before = everything(tmp_path)
    with pytest.raises(SystemExit, match=r"FOLDER: .* holds model\.safetensors, .* part of MODEL"):
        quantize(tmp_path, target="source")
    with pytest.raises(SystemExit, match=r"MODEL: .* is quantised already"):
        main(["quantize", str(saved), str(saved)])
    assert everything(tmp_path) == before


def test_it_says_when_there_is_no_tokenizer(source, tmp_path, capsys):
    quantize(tmp_path)
    assert capsys.readouterr().err == ""
    (source / "tokenizer.json").unlink()
    assert not (quantize(tmp_path) / "tokenizer.json").exists()
    assert "has no tokenizer files" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        ("granitemoe", {}),  # a tied head, and two group sizes in one expert
        ("deepseek_v3", {}),
        ("qwen2_moe", {"intermediate_size": 128}),
        ("llama", {"attention_bias": True, "vocab_size": 97}),
    ],
)
def test_a_mixed_result_is_what_the_runner_makes(family, sizes, tmp_path, capsys):
    tiny_models.save(tmp_path / "source", family, **sizes)
    saved = quantize(tmp_path, "--mixed")
    assert "transformers reads neither" in capsys.readouterr().err
    rounded, loaded = opyard.LLM(tmp_path / "source"), opyard.LLM(saved)
    tokens = list(range(1, 20))
    assert loaded.weight_bytes == rounded.weight_bytes
    assert torch.equal(loaded.logits(tokens), rounded.logits(tokens))
    found = opyard.load_model(saved)(torch.tensor([tokens])).logits[0]
    assert largest_error(found[:1], rounded.logits(tokens)[:1]) < 0.05
