"""Finding a checkpoint's files, in a folder or on the hub, and what is said of damaged ones."""

import json
import shutil

import huggingface_hub
import pytest
import torch
from huggingface_hub.utils import filter_repo_objects
from safetensors.torch import load_file, save_file

import opyard
from opyard._checkpoints.checkpoint import download

from ..edits import edit_config
from .folders import BLOCK, Q, read_everything, save, write

INDEX = "model.safetensors.index.json"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


def shard(folder, *files):
    tensors = load_file(folder / "model.safetensors")
    places = {name: files[number % len(files)] for number, name in enumerate(tensors)}
    for file in files:
        (folder / file).parent.mkdir(exist_ok=True)
        save_file({name: t for name, t in tensors.items() if places[name] == file}, folder / file)
    (folder / INDEX).write_text(json.dumps({"weight_map": places}))
    (folder / "model.safetensors").unlink()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands in for the hub. Returns the repository's folder, and that of the downloads."""
    repository, downloads = tmp_path / "repository", tmp_path / "downloads"

    def download(name, allow_patterns, tqdm_class):
        assert tqdm_class(range(1), desc="Fetching").disable, "stderr is no terminal here"
        files = [str(p.relative_to(repository)) for p in repository.rglob("*") if p.is_file()]
        for file in filter_repo_objects(files, allow_patterns=allow_patterns):
            (downloads / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(repository / file, downloads / file)
        return str(downloads)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return repository, downloads


def test_the_index_says_what_to_download(hub):
    repository, downloads = hub
    real = write(repository)
    shutil.copy(repository / "model.safetensors", repository / "consolidated.safetensors")
    shard(repository, "model.safetensors-00001-of-00003.safetensors", "a[1].safetensors", "sub/b")
    checkpoint = opyard.Checkpoint("someone/model")
    assert [path.name for path in downloads.iterdir()] == ["config.json"]
    assert torch.equal(checkpoint.weight(Q), real[Q])
    read_everything(checkpoint)
    assert not (downloads / "consolidated.safetensors").exists()


def test_a_download_keeps_to_its_revision_and_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    commit = "1" * 40
    snapshot = tmp_path / "models--someone--model/snapshots" / commit
    snapshot.mkdir(parents=True)
    write(snapshot)
    shard(snapshot, "a.safetensors", "b.safetensors")
    assert download("someone/model", commit, str(tmp_path)) == snapshot
    with pytest.raises(opyard.ArgumentError, match="cannot read 'someone/model'"):
        download("someone/model", "2" * 40, str(tmp_path))


def test_a_file_as_auto_gptq_named_it(tmp_path):
    real = write(tmp_path)
    (tmp_path / "model.safetensors").rename(tmp_path / "gptq_model-4bit-32g.safetensors")
    assert torch.equal(opyard.Checkpoint(tmp_path).weight(Q), real[Q])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_an_editor_saved_it(encoding, tmp_path):
    write(tmp_path)
    (tmp_path / "config.json").write_text('{\r\n"torch_dtype": "float16"}\r\n', encoding)
    assert opyard.Checkpoint(tmp_path).dtype == torch.float16


def truncate(path):
    path.write_bytes(path.read_bytes()[:-10])


def name_in_the_index(file):
    return lambda folder: (folder / INDEX).write_text(json.dumps({"weight_map": {Q: file}}))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: truncate(folder / "a"), "cannot read .*/a: "),
        (lambda folder: (folder / "a").unlink(), "cannot read .*/a: .*No such file"),
        (lambda folder: (folder / "a").write_text(POINTER), "/a is only .* run `git lfs pull`"),
        (lambda folder: (folder / INDEX).write_text(POINTER), "json is only a Git LFS pointer"),
        (lambda folder: shutil.copy(folder / "a", folder / "b"), "is in both .*/a and .*/b"),
        (name_in_the_index("../a"), r"names \.\./a, which is outside its folder"),
        (name_in_the_index("sub/a"), "cannot read .*/sub/a: "),
        (lambda folder: (folder / INDEX).unlink(), "has no model.* pickles are never read"),
        (lambda folder: (folder / "config.json").write_text("{"), r"cannot read .*config\.json"),
        (lambda folder: (folder / "config.json").write_text("[]"), "expected a JSON object"),
    ],
)
def test_a_damaged_file(damage, message, tmp_path):
    write(tmp_path)
    shard(tmp_path, "a", "b")
    damage(tmp_path)
    with pytest.raises(opyard.ArgumentError, match=message):
        read_everything(opyard.Checkpoint(tmp_path))


def test_a_download_that_left_zeros_is_noticed(tmp_path):
    write(tmp_path)
    content = (tmp_path / "model.safetensors").read_bytes()
    zeroed = content[: len(content) // 2].ljust(len(content), b"\0")
    (tmp_path / "model.safetensors").write_bytes(zeroed)
    with pytest.warns(UserWarning, match="a matrix of zeros; is a file damaged"):
        read_everything(opyard.Checkpoint(tmp_path))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 10**9}, "is 1000000000, but the checkpoint holds 1$"),
        ({"num_local_experts": 70_000}, "is 70000, but the checkpoint holds 3$"),
        ({"num_nextn_predict_layers": 10**9}, "but the checkpoint holds 1$"),
        ({"num_nextn_predict_layers": "1"}, "is '1', but must be an integer"),
        ({"text_config": {"num_hidden_layers": 10**9}}, "but the checkpoint holds 1$"),
        ({"num_attention_heads": 0}, "num_attention_heads is 0, but must be a positive"),
        ({"num_experts": 3, "num_experts_per_tok": 0}, "is 0, but must be from 1 to the 3"),
        ({"num_experts": 3, "num_experts_per_tok": 4}, "is 4, but must be from 1 to the 3"),
        ({"rms_norm_eps": -1e-6}, "rms_norm_eps is -1e-06, but must be a finite number"),
        ({"rms_norm_eps": torch.nan}, "rms_norm_eps is nan"),
        ({"rope_theta": 0}, "rope_theta is 0, but must be a finite, positive"),
        ({"rope_parameters": {"rope_theta": 0.0}}, "rope_theta is 0.0"),
    ],
)
def test_a_config_that_no_model_can_have(changes, message, tmp_path):
    write(tmp_path)
    edit_config(**changes)(tmp_path)
    with pytest.raises(opyard.ArgumentError, match=f"^config.json: .*{message}"):
        opyard.Checkpoint(tmp_path)


def test_a_dense_model_may_name_many_experts(tmp_path):
    save(tmp_path, {"model.layers.0.mlp.up_proj.weight": torch.ones(2, 2)}, num_experts=16384)
    assert opyard.Checkpoint(tmp_path).blocks == {}


def test_layers_for_speculation_may_be_left(tmp_path):
    write(tmp_path)
    edit_config(num_hidden_layers=0, num_nextn_predict_layers=1)(tmp_path)
    opyard.Checkpoint(tmp_path).require_all_read()
    edit_config(num_nextn_predict_layers=0)(tmp_path)
    with pytest.raises(opyard.ArgumentError, match=f"no place for {BLOCK}"):
        opyard.Checkpoint(tmp_path).require_all_read()
