"""Stores a transformers model as GGUF, with the names, keys and rows of llama.cpp's converter."""

import math

import gguf
import numpy as np
import torch
from gguf import Keys

from .gguf_files import dequantized, stored, write

ARCHITECTURES = {
    **dict.fromkeys(["llama", "mistral", "mixtral"], "llama"),
    **dict.fromkeys(["deepseek_v2", "deepseek_v3"], "deepseek2"),
    "gpt_oss": "gpt-oss",
}
ROTATED = {"attn_q": "num_attention_heads", "attn_k": "num_key_value_heads"}
LLM, ATTENTION, ROPE = Keys.LLM, Keys.Attention, Keys.Rope
SETTINGS = {
    "num_hidden_layers": LLM.BLOCK_COUNT,
    "max_position_embeddings": LLM.CONTEXT_LENGTH,
    "hidden_size": LLM.EMBEDDING_LENGTH,
    "intermediate_size": LLM.FEED_FORWARD_LENGTH,
    "num_attention_heads": ATTENTION.HEAD_COUNT,
    "num_key_value_heads": ATTENTION.HEAD_COUNT_KV,
    "head_dim": ATTENTION.KEY_LENGTH,
    "rms_norm_eps": ATTENTION.LAYERNORM_RMS_EPS,
    "sliding_window": ATTENTION.SLIDING_WINDOW,
    "clip_qkv": ATTENTION.CLAMP_KQV,
    "q_lora_rank": ATTENTION.Q_LORA_RANK,
    "kv_lora_rank": ATTENTION.KV_LORA_RANK,
    **dict.fromkeys(["num_experts", "num_local_experts", "n_routed_experts"], LLM.EXPERT_COUNT),
    "num_experts_per_tok": LLM.EXPERT_USED_COUNT,
    "moe_intermediate_size": LLM.EXPERT_FEED_FORWARD_LENGTH,
    "n_shared_experts": LLM.EXPERT_SHARED_COUNT,
    "first_k_dense_replace": LLM.LEADING_DENSE_BLOCK_COUNT,
    "n_group": LLM.EXPERT_GROUP_COUNT,
    "topk_group": LLM.EXPERT_GROUP_USED_COUNT,
    "routed_scaling_factor": LLM.EXPERT_WEIGHTS_SCALE,
    "attention_multiplier": ATTENTION.SCALE,
    "embedding_multiplier": LLM.EMBEDDING_SCALE,
    "residual_multiplier": LLM.RESIDUAL_SCALE,
    "logits_scaling": LLM.LOGIT_SCALE,
}
ROPE_SETTINGS = {
    "factor": ROPE.SCALING_FACTOR,
    "original_max_position_embeddings": ROPE.SCALING_ORIG_CTX_LEN,
    "beta_fast": ROPE.SCALING_YARN_BETA_FAST,
    "attention_factor": ROPE.SCALING_YARN_ATTN_FACTOR,
}
# From names in transformers' memory to those of checkpoints, which the package's table knows.
RENAMED = {
    "block_sparse_moe.": "mlp.",
    "mlp.router.": "mlp.gate.",
    "e_score_correction_bias": "e_score_correction.bias",
    "_proj_bias": "_proj.bias",
}


def _keys(config, whole_kv_b):
    settings, rope = config.to_dict(), config.rope_parameters
    keys = {key: settings[name] for name, key in SETTINGS.items() if settings.get(name)}
    keys[ROPE.FREQ_BASE] = float(rope["rope_theta"])
    if rope["rope_type"] in ("linear", "yarn"):
        keys |= {key: rope[name] for name, key in ROPE_SETTINGS.items() if name in rope}
        keys[ROPE.SCALING_TYPE] = rope["rope_type"]
        keys[ROPE.SCALING_YARN_LOG_MUL] = 0.1 * rope.get("mscale_all_dim", 0) or None
        if config.model_type != "gpt_oss":
            keys["{arch}.rope.scaling.yarn_truncate"] = rope.get("truncate")
    if config.model_type in ("deepseek_v3", "glm4_moe"):
        keys |= {LLM.EXPERT_GATING_FUNC: 2, LLM.EXPERT_WEIGHTS_NORM: config.norm_topk_prob}
    if config.model_type == "glm4_moe":
        keys[ROPE.DIMENSION_COUNT] = config.head_dim // 2
    if config.model_type == "gpt_oss":
        keys[LLM.EXPERT_FEED_FORWARD_LENGTH] = config.intermediate_size
    if "kv_lora_rank" in settings:
        rotary_size = keys[ROPE.DIMENSION_COUNT] = config.qk_rope_head_dim
        sizes = config.qk_nope_head_dim + rotary_size, config.v_head_dim
        if not whole_kv_b:
            keys[ATTENTION.KEY_LENGTH_MLA], keys[ATTENTION.VALUE_LENGTH_MLA] = sizes
            keys[ATTENTION.HEAD_COUNT_KV] = 1
            sizes = config.kv_lora_rank + rotary_size, config.kv_lora_rank
        keys[ATTENTION.KEY_LENGTH], keys[ATTENTION.VALUE_LENGTH] = sizes
    return keys


