"""Times a whole model through `LLM.generate`, against llama.cpp and ik_llama.cpp."""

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
from ..peers.llama_cpp import Flags, IkLlamaCpp, LlamaCpp, Task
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
# One trial can mislead on a shared machine, so the peers' best few settings are all timed again.
FINALISTS = 3
CLOSE_ENOUGH = 0.7  # a finalist must reach this fraction of the best trial's speed
SEED = 0
# The limit on the KL divergence. int8 activations stay under it, and a wrong weight or route does
# not.
MOST_DIVERGENCE = 0.05
CHECKED_TOKENS = 256

Contender = tuple[str, Flags]  # an engine, and its setting


class _Runner:
    """Times Opyard with sampling, since greedy tokens may repeat and so use too few experts."""

    def __init__(self, llm: LLM) -> None:
        self._llm = llm
        self._last: tuple[list[int], Completion]

    def tokens_per_second(self, task: Task) -> float:
        # The lengths differ because sampling gives the same random numbers to equal seeds and
        # positions.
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
        """Checks the last run's tokens against its logits, and those against `unrounded`'s.

        `unrounded` is the same model without quantised activations, so it uses other kernels.
        """
        prompt, result = self._last
        token_ids = (prompt + result.token_ids)[:-1]
        logits, count = self._llm.logits(token_ids), len(result.token_ids)
        if self._llm.device.type == "cpu":  # on other devices, the logits vary with the batch
            positions = torch.arange(len(prompt), len(prompt) + count)
            drawn = sample(logits[-count:], torch.ones(count), torch.full([count], SEED), positions)
            if drawn.tolist() != result.token_ids:
                raise DeviceError("bench: opyard's tokens do not follow from its logits")
        found = logits[:CHECKED_TOKENS].log_softmax(-1)
        exact = unrounded.logits(token_ids[:CHECKED_TOKENS]).log_softmax(-1)
        # Take the median: rounding may send one token to another expert, which would dominate a
        # mean.
        divergence = float((exact.exp() * (exact - found)).sum(-1).median())
        if not divergence <= MOST_DIVERGENCE:
            raise DeviceError(f"bench: opyard's logits are wrong: KL divergence {divergence:.3f}")


def _speeds_of(peer: str, speeds: dict[Contender, float]) -> list[tuple[float, Flags]]:
    return [(speed, flags) for (name, flags), speed in speeds.items() if name == peer]


def _measure(task: Task, runner: _Runner, peers: dict[str, LlamaCpp]) -> Figures:
    """Tries each peer's settings once, and then times the fastest ones in turn with Opyard."""
    contenders: dict[Contender, Timer] = {
        (name, setting): partial(peer.tokens_per_second, task, setting)
        for name, peer in peers.items()
        for setting in peer.settings(task)
    }
    trials = {contender: timer() for contender, timer in contenders.items()}
    ours: Contender = OURS, ()
    timers: dict[Contender, Timer] = {ours: partial(runner.tokens_per_second, task)}
    for contender in sorted(trials, key=trials.__getitem__, reverse=True)[:FINALISTS]:
        if trials[contender] >= CLOSE_ENOUGH * max(trials.values()):
            timers[contender] = contenders[contender]
    medians = interleaved_medians(timers, ROUNDS)

    # For a peer with no finalist, report its best trial.
    best = {name: max(_speeds_of(name, medians) or _speeds_of(name, trials)) for name in peers}
    row: Figures = {"task": task.name, f"{OURS}_tokens_per_s": medians[ours]}
    row |= {f"{name}_tokens_per_s": speed for name, (speed, _) in best.items()}
    if peers:
        row["vs_faster_peer"] = medians[ours] / max(speed for speed, _ in best.values())
    return row | {f"{name}_flags": " ".join(flags) for name, (_, flags) in best.items()}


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
        raise ArgumentError(
            f"bench: the peers need a GGUF file, but {file} is not a file; pass one with --gguf"
        )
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
