"""Writes a Mixtral model as the one plain file that moe_decoder.cpp reads.

python examples/export_mixtral.py MODEL FILE

Each tensor is a line of text, with its name, DLPack's code and bits, its rank and its sizes. Its
bytes follow.
"""

import sys

import torch

import opyard

DLPACK_CODES = {torch.uint8: 1, torch.float16: 2, torch.float32: 2, torch.bfloat16: 4}
SETTINGS = "num_hidden_layers", "num_attention_heads", "num_key_value_heads", "num_experts_per_tok"


def layer_tensors(checkpoint, name):
    attention = f"{name}.self_attn"
    (block,) = (block for block in checkpoint.blocks if block.startswith(f"{name}."))
    experts = opyard.Experts(**checkpoint.experts(block, symmetric=True))
    quantized = experts.state_dict()  # the portable layout; packed bytes must not be stored
    is_plain = all(key.endswith(("qweight", "scales")) for key in quantized)
    if not is_plain or {experts.gate_up.format, experts.down.format} != {"int4"}:
        raise SystemExit("this example knows only symmetric int4 experts, with no order or bias")
    return {
        "attention_norm": checkpoint.tensor(f"{name}.input_layernorm.weight"),
        "qkv": torch.cat([checkpoint.weight(f"{attention}.{part}_proj") for part in "qkv"]),
        "output": checkpoint.weight(f"{attention}.o_proj"),
        "experts_norm": checkpoint.tensor(f"{name}.post_attention_layernorm.weight"),
        "router": checkpoint.weight(f"{block}.gate"),
        **quantized,
    }


def tensors(checkpoint):
    config = checkpoint.config
    rope = config.get("rope_scaling") or config.get("rope_parameters") or config
    if config["model_type"] != "mixtral" or "factor" in rope or config.get("sliding_window"):
        raise SystemExit("this example knows only Mixtral, without rotary scaling or a window")
    settings = {name: config[name] for name in SETTINGS}
    settings |= {"eps": config["rms_norm_eps"], "rope_theta": rope["rope_theta"]}
    for name, value in settings.items():
        yield name, torch.tensor([value], dtype=torch.float32)

    names = "model.embed_tokens", "lm_head"
    embedding, head = checkpoint.tie(*names) if config.get("tie_word_embeddings") else names
    yield "embedding", checkpoint.weight(embedding)
    yield "head", checkpoint.weight(head)
    yield "final_norm", checkpoint.tensor("model.norm.weight")
    for number in range(config["num_hidden_layers"]):
        for name, tensor in layer_tensors(checkpoint, f"model.layers.{number}").items():
            yield f"{number}.{name}", tensor
    checkpoint.require_all_read()


if __name__ == "__main__":
    model, path = sys.argv[1:]
    with open(path, "xb") as file:
        for name, tensor in tensors(opyard.Checkpoint(model)):
            header = name, DLPACK_CODES[tensor.dtype], 8 * tensor.itemsize, tensor.ndim
            file.write(" ".join(map(str, [*header, *tensor.shape])).encode() + b"\n")
            file.write(tensor.contiguous().view(torch.uint8).numpy())
