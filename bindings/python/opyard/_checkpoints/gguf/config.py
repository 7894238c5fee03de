"""Turns a GGUF file's keys into the `config.json` that its model had."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..._runtime.errors import ArgumentError, UnsupportedError
from .container import Container
from .metadata import Metadata
from .rope import rope_parameters

Config = dict[str, Any]
SOFTMAX, SIGMOID = 1, 2  # values of expert_gating_func
# Keys that the runner does not implement, each with the values at which it has no effect.
UNIMPLEMENTED: dict[str, tuple[object, ...]] = {
    "attention.causal": (True,),
    "attention.max_alibi_bias": (0,),
    "attention.temperature_scale": (0,),
    "attn_logit_softcapping": (0,),
    "final_logit_softcapping": (0,),
    "rope.scaling.attn_factor": (1,),
    "rope.scaling.yarn_ext_factor": (1, -1),
}


class Model(NamedTuple):
    keys: Metadata  # those under the architecture's name
    parts: set[str]  # the names of the layers' tensors, without `blk.N.`
    head_size: int

    def require(self, key: str, *allowed: object) -> None:
        if self.keys.has(key) and self.keys.get(key) not in allowed:
            raise UnsupportedError(str(self.keys.invalid(key, f"{allowed[0]!r} for the runner")))


def _experts(model: Model, count_key: str) -> Config:
    count = model.keys.integer("expert_count")
    return {
        count_key: count,
        "num_experts_per_tok": model.keys.integer("expert_used_count", highest=count),
    }


def _plain_experts(model: Model, count_key: str, renormalize: bool) -> Config:
    model.require("expert_weights_scale", 1, 0)
    model.require("expert_gating_func", SOFTMAX, 0)
    renormalize = model.keys.flag("expert_weights_norm", renormalize)
    return _experts(model, count_key) | {"norm_topk_prob": renormalize}


def _mixtral_experts(model: Model) -> Config:
    model.require("expert_weights_norm", True)
    return _plain_experts(model, "num_local_experts", renormalize=True)


def _llama(model: Model) -> Config:
    window = model.keys.count("attention.sliding_window")
    if model.keys.count("expert_count"):
        return {"model_type": "mixtral", "sliding_window": window} | _mixtral_experts(model)
    return {"model_type": "mistral", "sliding_window": window} if window else {}


def _granite(model: Model) -> Config:
    keys = model.keys
    model.require("rope.scaling.finetuned", True)  # false means no rotation at all
    config = {
        "model_type": "granite",
        "attention_multiplier": keys.number("attention.scale", 0) or model.head_size**-0.5,
        "embedding_multiplier": keys.number("embedding_scale", 0) or 1.0,
        "residual_multiplier": keys.number("residual_scale", 0) or 1.0,
        "logits_scaling": keys.number("logit_scale", 0) or 1.0,
    }
    if keys.count("expert_count"):
        return config | {"model_type": "granitemoe"} | _mixtral_experts(model)
    return config


def _qwen_experts(model: Model, renormalize: bool) -> Config:
    has_bias = not model.parts.isdisjoint(["attn_q.bias", "attn_qkv.bias"])
    return _plain_experts(model, "num_experts", renormalize) | {"qkv_bias": has_bias}


def _olmoe(model: Model) -> Config:
    clip = model.keys.number("attention.clamp_kqv", 0) or None
    return _plain_experts(model, "num_experts", renormalize=False) | {"clip_qkv": clip}


def _deepseek_experts(model: Model) -> Config:
    keys = model.keys
    return _experts(model, "n_routed_experts") | {
        "n_shared_experts": keys.count("expert_shared_count"),
        "first_k_dense_replace": keys.count("leading_dense_block_count"),
        "n_group": keys.count("expert_group_count") or 1,
        "topk_group": keys.count("expert_group_used_count") or 1,
        "routed_scaling_factor": keys.number("expert_weights_scale", 0) or 1.0,
        "norm_topk_prob": keys.flag("expert_weights_norm", False),
    }


def _deepseek(model: Model) -> Config:
    keys = model.keys
    # Files that keep attn_kv_b whole have a head's sizes under the usual keys.
    suffix = "_mla" if keys.count("attention.key_length_mla") else ""
    rotary_size = keys.integer("rope.dimension_count")
    key_size = keys.integer(f"attention.key_length{suffix}", lowest=rotary_size + 1)
    config = _deepseek_experts(model) | {
        "num_key_value_heads": keys.integer("attention.head_count"),
        "head_dim": rotary_size,
        "q_lora_rank": keys.count("attention.q_lora_rank") or None,
        "kv_lora_rank": keys.integer("attention.kv_lora_rank"),
        "qk_rope_head_dim": rotary_size,
        "qk_nope_head_dim": key_size - rotary_size,
        "v_head_dim": keys.integer(f"attention.value_length{suffix}"),
    }
    # Only a sigmoid router has a bias, and some files do not name the function.
    if "exp_probs_b.bias" in model.parts or keys.get("expert_gating_func") == SIGMOID:
        model.require("expert_gating_func", SIGMOID, 0)
        return config | {"model_type": "deepseek_v3"}
    model.require("expert_gating_func", SOFTMAX, 0)
    model.require("expert_weights_norm", False)
    return config | {"topk_method": "group_limited_greedy" if config["n_group"] != 1 else "greedy"}


def _glm(model: Model) -> Config:
    model.require("expert_gating_func", SIGMOID, 0)
    return _deepseek_experts(model) | {"use_qk_norm": "attn_q_norm.weight" in model.parts}


def _gpt_oss(model: Model) -> Config:
    model.require("attention.sliding_window_pattern", 2)
    return _mixtral_experts(model) | {
        "sliding_window": model.keys.integer("attention.sliding_window"),
        "intermediate_size": model.keys.integer("expert_feed_forward_length"),
    }


class Architecture(NamedTuple):
    model_type: str
    settings: Callable[[Model], Config] = lambda model: {}  # which may name another model_type
    is_permuted: bool = False  # in the rows of its queries and keys


ARCHITECTURES = {
    "llama": Architecture("llama", _llama, is_permuted=True),
    "granite": Architecture("granite", _granite, is_permuted=True),
    "granitemoe": Architecture("granitemoe", _granite, is_permuted=True),
    "qwen2": Architecture("qwen2"),
    "qwen2moe": Architecture("qwen2_moe", lambda model: _qwen_experts(model, renormalize=False)),
    "qwen3": Architecture("qwen3"),
    "qwen3moe": Architecture("qwen3_moe", lambda model: _qwen_experts(model, renormalize=True)),
    "olmoe": Architecture("olmoe", _olmoe),
    "deepseek2": Architecture("deepseek_v2", _deepseek),
    "glm4moe": Architecture("glm4_moe", _glm),
    "gpt-oss": Architecture("gpt_oss", _gpt_oss),
}


def architecture_of(container: Container) -> Architecture:
    name = container.metadata.text("general.architecture")
    if name not in ARCHITECTURES:
        raise UnsupportedError(
            f"its architecture is {name!r:.100}, which is not one of {', '.join(ARCHITECTURES)}"
        )
    return ARCHITECTURES[name]


def _inner_sizes(container: Container, keys: Metadata) -> Config:
    """Older files lack the keys for the experts' sizes, so the tensors give them."""
    names = {
        "ffn_down_exps.weight": "moe_intermediate_size",
        "ffn_down_shexp.weight": "shared_expert_intermediate_size",
    }
    sizes = {
        names[part]: tensor.shape[-1]
        for name, tensor in container.tensors.items()
        if (part := name.split(".", 2)[-1]) in names
    }
    size = keys.count("feed_forward_length") or sizes.get("moe_intermediate_size")
    return sizes | {"intermediate_size": size or keys.integer("feed_forward_length")}


