"""A real model: decoding speed, memory and accuracy, beside transformers' own bfloat16 experts."""

from functools import partial
from pydoc_data.topics import topics
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from .._cli.generate import Stopwatch, load_tokenizer
from .._integrations.transformers.model import load_model
from .load import peak_gb
from .report import Report
from .timing import interleaved_medians

PEERS = "eager", "grouped_mm", "batched_mm"
ROUNDS, NEW_TOKENS, TEXT_TOKENS = 5, 32, 512


def _tokens_per_second(model: Any, prompt: Any, implementation: str | None = None) -> float:
    if implementation:
        model.set_experts_implementation(implementation)
    watch = Stopwatch()
    lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    model.generate(**prompt, **lengths, do_sample=False, streamer=watch)
    return watch.tokens_per_second


@torch.inference_mode()
def run(report: Report, name: str, bit: int, group_size: int, device: torch.device) -> None:
    tokenizer = load_tokenizer(name)
    prompt = tokenizer("Why is the sky blue?", return_tensors="pt").to(device)
    ours = load_model(name, bit, group_size, device)
    _tokens_per_second(ours, prompt)
    peak_memory = peak_gb()  # before the peer loads

    peer: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    peer.to(device)
    text = tokenizer(topics["execmodel"], return_tensors="pt").input_ids[:, :TEXT_TOKENS].to(device)
    exact, found = (model(text).logits[0].float().log_softmax(-1) for model in (peer, ours))
    divergence = torch.nn.functional.kl_div(found, exact, reduction="batchmean", log_target=True)

    timers = {f"transformers {p}": partial(_tokens_per_second, peer, prompt, p) for p in PEERS}
    timers["opyard"] = partial(_tokens_per_second, ours, prompt)
    speeds = interleaved_medians(timers, ROUNDS)
    report.setting |= {"model": name, "bit": bit, "group_size": group_size}
    report.rows += [{"experts": key, "tokens_per_s": speed} for key, speed in speeds.items()]
    report.summary |= {
        "vs_fastest_peer": speeds.pop("opyard") / max(speeds.values()),
        "peak_host_memory_gb": peak_memory,
        "mean_kl_divergence": float(divergence),
    }
