"""An embedding and a head, in every combination of what is stored and what the config says."""

import shutil

import pytest
import torch
from transformers import AutoModelForCausalLM

import opyard

from .. import tiny_models
from ..edits import drop_tensor, edit_config, edit_tensors
from ..logits import logit_error
from ..packers import CompressedTensors, convert
from .test_models import NEEDS

pytestmark = pytest.mark.needs(*NEEDS)
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
STORED = {
    "different": edit_tensors(lambda tensors: None),
    "equal": edit_tensors(lambda tensors: tensors.update({HEAD: tensors[EMBEDDING]})),
    "embedding": drop_tensor(HEAD),
    "head": drop_tensor(EMBEDDING),
}


@pytest.fixture(scope="module")
def untied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("untied")
    tiny_models.save(folder, "llama", torch.float16, num_hidden_layers=1)
    return folder


@pytest.fixture
def make(untied, tmp_path):
    def folders(tied, stored, quantised):
        source = shutil.copytree(untied, tmp_path / "source")
        STORED[stored](source)
        edit_config(tie_word_embeddings=tied)(source)
        packer = CompressedTensors(all=(["re:.*"], dict(num_bits=8, group_size=32)))
        return convert(source, tmp_path, packer, layers=f".*({quantised})")

    return folders


@pytest.mark.parametrize(
    ("tied", "stored", "quantised", "shared"),
    [
        (True, "different", "q_proj", False),
        (True, "equal", "q_proj", True),
        (True, "embedding", "q_proj", True),
        (True, "head", "q_proj", True),
        (False, "different", "q_proj", False),
        (False, "equal", "q_proj", False),
        (True, "different", "lm_head", False),
        (True, "equal", "lm_head", False),
        (True, "head", "lm_head", False),
        (True, "embedding", "embed_tokens", False),
        (False, "different", "lm_head", False),
    ],
)
def test_logits_follow_transformers(tied, stored, quantised, shared, make):
    packed, real = make(tied, stored, quantised)
    model = opyard.load_model(packed)
    assert logit_error(model, AutoModelForCausalLM.from_pretrained(real, dtype="float32")) < 0.004
    if quantised == "q_proj":
        model.tie_weights()
        assert (model.lm_head.weight is model.model.embed_tokens.weight) == shared
    else:
        assert isinstance(model.lm_head, opyard.Linear)


@pytest.mark.parametrize(("stored", "missing"), [("embedding", HEAD), ("head", EMBEDDING)])
def test_neither_stands_in_for_the_other_unless_they_are_tied(stored, missing, make):
    """transformers would make up random weights."""
    with pytest.raises(opyard.ArgumentError, match=f"the checkpoint lacks {missing}"):
        opyard.load_model(make(False, stored, "q_proj")[0])


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ("different", (EMBEDDING, HEAD)),
        ("equal", (EMBEDDING, EMBEDDING)),
        ("embedding", (EMBEDDING, EMBEDDING)),
        ("head", (HEAD, HEAD)),
    ],
)
def test_the_reader_ties_them_alike(stored, expected, make):
    checkpoint = opyard.Checkpoint(make(True, stored, "q_proj")[0])
    found = checkpoint.tie("model.embed_tokens", "lm_head")
    assert tuple(f"{name}.weight" for name in found) == expected