def read_config(container: Container) -> Config:
    architecture, tensors = architecture_of(container), container.tensors
    keys = container.metadata.section(container.metadata.text("general.architecture"))
    if "token_embd.weight" not in tensors:
        raise ArgumentError("it lacks the tensor token_embd.weight, so it holds no model")
    if container.metadata.has("prism.hadamard.version"):
        raise UnsupportedError("its weights need a Hadamard transform, which the runner lacks")
    # Layers for speculative decoding follow the model's own.
    all_layers = keys.integer("block_count", highest=len(tensors))
    extra_layers = keys.integer("nextn_predict_layers", 0, lowest=0, highest=all_layers - 1)
    hidden_size, heads = keys.integer("embedding_length"), keys.integer("attention.head_count")
    model = Model(
        keys,
        parts={name.split(".", 2)[-1] for name in tensors if name.startswith("blk.")},
        head_size=keys.integer("attention.key_length", max(hidden_size // heads, 1)),
    )
    for key, allowed in UNIMPLEMENTED.items():
        model.require(key, *allowed)
    biases = "attn_q.bias", "attn_qkv.bias", "attn_output.bias"
    config = _inner_sizes(container, keys) | {
        "model_type": architecture.model_type,
        "vocab_size": tensors["token_embd.weight"].shape[0],
        "hidden_size": hidden_size,
        "num_hidden_layers": all_layers - extra_layers,
        "num_nextn_predict_layers": extra_layers,
        "max_position_embeddings": keys.integer("context_length"),
        "rms_norm_eps": keys.number("attention.layer_norm_rms_epsilon"),
        "num_attention_heads": heads,
        "num_key_value_heads": keys.integer("attention.head_count_kv", heads),
        "head_dim": model.head_size,
        "attention_bias": not model.parts.isdisjoint(biases),
        "mlp_bias": "ffn_down.bias" in model.parts,
        "tie_word_embeddings": "output.weight" not in tensors,
    }
    config |= architecture.settings(model)
    config["rope_parameters"] = rope_parameters(container, keys, config)
    return config
