"""Reading config.json, which needs no weights."""

import json

import pytest
import torch
from transformers import AutoConfig

import opyard
from opyard._models.families import describe

from ..edits import drop_tensor, edit_config, edit_tensor
from .cases import FAMILIES, LLAMA3, YARN, save_case

# transformers' own defaults for these make no model that can run.
NEEDED = {"deepseek_v2": {"num_experts_per_tok": 6}, "glm4_moe": {"head_dim": 128}}


@pytest.mark.parametrize("family", FAMILIES)
def test_defaults_are_those_of_transformers(family):
    given = NEEDED.get(family, {}) | {"use_sliding_window": True}
    ours = describe({"model_type": family} | given)
    theirs = describe(AutoConfig.for_model(family, **given).to_dict())
    for architecture in ours, theirs:  # a range and a set can hold the same layers
        fields = vars(architecture.attention)
        layers = fields.get("layers_without_window", ())
        fields["layers_without_window"] = [n for n in range(architecture.layers) if n in layers]
    assert ours == theirs


@pytest.mark.parametrize(("family", "rope"), [("llama", LLAMA3), ("qwen3_moe", YARN)])
def test_the_spellings_of_transformers_4(family, rope):
    scaling = {key: value for key, value in rope.items() if not key.startswith("rope_")}
    old = {"rope_theta": rope["rope_theta"], "rope_scaling": scaling | {"type": rope["rope_type"]}}
    new = {"rope_parameters": rope}
    family = {"model_type": family}
    expected = describe(family | new | {"num_local_experts": 16})
    assert describe(family | old | {"num_experts": 16}) == expected
    assert describe(family | {"rope_scaling": None, "num_experts": 16}) != expected


def test_yarn_that_a_user_added_lengthens_the_context():
    config = {"model_type": "qwen2", "max_position_embeddings": 32768}
    yarn = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
    assert describe(config).max_context == 32768
    assert describe(config | {"rope_scaling": yarn}).max_context == 131072


def load_config(folder, config):
    """The folder has no weights, so whatever is refused is refused before they are read."""
    (folder / "config.json").write_text(json.dumps({"model_type": "llama"} | config))
    opyard.LLM(folder)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"model_type": "gpt2"}, "model_type is 'gpt2'"),
        ({"model_type": "__init__"}, "model_type"),
        ({"hidden_act": "relu"}, "hidden_act is 'relu'"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, "rope_scaling.type is 'dynamic'"),
        ({"rope_parameters": {"rope_type": "longrope"}}, "rope_type is 'longrope'"),
        ({"rope_parameters": {"full_attention": {}}}, "rope_parameters"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ({"head_dim": 72}, "head_dim is 72"),
        ({"head_dim": 512}, "head_dim is 512"),
        ({"is_causal": False}, "is_causal"),
        ({"model_type": "qwen3", "layer_types": ["linear_attention"] * 32}, "'linear_attention'"),
        ({"model_type": "deepseek_v3", "scoring_func": "softmax"}, "scoring_func"),
        ({"model_type": "deepseek_v3", "moe_layer_freq": 2}, "moe_layer_freq"),
        ({"model_type": "deepseek_v3", "kv_lora_rank": 1024}, "kv_lora_rank is 1024"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(tmp_path, config, named):
    with pytest.raises(opyard.UnsupportedError, match=f"^LLM: .*{named}.*opyard.load_model"):
        load_config(tmp_path, config)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"model_type": None}, "model_type"),
        ({"intermediate_size": "96"}, "intermediate_size"),
        ({"vocab_size": 2**24 + 1}, "vocab_size"),
        ({"num_hidden_layers": 0}, "num_hidden_layers"),
        ({"num_key_value_heads": 5}, "num_key_value_heads"),
        ({"max_position_embeddings": -1}, "max_position_embeddings"),
        ({"attention_bias": "no"}, "attention_bias"),
        ({"rope_scaling": "yarn"}, "rope_scaling"),
        ({"rope_scaling": {"type": "linear"}}, "rope_scaling.factor"),
        ({"rope_scaling": {"type": "linear", "factor": 0}}, "rope_scaling.factor"),
        ({"model_type": "granite", "logits_scaling": float("nan")}, "logits_scaling"),
        ({"model_type": "qwen2", "layer_types": ["full_attention"]}, "layer_types"),
        ({"model_type": "mixtral", "num_experts_per_tok": 9}, "num_experts_per_tok"),
        ({"model_type": "deepseek_v3", "n_group": 7}, "n_group"),
        ({"model_type": "deepseek_v3", "topk_group": 9}, "topk_group"),
        ({"eos_token_id": "</s>"}, "eos_token_id"),
    ],
)
def test_a_setting_that_makes_no_sense_is_named(tmp_path, config, named):
    with pytest.raises(opyard.ArgumentError, match=f"^LLM: .*{named} is"):
        load_config(tmp_path, config)


ATTENTION, EXPERT = "model.layers.1.self_attn", "model.layers.1.mlp.experts.2"


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (drop_tensor(f"{ATTENTION}.k_proj.bias"), "lacks .*k_proj.bias"),
        (drop_tensor("model.layers.0.mlp.gate.weight"), "lacks .*mlp.gate.weight"),
        (edit_tensor(f"{ATTENTION}.o_proj.bias", lambda _: torch.ones(64)), "no place for .*bias"),
        (edit_tensor(f"{ATTENTION}.sinks", lambda _: torch.ones(4)), "no place for .*sinks"),
        (edit_tensor(f"{ATTENTION}.v_proj.weight", lambda w: w / 0), "v_proj.* not finite"),
        (edit_tensor(f"{EXPERT}.up_proj.bias", lambda _: torch.ones(32)), "no place for the bias"),
        (edit_config(moe_intermediate_size=10**9), "settings imply"),
        (edit_config(vocab_size=10**7), "settings imply"),
    ],
)
def test_weights_that_do_not_match_are_named(tmp_path, edit, cause):
    save_case(tmp_path, "qwen2_moe")
    edit(tmp_path)
    with pytest.raises(opyard.ArgumentError, match=f"^LLM: .*{cause}"):
        opyard.LLM(tmp_path)
