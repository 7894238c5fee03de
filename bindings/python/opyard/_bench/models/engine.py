"""Times whole models with random weights through `LLM.generate`, against vLLM."""

import gc
import math
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch
from tqdm import tqdm

from ..._engine.llm import LLM
from ..._runtime.errors import DeviceError
from ..peers.vllm_engine import SETTINGS, Limits, Prompts, VllmEngine
from ..race import OURS
from ..random_models import CONFIGS, Config, RandomLLM, write_config
from ..report import Figures, Report
from ..timing import interleaved_medians

# An engine takes prompts and a number of tokens to generate. It returns the seconds and the tokens.
Engine = Callable[[Prompts, int], tuple[float, Prompts]]
Run = tuple[Prompts, Prompts]  # the prompts, and their answers


class Task(NamedTuple):
    """A workload. It measures prefill speed if `new_tokens` is 0, and decoding speed otherwise."""

    name: str
    sequences: int
    prompt_tokens: int
    new_tokens: int


TASKS = [
    Task("1 sequence", sequences=1, prompt_tokens=1024, new_tokens=128),
    Task("32 sequences", sequences=32, prompt_tokens=1024, new_tokens=128),
    Task("prompt", sequences=1, prompt_tokens=8192, new_tokens=0),
]
# After this many generated tokens, every sequence in a batch has finished its prefill.
LEAD_TOKENS = 8
CACHE_TOKENS, ROUNDS = 40960, 3
INVARIANT = "batch_invariant"
# The limit on how far a chosen token's logit lies below the largest, on average, in standard
# deviations of the logits. Rounding errors stay under it, and a random token lies about 4 below.
LARGEST_MEAN_GAP = 0.25
# This share of a step's tokens must be distinct, or the step would use unrealistically few experts.
LEAST_DISTINCT_SHARE = 0.8


def _generate(llm: LLM, prompts: Prompts, new_tokens: int) -> tuple[float, Prompts]:
    start = time.perf_counter()
    results = llm.generate(prompts, new_tokens, ignore_eos=True)
    return time.perf_counter() - start, [result.token_ids for result in results]


def check_tokens(name: str, llm: LLM, prompts: Prompts, answers: Prompts) -> None:
    """Checks that an engine chose tokens that Opyard's logits also rank at or near the top."""
    prompt, answer = prompts[-1], answers[-1]
    last_chunks = deque(llm.logits_in_chunks(prompt + answer[:-1]), maxlen=2)
    logits = torch.cat(list(last_chunks))[-len(answer) :]
    gaps = logits.amax(-1) - logits[range(len(answer)), answer]
    gap = float(gaps.mean() / logits.std())
    if not gap <= LARGEST_MEAN_GAP:
        raise DeviceError(
            f"bench: {name}'s tokens are wrong: their logits are on average {gap:.2f} standard "
            "deviations below the best"
        )
    if len({answer[-1] for answer in answers}) < LEAST_DISTINCT_SHARE * len(answers):
        raise DeviceError(
            f"bench: {name}'s sequences end in too few distinct tokens to time fairly"
        )


def time_task(
    task: Task, engines: Mapping[str, Engine], vocab_size: int
) -> tuple[dict[str, float], dict[str, Run]]:
    """Returns each engine's tokens per second, and its last run for the caller to check."""
    last_runs: dict[str, Run] = {}

    def seconds(name: str, new_tokens: int) -> float:
        prompts = torch.randint(vocab_size, (task.sequences, task.prompt_tokens)).tolist()
        taken, answers = engines[name](prompts, new_tokens)
        last_runs[name] = prompts, answers
        return taken

    def tokens_per_second(name: str) -> float:
        if task.new_tokens == 0:
            return task.prompt_tokens / seconds(name, 1)
        # The difference between the two runs leaves out the time of the prefill.
        lead_only = seconds(name, LEAD_TOKENS)
        with_new_tokens = seconds(name, LEAD_TOKENS + task.new_tokens)
        return task.sequences * task.new_tokens / (with_new_tokens - lead_only)

    speeds = interleaved_medians(
        {name: partial(tokens_per_second, name) for name in engines}, ROUNDS
    )
    return speeds, last_runs


def _speeds(task: Task, engines: Mapping[str, Engine], llm: LLM) -> dict[str, float]:
    speeds, last_runs = time_task(task, engines, llm.vocab_size)
    for name, last_run in last_runs.items():
        check_tokens(name, llm, *last_run)
    return speeds


def free_memory(device: torch.device) -> None:
    """Releases unused memory, so that other processes can allocate it."""
    gc.collect()
    if device.type != "cpu":
        torch.accelerator.empty_cache()


def is_awq(config: Config) -> bool:
    return bool(config["quantization_config"]["quant_method"] == "awq")


def start_vllm(
    settings: Iterable[str], config: Config, folder: Path, device: torch.device, stack: ExitStack
) -> dict[str, Engine]:
    """Starts one vLLM engine for each setting, in parallel, and waits until all are ready."""
    sizes = "num_hidden_layers", "num_key_value_heads", "head_dim"
    token_bytes = 2 * torch.bfloat16.itemsize * math.prod(config[size] for size in sizes)
    limits = Limits(
        sequences=max(task.sequences for task in TASKS),
        prompt_tokens=max(task.prompt_tokens for task in TASKS),
        cache_bytes=CACHE_TOKENS * token_bytes,
    )
    engines: dict[str, Engine] = {
        name: stack.enter_context(closing(VllmEngine(name, folder, device, limits)))
        for name in settings
    }
    for engine in engines.values():
        engine([[0]], 1)
    return engines


def _measure(name: str, device: torch.device, folder: Path, stack: ExitStack) -> list[Figures]:
    load = partial(
        RandomLLM, write_config(CONFIGS[name], folder), device, cache_tokens=CACHE_TOKENS
    )
    llm = load()
    ours: dict[str, Engine] = {OURS: partial(_generate, llm)}
    first_token_seconds, _ = ours[OURS]([[0]], 1)

    # Time the batch-invariant copy first and free it, since it and the peers do not fit together.
    both_modes = ours | {INVARIANT: partial(_generate, load(batch_invariant=True))}
    our_speeds = [_speeds(task, both_modes, llm) for task in TASKS]
    del both_modes
    free_memory(device)

    settings = SETTINGS if is_awq(CONFIGS[name]) and find_spec("vllm") else ()
    peers = start_vllm(settings, CONFIGS[name], folder, device, stack)
    rows = []
    for task, without_peers in zip(TASKS, our_speeds, strict=True):
        speeds = _speeds(task, ours | peers, llm) if peers else without_peers
        row: Figures = {"model": name, "task": task.name}
        row |= {f"{engine}_tokens_per_s": speeds[engine] for engine in (OURS, *peers)}
        if peers:
            row["vs_vllm"] = speeds[OURS] / max(speeds[peer] for peer in peers)
        rows.append(
            row | {"time_if_batch_invariant": without_peers[OURS] / without_peers[INVARIANT]}
        )
    rows[0]["first_token_s"] = first_token_seconds
    return rows


def run(report: Report, device: torch.device, models: list[str] | None) -> None:
    for name in tqdm(models or CONFIGS, "Timing", leave=False, disable=None):
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            report.rows += _measure(name, device, Path(folder), stack)
