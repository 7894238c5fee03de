"""What `load_model` refuses, and that it names the cause."""

import shutil

import pytest
import torch

import opyard

from .. import tiny_models
from ..edits import drop_tensor, edit_config, edit_tensor
from .test_models import NEEDS

pytestmark = pytest.mark.needs(*NEEDS)
UP = "model.layers.0.mlp.experts.3.up_proj"
ROUTER, NORM = "model.layers.0.mlp.gate.weight", "model.norm.weight"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    tiny_models.save(folder, "qwen3_moe", torch.float16)
    return folder


def first_becomes(value):
    def change(tensor):
        tensor = tensor.float()
        tensor.view(-1)[0] = value
        return tensor

    return change


def generation_config(text):
    return lambda folder: (folder / "generation_config.json").write_text(text)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (drop_tensor(f"{UP}.weight"), f"the checkpoint lacks {UP}.weight"),
        (drop_tensor(NORM), f"the checkpoint lacks {NORM}"),
        (edit_tensor("extra", lambda _: torch.ones(1)), "has no place for extra"),
        (edit_tensor(f"{UP}.weight", lambda t: t[1:]), rf"{UP} has shape \[31, 64\]"),
        (edit_tensor(ROUTER, first_becomes(torch.nan)), f"{ROUTER} holds .* not finite"),
        (edit_tensor(NORM, first_becomes(torch.nan)), f"{NORM} holds .* not finite"),
        (edit_tensor(NORM, first_becomes(1e6)), f"{NORM} holds .* too large for torch.float16"),
        (edit_config(model_type="t5", architectures=None), "'t5' is no causal language model"),
        (edit_config(model_type="llama"), "has no experts to round; run `opyard quantize`"),
        (edit_config(model_type="jetmoe"), "does not use transformers' interface for experts"),
        (edit_config(model_type="nemotron_h"), "NemotronHExperts: .* they have no gate"),
        (edit_config(model_type="minimax_m3_vl_text"), "must be plain SwiGLU or GeGLU, but"),
        (edit_config(hidden_act="relu"), "hidden_act is 'relu'"),
        (edit_config(hidden_act="SILU"), "hidden_act is 'SILU', which transformers does not know"),
        (edit_config(hidden_size="wide"), "hidden_size is 'wide', but must be a positive integer"),
        (edit_config(attention_bias="no"), r"cannot read .*config\.json"),
        (edit_config(hidden_size=10**9), r"but the settings imply \[4, 1000000000, 32\]"),
        (edit_config(moe_intermediate_size=10**9), r"the settings imply \[4, 64, 1000000000\]"),
        (edit_config(head_dim=10**9), r"q_proj.weight has shape \[64, 64\]"),
        (edit_config(vocab_size=10**12), r"embed_tokens.weight has shape \[96, 64\]"),
        (edit_config(num_hidden_layers=10**9), "but the checkpoint holds 2"),
        (edit_config(num_hidden_layers=3), "the checkpoint lacks model.layers.2"),
        (edit_config(num_hidden_layers=1), "no place for model.layers.1"),
        (edit_config(mlp_only_layers=[]), "lacks model.layers.1.mlp.experts, in any layout that"),
        (generation_config('{"temperature": "0.6"}'), "temperature is '0.6', not a finite number"),
        (generation_config('{"eos_token_id": ["2"]}'), "eos_token_id is .*, not a token id"),
        (generation_config("{"), r"cannot read .*generation_config\.json"),
    ],
)
def test_a_checkpoint_that_cannot_be_served(damage, message, sound, tmp_path):
    shutil.copytree(sound, tmp_path, dirs_exist_ok=True)
    damage(tmp_path)
    with pytest.raises(opyard.Error, match=f"^load_model: .*{message}"):
        opyard.load_model(tmp_path, group_size=32)


def test_groups_that_do_not_divide_the_experts(tmp_path):
    tiny_models.save(tmp_path, "deepseek_v3", n_group=3)
    with pytest.raises(opyard.ArgumentError, match=r"^load_model: .*routing settings of .*n_group"):
        opyard.load_model(tmp_path, group_size=32)


@pytest.mark.parametrize("name", ["tpu", "cpu:x", "cuda:99"])
def test_a_device_that_is_not_here(name, tmp_path):
    with pytest.raises(opyard.Error, match=r"^load_model: device: "):
        opyard.load_model(tmp_path, device=name)
