"""Times vLLM on models with random weights, with our plug-in and with its own kernels."""

import tempfile
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import torch
from tqdm import tqdm

from ..._runtime.errors import UnsupportedError
from ..peers.vllm_engine import PLUG_IN, SETTINGS
from ..random_models import CONFIGS, RandomLLM, write_config
from ..report import Figures, Report
from .engine import CACHE_TOKENS, TASKS, check_tokens, free_memory, is_awq, start_vllm, time_task

DEFAULT_MODELS = ["qwen3-30b-a3b"]


def _measure(name: str, device: torch.device, folder: Path) -> list[Figures]:
    config = CONFIGS[name]
    write_config(config, folder)
    peers = list(SETTINGS) if is_awq(config) else []
    with ExitStack() as stack:
        engines = start_vllm([PLUG_IN, *peers], config, folder, device, stack)
        timed = [time_task(task, engines, config["vocab_size"]) for task in TASKS]

    # Our runner checks the tokens. It loads only now, since it and the engines do not fit together.
    llm = RandomLLM(folder, device, cache_tokens=CACHE_TOKENS)
    rows = []
    for task, (speeds, last_runs) in zip(TASKS, timed, strict=True):
        row: Figures = {"model": name, "task": task.name}
        for engine, last_run in last_runs.items():
            check_tokens(engine, llm, *last_run)
            row[f"{engine}_tokens_per_s"] = speeds[engine]
        if peers:
            row["vs_vllm"] = speeds[PLUG_IN] / max(speeds[peer] for peer in peers)
        rows.append(row)
    return rows


def run(report: Report, device: torch.device, models: list[str] | None) -> None:
    if not find_spec("vllm"):
        raise UnsupportedError(
            "bench: this benchmark needs the vllm package, which is not installed"
        )
    for name in tqdm(models or DEFAULT_MODELS, "Timing", leave=False, disable=None):
        with tempfile.TemporaryDirectory() as folder:
            report.rows += _measure(name, device, Path(folder))
        free_memory(device)
