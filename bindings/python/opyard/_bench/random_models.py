"""Models with real shapes and random weights. Each tensor is generated when it is read."""

import json
import math
import os
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .._checkpoints.checkpoint import Checkpoint
from .._checkpoints.tensors import TensorFiles
from .._engine.llm import LLM

Config = dict[str, Any]
GROUP_SIZE, MX_GROUP_SIZE, CODES_PER_WORD = 128, 32, 8


def _awq(*unquantized: str) -> Config:
    settings = {"quant_method": "awq", "version": "gemm", "bits": 4, "zero_point": True}
    return settings | {"group_size": GROUP_SIZE, "modules_to_not_convert": list(unquantized)}


_SHARED = {"torch_dtype": "bfloat16", "hidden_act": "silu", "tie_word_embeddings": False}
CONFIGS: dict[str, Config] = {
    "qwen3-30b-a3b": {
        **_SHARED,
        "architectures": ["Qwen3MoeForCausalLM"],
        "model_type": "qwen3_moe",
        "num_hidden_layers": 48,
        "vocab_size": 151936,
        "hidden_size": 2048,
        "intermediate_size": 6144,
        "moe_intermediate_size": 768,
        "num_experts": 128,
        "num_experts_per_tok": 8,
        "norm_topk_prob": True,
        "num_attention_heads": 32,
        "num_key_value_heads": 4,
        "head_dim": 128,
        "max_position_embeddings": 40960,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e6,
        "quantization_config": _awq("mlp.gate", "lm_head"),
    },
    "llama-3.1-8b": {
        **_SHARED,
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "num_hidden_layers": 32,
        "vocab_size": 128256,
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-5,
        "rope_theta": 5e5,
        "quantization_config": _awq("lm_head"),
    },
    "gpt-oss-20b": {
        **_SHARED,
        "architectures": ["GptOssForCausalLM"],
        "model_type": "gpt_oss",
        "num_hidden_layers": 24,
        "vocab_size": 201088,
        "hidden_size": 2880,
        "intermediate_size": 2880,
        "num_local_experts": 32,
        "num_experts_per_tok": 4,
        "num_attention_heads": 64,
        "num_key_value_heads": 8,
        "head_dim": 64,
        "quantization_config": {"quant_method": "mxfp4"},
    },
}
# Random attention adds nearly the same vector to every token. Unless it is scaled down, that vector
# grows from layer to layer, until all the tokens choose the same experts.
ATTENTION_GAIN = 0.15
# Unless the down projections are scaled down, one near tie in a router changes which experts most
# later layers choose.
DOWN_GAIN = 0.25
BIAS_DEVIATION = 0.01
# The standard deviations of random codes. AWQ's is that of a code minus a random zero point.
AWQ_DEVIATION, E2M1_DEVIATION = 6.5, 2.9


def write_config(config: Config, folder: Path) -> Path:
    (folder / "config.json").write_text(json.dumps(config))
    return folder