def _parts(config, name, tensor, whole_kv_b):
    """Views of the tensors that the converter makes of this one."""
    if config.model_type == "gpt_oss" and name.endswith("_proj"):
        tensor = tensor.mT
    if not name.endswith((".weight", ".bias")):
        name += ".weight"
    if "gate_up_proj" in name:
        halves = tensor.chunk(2, 1)
        if config.model_type == "gpt_oss":
            halves = tensor[:, 0::2], tensor[:, 1::2]
        gate, up = halves
        return {name.replace("gate_up", "gate"): gate, name.replace("gate_up", "up"): up}
    if "kv_b_proj" in name and not whole_kv_b:
        heads = tensor.view(config.num_attention_heads, -1, config.kv_lora_rank)
        keys, values = heads.split([config.qk_nope_head_dim, config.v_head_dim], 1)
        return {name.replace("kv_b", "k_b"): keys.mT, name.replace("kv_b", "v_b"): values}
    return {name: tensor}


def _fuse(tensors, whole, *parts, axis):
    for first in [name for name in tensors if f".{parts[0]}." in name]:
        types, data = zip(*(tensors.pop(first.replace(parts[0], p)) for p in parts), strict=True)
        rows = np.concatenate(data, axis if first.endswith("weight") else -1)
        tensors[first.replace(parts[0], whole)] = types[0], rows


@torch.no_grad()
def save_gguf(path, model, type_of, keys=None, fused=False, whole_kv_b=False, **options):
    """Gives each matrix the type `type_of(its name)`, and `model` the weights that were stored."""
    config = model.config
    architecture = ARCHITECTURES.get(config.model_type, config.model_type.replace("_", ""))
    known = {name: number for number, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(known[architecture], config.num_hidden_layers)
    tensors = {}
    for name, whole in model.state_dict().items():
        if name == "lm_head.weight" and config.tie_word_embeddings:
            continue
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        for part, tensor in _parts(config, name, whole, whole_kv_b).items():
            part = names.get_name(part, try_suffixes=(".weight", ".bias"))
            is_matrix = tensor.ndim > 1 and part.endswith("weight") and "gate_inp" not in part
            type_name = type_of(part) if is_matrix else "F32"
            if is_matrix and tensor.shape[-1] % 32:
                type_name = "F16"
            data = stored(type_name, tensor.squeeze(0))
            tensor.copy_(dequantized(type_name, data))
            if architecture.startswith(("llama", "granite")) and part.split(".")[-2] in ROTATED:
                heads = getattr(config, ROTATED[part.split(".")[-2]])
                halves = data.reshape(heads, 2, len(tensor) // heads // 2, -1)
                data = halves.swapaxes(1, 2).reshape(data.shape)
            tensors[part] = type_name, data
    if fused:
        _fuse(tensors, "attn_qkv", "attn_q", "attn_k", "attn_v", axis=0)
        _fuse(tensors, "ffn_gate_up_exps", "ffn_gate_exps", "ffn_up_exps", axis=1)
    if config.rope_parameters["rope_type"] == "llama3":
        scaled = model.model.rotary_emb.inv_freq
        steps = torch.arange(len(scaled)) / len(scaled)
        plain = torch.exp(-steps * math.log(config.rope_parameters["rope_theta"]))
        tensors["rope_freqs.weight"] = "F32", stored("F32", plain / scaled)
    own = {key.format(arch=architecture): value for key, value in _keys(config, whole_kv_b).items()}
    return write(path, own | (keys or {}), tensors, architecture, **options)
