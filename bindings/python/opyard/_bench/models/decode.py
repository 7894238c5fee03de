"""Times decoding of a random Qwen3-30B-A3B with a static cache, against transformers in bfloat16.

An accelerator replays the steps as one CUDA graph. The two models have the same weights, and need
40 GB together.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, StaticCache

from ..._integrations.transformers.adopt import adopt
from ..._integrations.transformers.layers import ExpertsLayer
from ..._nn.linear import Linear
from ..._references.common.wna16 import Weights, quantize
from ..race import OURS, require_close
from ..report import Report
from ..timing import interleaved_medians, timer
from ..workload import BIT, GROUP_SIZE

SIZES = {
    "num_hidden_layers": 24,  # half of the real 48, so that both models fit on one 80 GB device
    "vocab_size": 151936,
    "hidden_size": 2048,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "head_dim": 128,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 768,
    "norm_topk_prob": True,
}
# transformers' "eager" experts are left out: they synchronise, so a graph cannot capture them.
PEERS = "grouped_mm", "batched_mm"
ROUNDS, PROMPT_TOKENS, NEW_TOKENS = 7, 128, 16
TOLERANCE = 0.1  # rounding errors send some tokens to other experts


def _round_in_place(weight: Tensor) -> Weights:
    # Quantise all the experts as one tall matrix, since a loop over them would take seconds.
    tall = quantize(weight.flatten(0, 1)[None], BIT, GROUP_SIZE, weight.dtype)
    weight.copy_(tall.dequantize(0, BIT, torch.float32).view_as(weight))
    return Weights._make(t.view(len(weight), -1, t.shape[2]) for t in tall if t is not None)


def _models(device: torch.device) -> tuple[Any, Any]:
    def build(place: torch.device) -> Any:
        config = AutoConfig.for_model("qwen3_moe", **SIZES)
        with place:
            return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()

    ours, peer = build(torch.device("meta")), build(device)
    ours.load_state_dict(peer.state_dict(), assign=True)
    ours.model.rotary_emb = peer.model.rotary_emb
    for name, module in peer.named_modules():
        if name.endswith(".experts"):
            gate_up, down = map(_round_in_place, (module.gate_up_proj, module.down_proj))
            ours.set_submodule(name, ExpertsLayer(gate_up, down, BIT))
        elif name.endswith("_proj"):
            ours.set_submodule(name, Linear(_round_in_place(module.weight[None]).of(0), bit=BIT))
    return adopt(ours), peer


class _Decoder:
    """Feeds the model given tokens, so that every contender's logits can be compared."""

    def __init__(self, model: Any, experts: str, text: Tensor, compiled: bool) -> None:
        self._model, self._experts, self._text = model, experts, text
        self._forward = torch.compile(model, fullgraph=True, dynamic=False) if compiled else model
        self._cache = StaticCache(model.config, max_cache_len=text.shape[1])
        self._slots = torch.arange(text.shape[1], device=text.device)
        self._position = text.new_zeros(1, 1)
        self.logits = text.new_zeros(NEW_TOKENS, model.config.vocab_size, dtype=model.dtype)
        self._prefill()
        self._clock = timer([partial(self._step, row) for row in self.logits], text.device)

    def _prefill(self) -> None:
        self._cache.reset()
        self._model.set_experts_implementation("grouped_mm")
        self._model(self._text[:, :PROMPT_TOKENS], past_key_values=self._cache, logits_to_keep=1)
        self._model.set_experts_implementation(self._experts)
        self._position.fill_(PROMPT_TOKENS)

    def _step(self, logits: Tensor) -> None:
        output = self._forward(
            self._text.gather(1, self._position),
            attention_mask=(self._slots <= self._position)[None, None],
            position_ids=self._position,
            past_key_values=self._cache,
        )
        logits.copy_(output.logits[0, 0]).argmax()  # greedy decoding would pay for this argmax
        self._position += 1

    def __call__(self) -> float:
        self._prefill()
        return self._clock()


@torch.no_grad()
def run(report: Report, device: torch.device, compile: bool) -> None:
    ours, peer = _models(device)
    length = PROMPT_TOKENS + 2 * NEW_TOKENS  # on an accelerator, a timer replays the steps twice
    text = torch.randint(SIZES["vocab_size"], (1, length), device=device)
    peers = {f"transformers {name}": _Decoder(peer, name, text, compile) for name in PEERS}
    decoders = peers | {OURS: _Decoder(ours, "grouped_mm", text, compile)}
    times = interleaved_medians(decoders, ROUNDS, lambda: text.random_(SIZES["vocab_size"]))

    exact = next(iter(decoders.values())).logits.float()
    for name, decoder in decoders.items():
        require_close(name, decoder.logits, exact, TOLERANCE)
        report.rows.append({"experts": name, "tokens_per_s": 1e6 / times[name]})
    report.setting |= {"layers": SIZES["num_hidden_layers"], "compiled": compile}
    report.summary["vs_fastest_peer"] = min(times[name] for name in peers) / times[OURS]