class RandomFiles(TensorFiles):
    """Generates each tensor with its name as the seed, so every process reads the same model."""

    def __init__(self, config: Config, device: torch.device) -> None:
        super().__init__()
        self._config, self._device = config, device
        self._generator = torch.Generator(device)
        self._deviations: dict[str, float] = {}
        hidden, vocabulary = config["hidden_size"], config["vocab_size"]
        self._add_floats("model.embed_tokens.weight", (vocabulary, hidden), 1)
        self._add_floats("lm_head.weight", (vocabulary, hidden), hidden**-0.5)
        self._add("model.norm.weight", [hidden], "BF16")
        for number in range(config["num_hidden_layers"]):
            self._add_attention(f"model.layers.{number}")
            self._add_feed_forward(f"model.layers.{number}")

    def tensors(self) -> Iterator[tuple[str, Tensor]]:
        return ((name, self._load(name, None)) for name in self.shapes)

    def _add_floats(self, name: str, shape: tuple[int, ...], deviation: float) -> None:
        self._add(name, shape, "BF16")
        self._deviations[name] = deviation

    def _add_matrix(self, name: str, rows: int, columns: int, gain: float = 1) -> None:
        deviation, groups = gain * columns**-0.5, columns // GROUP_SIZE
        if self._config["model_type"] == "gpt_oss":
            self._add_floats(f"{name}.weight", (rows, columns), deviation)
            self._add_floats(f"{name}.bias", (rows,), BIAS_DEVIATION)
            return
        self._add(f"{name}.qweight", (columns, rows // CODES_PER_WORD), "I32")
        self._add(f"{name}.qzeros", (groups, rows // CODES_PER_WORD), "I32")
        self._add_floats(f"{name}.scales", (groups, rows), deviation / AWQ_DEVIATION)

    def _add_attention(self, layer: str) -> None:
        config, name = self._config, f"{layer}.self_attn"
        hidden, heads, head_dim = (
            config["hidden_size"],
            config["num_attention_heads"],
            config["head_dim"],
        )
        self._add(f"{layer}.input_layernorm.weight", [hidden], "BF16")
        self._add_matrix(f"{name}.q_proj", heads * head_dim, hidden)
        self._add_matrix(f"{name}.k_proj", config["num_key_value_heads"] * head_dim, hidden)
        self._add_matrix(f"{name}.v_proj", config["num_key_value_heads"] * head_dim, hidden)
        self._add_matrix(f"{name}.o_proj", hidden, heads * head_dim, ATTENTION_GAIN)
        if config["model_type"] == "qwen3_moe":
            self._add(f"{name}.q_norm.weight", [head_dim], "BF16")
            self._add(f"{name}.k_norm.weight", [head_dim], "BF16")
        elif config["model_type"] == "gpt_oss":
            self._add_floats(f"{name}.sinks", (heads,), 1)

    def _add_feed_forward(self, layer: str) -> None:
        config, name = self._config, f"{layer}.mlp"
        hidden, inner = config["hidden_size"], config["intermediate_size"]
        self._add(f"{layer}.post_attention_layernorm.weight", [hidden], "BF16")
        if config["model_type"] == "qwen3_moe":
            self._add_floats(f"{name}.gate.weight", (config["num_experts"], hidden), hidden**-0.5)
            for expert in range(config["num_experts"]):
                self._add_mlp(f"{name}.experts.{expert}", hidden, config["moe_intermediate_size"])
        elif config["model_type"] == "gpt_oss":
            experts = config["num_local_experts"]
            self._add_matrix(f"{name}.router", experts, hidden)
            self._add_mxfp4(f"{name}.experts.gate_up_proj", experts, 2 * inner, hidden)
            self._add_mxfp4(f"{name}.experts.down_proj", experts, hidden, inner, DOWN_GAIN)
        else:
            self._add_mlp(name, hidden, inner)

    def _add_mlp(self, name: str, hidden: int, inner: int) -> None:
        self._add_matrix(f"{name}.gate_proj", inner, hidden)
        self._add_matrix(f"{name}.up_proj", inner, hidden)
        self._add_matrix(f"{name}.down_proj", hidden, inner, DOWN_GAIN)

    def _add_mxfp4(self, name: str, experts: int, rows: int, columns: int, gain: float = 1) -> None:
        groups = experts, rows, columns // MX_GROUP_SIZE
        self._add(f"{name}_blocks", (*groups, MX_GROUP_SIZE // 2), "U8")
        self._add(f"{name}_scales", groups, "U8")
        self._deviations[f"{name}_scales"] = gain * columns**-0.5 / E2M1_DEVIATION
        self._add_floats(f"{name}_bias", (experts, rows), BIAS_DEVIATION)

    def _load(self, name: str, row: int | None) -> Tensor:
        seed = name if row is None else f"{name}[{row}]"
        generator = self._generator.manual_seed(zlib.crc32(seed.encode()))
        dtypes = {"BF16": torch.bfloat16, "I32": torch.int32, "U8": torch.uint8}
        shape = self.shapes[name] if row is None else self.shapes[name][1:]
        tensor = torch.empty(shape, dtype=dtypes[self.dtypes[name]], device=self._device)
        if name.endswith("norm.weight"):
            return tensor.fill_(1)
        if name not in self._deviations:
            tensor.view(torch.uint8).random_(generator=generator)
            return tensor
        deviation = self._deviations[name]
        if name.endswith("_scales"):  # MXFP4's scales are exponents with a bias of 127
            exponent = 127 + math.floor(math.log2(deviation))
            return tensor.random_(exponent - 1, exponent + 1, generator=generator)
        if name.endswith(".scales"):
            return tensor.uniform_(0.5 * deviation, 1.5 * deviation, generator=generator)
        return tensor.normal_(0, deviation, generator=generator)


class RandomCheckpoint(Checkpoint):
    @cached_property
    def _files(self) -> TensorFiles:
        return RandomFiles(self.config, self.device)


class RandomLLM(LLM):
    """The runner on random weights. Its folder needs only the file that `write_config` writes."""

    def _open(self, name_or_path: str | os.PathLike[str]) -> Checkpoint:
        return RandomCheckpoint(name_or_path, self.device)
