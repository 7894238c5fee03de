"""Small random checkpoints, saved by transformers itself."""

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

VOCABULARY = 96
SIZES = {
    "deepseek_v3": {
        **dict(n_routed_experts=8, n_group=4, topk_group=2, routed_scaling_factor=1.5),
        **dict(moe_intermediate_size=32, first_k_dense_replace=1, num_key_value_heads=4),
        **dict(q_lora_rank=32, kv_lora_rank=32, qk_rope_head_dim=32, qk_nope_head_dim=8),
        "v_head_dim": 16,
    },
    # The limit is low enough to matter.
    "gpt_oss": {"num_local_experts": 4, "head_dim": 16, "sliding_window": 5, "swiglu_limit": 1.0},
    "granitemoe": {"num_local_experts": 4, "tie_word_embeddings": True},
    "mixtral": {"num_local_experts": 4},
    "olmoe": {"num_experts": 4},
    "qwen2_moe": {
        "num_experts": 4,
        "moe_intermediate_size": 32,
        "shared_expert_intermediate_size": 64,
    },
    "qwen3_moe": {"num_experts": 4, "moe_intermediate_size": 32, "mlp_only_layers": [1]},
}
DENSE = ["granite", "llama", "mistral", "qwen2", "qwen3"]


def build(family, dtype=torch.bfloat16, **sizes):
    common = dict(
        vocab_size=VOCABULARY,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        num_experts_per_tok=2,
        initializer_range=0.1,
        **dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"]),
    )
    config = AutoConfig.for_model(family, **common | SIZES.get(family, {}) | sizes)
    model = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    for name, tensor in model.state_dict().items():
        if "norm" in name:
            tensor.uniform_(0.5, 1.5)
        elif name.endswith("bias"):
            tensor.normal_(0, 0.1)
        elif name.endswith("sinks"):
            tensor.uniform_(-1, 3)
        elif "proj" in name:
            tensor[..., 0, :].abs_()  # for a zero point of 0, which GPTQ v1 stores with a borrow
    return model


def save(folder, family, dtype=torch.bfloat16, max_shard_size="1GB", **sizes):
    model = build(family, dtype, **sizes)
    model.save_pretrained(folder, max_shard_size=max_shard_size)
    words = Tokenizer(models.WordLevel({f"w{i}": i for i in range(VOCABULARY)}, unk_token="w0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=words, pad_token="w0").save_pretrained(folder)
    return model
