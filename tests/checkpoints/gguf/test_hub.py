"""`REPO:TAG`, with a folder standing in for the hub."""

import shutil

import huggingface_hub
import pytest
from huggingface_hub.utils import filter_repo_objects

import opyard

from ...gguf_files import TENSORS, write

WHOLE = [
    *("m-Q4_K_M.gguf", "m-Q4_K_S.gguf", "m.q8_0.gguf", "m-UD-Q4_K_XL.gguf", "m-F16.gguf"),
    *("m-BF16.gguf", "mmproj-F16.gguf", "m-Q5_0.gguf", "m-Q2_K.gguf", "other-Q2_K.gguf"),
]


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    repository, downloads = tmp_path / "repository", tmp_path / "downloads"
    (repository / "Q6_K").mkdir(parents=True)
    for name in WHOLE:
        write(repository / name)
    tensors = TENSORS | {"output.weight": TENSORS["token_embd.weight"]}
    for name in "Q6_K/m-Q6_K.gguf", "m-Q5_0.gguf":
        write(repository / name, tensors=tensors, split_max_tensors=1)

    def download(name, allow_patterns, tqdm_class):
        assert name == "someone/model"
        for file in filter_repo_objects(files_in(repository), allow_patterns=allow_patterns):
            (downloads / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(repository / file, downloads / file)
        return str(downloads)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda name: files_in(repository))
    return downloads


@pytest.mark.parametrize(
    ("tag", "files"),
    [
        ("Q4_K_M", ["m-Q4_K_M.gguf"]),
        ("Q8_0", ["m.q8_0.gguf"]),
        ("f16", ["m-F16.gguf"]),
        ("Q4_K_XL", ["m-UD-Q4_K_XL.gguf"]),
        ("Q5_0", ["m-Q5_0.gguf"]),
        ("Q6_K", ["Q6_K/m-Q6_K-00001-of-00002.gguf", "Q6_K/m-Q6_K-00002-of-00002.gguf"]),
        ("other-Q2_K.gguf", ["other-Q2_K.gguf"]),
    ],
)
def test_only_the_tagged_model_is_downloaded(downloads, tag, files):
    assert opyard.Checkpoint(f"someone/model:{tag}").config["vocab_size"] == 4
    assert files_in(downloads) == files


@pytest.mark.parametrize(
    ("tag", "cause"),
    [
        ("Q4_K", "no GGUF file for Q4_K; it has .*m-Q4_K_M.gguf"),
        ("Q2_K", "several files for Q2_K: m-Q2_K.gguf, other-Q2_K.gguf"),
    ],
)
def test_a_tag_must_pick_one_model(downloads, tag, cause):
    with pytest.raises(opyard.ArgumentError, match=cause):
        opyard.Checkpoint(f"someone/model:{tag}")
    assert not downloads.exists()


def test_the_cache_serves_when_the_hub_cannot_be_reached(downloads, monkeypatch):
    def offline(name):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "list_repo_files", offline)
    assert "lm_head" in opyard.Checkpoint("someone/model:q6_k").matrices


def test_load_model_refuses_before_any_download(downloads):
    with pytest.raises(opyard.UnsupportedError, match=r"^load_model: .*GGUF .*`opyard.LLM`"):
        opyard.load_model("someone/model:Q4_K_M")
    assert not downloads.exists()
