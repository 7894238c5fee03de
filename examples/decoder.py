"""A Llama decoder with a paged KV cache, made of Opyard's operators alone.

python examples/decoder.py HuggingFaceTB/SmolLM2-135M-Instruct "The capital of France is"
"""

import sys

import torch
from transformers import AutoTokenizer

import opyard
from opyard import functional as F

PAGE_SIZE = 16


class Layer:
    def __init__(self, checkpoint, name, pages):
        def linear(block, *parts):
            matrices = (f"{name}.{block}.{part}_proj" for part in parts)
            return opyard.Linear(**checkpoint.linear(*matrices, bit=8))

        self.attention_norm = checkpoint.tensor(f"{name}.input_layernorm.weight")
        self.qkv, self.output = linear("self_attn", "q", "k", "v"), linear("self_attn", "o")
        self.mlp_norm = checkpoint.tensor(f"{name}.post_attention_layernorm.weight")
        self.gate_up, self.down = linear("mlp", "gate", "up"), linear("mlp", "down")

        config = checkpoint.config
        heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
        self.head_counts, self.head_size = (
            (heads, kv_heads, kv_heads),
            self.output.in_features // heads,
        )
        shape = 2, pages, PAGE_SIZE, kv_heads, self.head_size
        self.caches = self.attention_norm.new_empty(shape).unbind()  # keys, and values

    def attend(self, x, cos_sin, positions, slots, sequences):
        heads = self.qkv(x).view(len(x), -1, self.head_size)
        query, key, value = heads.split(self.head_counts, dim=1)
        opyard.rotary_embedding(positions, cos_sin, query, key)
        opyard.reshape_and_cache_flash(key, value, slots, *self.caches)
        return self.output(F.paged_attention(query, *self.caches, *sequences).flatten(1))


class Decoder:
    def __init__(self, model, pages, device="cpu"):
        checkpoint = opyard.Checkpoint(model, device)
        config = checkpoint.config
        rope = config.get("rope_scaling") or config.get("rope_parameters") or config
        if config["model_type"] != "llama" or "factor" in rope:
            raise SystemExit("this example knows only Llama, without rotary scaling")
        self.device, self.eps = checkpoint.device, config["rms_norm_eps"]
        names = "model.embed_tokens", "lm_head"
        embedding, head = checkpoint.tie(*names) if config["tie_word_embeddings"] else names
        self.embedding = checkpoint.weight(embedding)
        self.head = self.embedding if head == embedding else checkpoint.weight(head)
        self.final_norm = checkpoint.tensor("model.norm.weight")
        numbers = range(config["num_hidden_layers"])
        self.layers = [Layer(checkpoint, f"model.layers.{number}", pages) for number in numbers]
        checkpoint.require_all_read()

        size = self.layers[0].head_size
        frequencies = rope["rope_theta"] ** (-torch.arange(0, size, 2) / size)
        angles = torch.arange(pages * PAGE_SIZE).float().outer(frequencies)
        self.cos_sin = torch.cat([angles.cos(), angles.sin()], dim=1).to(self.device)

    def tensor(self, values, dtype=torch.int64):
        return torch.tensor(values, dtype=dtype, device=self.device)

    def step(self, texts, cached, block_table):
        """Each text's next logits. The cache already holds its first `cached[s]` tokens."""
        token_ids, positions, slots, query_ends = [], [], [], [0]
        for text, start, pages in zip(texts, cached, block_table, strict=True):
            for position in range(start, len(text)):
                token_ids.append(text[position])
                positions.append(position)
                slots.append(pages[position // PAGE_SIZE] * PAGE_SIZE + position % PAGE_SIZE)
            query_ends.append(len(token_ids))
        lengths = [len(text) for text in texts]
        sequences = [self.tensor(part, torch.int32) for part in (block_table, query_ends, lengths)]
        batch = self.cos_sin, self.tensor(positions), self.tensor(slots), sequences

        x = F.embedding(self.tensor(token_ids), self.embedding)
        residual = torch.zeros_like(x)
        for layer in self.layers:
            x, residual = F.fused_add_rms_norm(x, residual, layer.attention_norm, self.eps)
            x = layer.attend(x, *batch)
            x, residual = F.fused_add_rms_norm(x, residual, layer.mlp_norm, self.eps)
            x = layer.down(F.silu_and_mul(layer.gate_up(x)))
        x, _ = F.fused_add_rms_norm(x, residual, self.final_norm, self.eps)
        last_rows = F.embedding(self.tensor([end - 1 for end in query_ends[1:]]), x)
        return F.linear(last_rows, self.head, out_dtype=torch.float32)


def generate(model, prompts, new_tokens, temperature=0.0, seed=0, device="cpu"):
    """Continues lists of token ids. Each is given all the pages that it will need."""
    count, width = len(prompts), (max(map(len, prompts)) + new_tokens) // PAGE_SIZE + 1
    decoder = Decoder(model, count * width, device)
    block_table = [list(range(number * width, (number + 1) * width)) for number in range(count)]
    temperatures = decoder.tensor([temperature] * count, torch.float32)
    seeds = decoder.tensor([seed] * count)
    texts, cached = [list(prompt) for prompt in prompts], [0] * count
    for _ in range(new_tokens):
        logits = decoder.step(texts, cached, block_table)
        cached = [len(text) for text in texts]
        tokens = F.sample(logits, temperatures, seeds, decoder.tensor(cached))
        for text, token in zip(texts, tokens.tolist(), strict=True):
            text.append(token)
    return texts


if __name__ == "__main__":
    model, *prompts = sys.argv[1:]
    tokenizer = AutoTokenizer.from_pretrained(model)
    for text in generate(model, tokenizer(prompts).input_ids, new_tokens=16):
        print(repr(tokenizer.decode(text)))
