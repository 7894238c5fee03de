"""A whole model through `LLM.generate`, against llama.cpp and ik_llama.cpp."""

import random
import time
from functools import partial
from pathlib import Path

import torch
from tqdm import tqdm

from ..._engine.completion import Completion
from ..._engine.llm import LLM
from ..._runtime.errors import ArgumentError, DeviceError
from ...functional import sample
from ..peers.llama_cpp import IkLlamaCpp, LlamaCpp, Task
from ..race import OURS
from ..report import Figures, Report
from ..timing import Timer, interleaved_medians

TASKS = {
    task.name: task
    for task in [
        Task("decode", sequences=1, prompt_tokens=8, new_tokens=64),
        Task("long-context", sequences=1, prompt_tokens=2048, new_tokens=64),
        Task("prompt", sequences=1, prompt_tokens=512, new_tokens=0),
        Task("batch", sequences=8, prompt_tokens=8, new_tokens=32),
    ]
}
ROUNDS = 5
CLOSE_ENOUGH = 0.7  # a peer with less of the other's speed is not timed again, since that is slow
SEED = 0
MOST_DIVERGENCE = 0.05  # int8 activations stay under it; a wrong weight or route does not
CHECKED_TOKENS = 256


class _Runner:
    """Draws its tokens, since greedy ones may repeat, and would then use few experts."""

    def __init__(self, llm: LLM) -> None:
        self._llm = llm
        self._last: tuple[list[int], Completion]

    def tokens_per_second(self, task: Task) -> float:
        # Sequences of one length would draw with the same noise.
        lengths = range(task.prompt_tokens, task.prompt_tokens + task.sequences)
        prompts = [random.choices(range(self._llm.vocab_size), k=length) for length in lengths]
        start = time.perf_counter()
        results = self._llm.generate(
            prompts, task.new_tokens + 1, temperature=1.0, seed=SEED, ignore_eos=True
        )
        seconds = time.perf_counter() - start
        self._last = prompts[-1], results[-1]
        if task.new_tokens == 0:
            return sum(lengths) / seconds
        return sum(result.tokens_per_second or 0 for result in results)

    def check_last(self, unrounded: LLM) -> None:
        """The timed tokens follow from logits that are near those of the other kernels."""
        prompt, result = self._last
        token_ids = (prompt + result.token_ids)[:-1]
        logits, count = self._llm.logits(token_ids), len(result.token_ids)
        if self._llm.device.type == "cpu":  # elsewhere the logits' bits depend on the batch
            positions = torch.arange(len(prompt), len(prompt) + count)
            drawn = sample(logits[-count:], torch.ones(count), torch.full([count], SEED), positions)
            if drawn.tolist() != result.token_ids:
                raise DeviceError("bench: opyard's tokens do not follow from its logits")
        found = logits[:CHECKED_TOKENS].log_softmax(-1)
        exact = unrounded.logits(token_ids[:CHECKED_TOKENS]).log_softmax(-1)
        divergence = float((exact.exp() * (exact - found)).sum(-1).mean())
        if not divergence <= MOST_DIVERGENCE:
            raise DeviceError(f"bench: opyard's logits are off by a divergence of {divergence:.3f}")


def _measure(task: Task, runner: _Runner, peers: dict[str, LlamaCpp]) -> Figures:
    """Each peer tries each of its settings once. The best ones then take turns with Opyard."""
    speeds: dict[str, float] = {}
    flags = {}
    for name, peer in peers.items():
        trials = {setting: peer.tokens_per_second(task, setting) for setting in peer.settings(task)}
        flags[name], speeds[name] = max(trials.items(), key=lambda trial: trial[1])
    timers: dict[str, Timer] = {OURS: partial(runner.tokens_per_second, task)}
    for name, peer in peers.items():
        if speeds[name] >= CLOSE_ENOUGH * max(speeds.values()):
            timers[name] = partial(peer.tokens_per_second, task, flags[name])
    speeds |= interleaved_medians(timers, ROUNDS)

    row: Figures = {"task": task.name}
    row |= {f"{name}_tokens_per_s": speeds[name] for name in (OURS, *peers)}
    if peers:
        row["vs_faster_peer"] = speeds[OURS] / max(speeds[name] for name in peers)
    return row | {f"{name}_flags": " ".join(flags[name]) for name in peers}


def run(
    report: Report,
    device: torch.device,
    model: str,
    tasks: list[str] | None,
    gguf: str | None,
    llama_cpp: str | None,
    ik_llama_cpp: str | None,
) -> None:
    file, threads = Path(gguf or model), torch.get_num_threads()
    if (llama_cpp or ik_llama_cpp) and not file.is_file():
        raise ArgumentError(f"bench: the peers need a GGUF file, but {file} is no file; see --gguf")
    peers: dict[str, LlamaCpp] = {}
    if llama_cpp:
        peers["llama_cpp"] = LlamaCpp("--llama-cpp", llama_cpp, file, threads)
    if ik_llama_cpp:
        peers["ik_llama_cpp"] = IkLlamaCpp("--ik-llama-cpp", ik_llama_cpp, file, threads)

    llm, unrounded = LLM(model, device), LLM(model, device, activations=None)
    runner = _Runner(llm)
    report.setting |= {"model": model, "activations": str(llm.activations)}
    for name in tqdm(tasks or TASKS, "Timing", leave=False, disable=None):
        report.rows.append(_measure(TASKS[name], runner, peers))
        runner.check_last(unrounded)
    report.summarize()
