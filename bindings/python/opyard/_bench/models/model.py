"""Compares a real model's decoding speed, memory and accuracy with transformers in bfloat16."""

import time
from functools import partial
from pydoc_data.topics import topics
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from ..._checkpoints.checkpoint import Checkpoint
from ..._checkpoints.files import reading
from ..._integrations.transformers.model import load_model
from ..._runtime.errors import ArgumentError
from ..report import Report
from ..timing import interleaved_medians
from .load import peak_gb

PEERS = "eager", "grouped_mm", "batched_mm"
ROUNDS, NEW_TOKENS, TEXT_TOKENS = 5, 32, 512


class _Stopwatch:
    """A streamer for transformers' `generate`, which calls `put` for the prompt and each token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, tokens: torch.Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def _tokens_per_second(model: Any, prompt: Any, implementation: str | None = None) -> float:
    if implementation:
        model.set_experts_implementation(implementation)
    watch = _Stopwatch()
    lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    model.generate(**prompt, **lengths, do_sample=False, streamer=watch)
    _, first_token, *later_tokens = watch.times
    return len(later_tokens) / (later_tokens[-1] - first_token)


@torch.inference_mode()
def run(report: Report, device: torch.device, model: str, bit: int, group_size: int) -> None:
    if Checkpoint(model).quant_method is not None:
        raise ArgumentError(
            f"bench: --model: {model} is quantised, but this benchmark's peer needs the "
            "unquantised weights; `opyard eval` scores a quantised model"
        )
    with reading(f"the tokenizer of {model}"):
        tokenizer = AutoTokenizer.from_pretrained(model, trust_remote_code=False)
    prompt = tokenizer("Why is the sky blue?", return_tensors="pt").to(device)
    ours = load_model(model, bit, group_size, device)
    _tokens_per_second(ours, prompt)
    peak_memory = peak_gb()  # before the peer loads

    peer: Any = AutoModelForCausalLM.from_pretrained(model, dtype=torch.bfloat16)
    peer.to(device)
    # Python's own documentation serves as English text that needs no download.
    text = tokenizer(topics["execmodel"], return_tensors="pt").input_ids[:, :TEXT_TOKENS].to(device)
    exact, found = (one(text).logits[0].float().log_softmax(-1) for one in (peer, ours))
    divergence = torch.nn.functional.kl_div(found, exact, reduction="batchmean", log_target=True)

    timers = {f"transformers {p}": partial(_tokens_per_second, peer, prompt, p) for p in PEERS}
    timers["opyard"] = partial(_tokens_per_second, ours, prompt)
    speeds = interleaved_medians(timers, ROUNDS)
    report.setting |= {"model": model, "bit": bit, "group_size": group_size}
    report.rows += [{"experts": key, "tokens_per_s": speed} for key, speed in speeds.items()]
    report.summary |= {
        "vs_fastest_peer": speeds.pop("opyard") / max(speeds.values()),
        "peak_host_memory_gb": peak_memory,
        "mean_kl_divergence": float(divergence),
    }
