"""llama.cpp and ik_llama.cpp, through their own benchmark programs."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from ..._runtime.errors import ArgumentError, DeviceError

Flags = tuple[str, ...]


class Task(NamedTuple):
    """A workload. It measures prefill speed if `new_tokens` is 0, and decoding speed otherwise."""

    name: str
    sequences: int
    prompt_tokens: int
    new_tokens: int


class LlamaCpp:
    """`folder` holds llama-bench and llama-batched-bench."""

    def __init__(self, flag: str, folder: str, model: Path, threads: int) -> None:
        self._single, self._batched = (
            Path(folder, "llama-bench"),
            Path(folder, "llama-batched-bench"),
        )
        for program in self._single, self._batched:
            if not program.is_file():
                raise ArgumentError(f"bench: {flag}: {folder} has no {program.name}")
        self._common = "-m", str(model.absolute()), "-t", str(threads)

    def settings(self, task: Task) -> list[Flags]:
        """Returns the flags to try. No single setting is the fastest on every CPU and task."""
        return [("-fa", "on"), ("-fa", "off")]

    def tokens_per_second(self, task: Task, setting: Flags) -> float:
        if task.sequences > 1:
            return self._run_batched(task, setting)
        lengths = self._lengths(task) if task.new_tokens else ("-p", task.prompt_tokens, "-n", 0)
        printed = _run(self._single, *self._common, *setting, *lengths, "-r", 1, "-o", "json")
        return float(json.loads(printed[printed.index("[\n") :])[-1]["avg_ts"])

    def _lengths(self, task: Task) -> tuple[object, ...]:
        return "-p", 0, "-d", task.prompt_tokens, "-n", task.new_tokens

    def _run_batched(self, task: Task, setting: Flags) -> float:
        context = 2 * task.sequences * (task.prompt_tokens + task.new_tokens)
        lengths = "-npp", task.prompt_tokens, "-ntg", task.new_tokens, "-npl", task.sequences
        printed = _run(self._batched, *self._common, *setting, *lengths, "-c", context)
        header, *_, last = (line.split("|") for line in printed.splitlines() if line[:1] == "|")
        return float(last[[cell.strip() for cell in header].index("S_TG t/s")])


class IkLlamaCpp(LlamaCpp):
    """ik_llama.cpp, a fork whose programs take different flags.

    Its llama-batched-bench feeds the same token to every sequence, so they all use the same
    experts.
    """

    def settings(self, task: Task) -> list[Flags]:
        if task.sequences > 1:
            return [("-fa", fa, *rtr) for fa in ("on", "off") for rtr in ((), ("-rtr",))]
        plain = [("-fa", fa, "-rtr", rtr) for fa in "10" for rtr in "10"]
        return [*plain, ("-fa", "1", "-rtr", "1", "-mqkv", "1", "-muge", "1")]

    def _lengths(self, task: Task) -> tuple[object, ...]:
        return "-p", 0, "-n", 0, "-gp", f"{task.prompt_tokens},{task.new_tokens}"


def _run(program: Path, *arguments: object) -> str:
    """Runs a program and returns its output.

    That of llama-batched-bench includes stderr, where ik_llama.cpp prints its table.
    """
    command = [str(program.absolute()), *map(str, arguments)]
    # ik_llama.cpp overwrites llama.log in its working folder.
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise DeviceError(f"bench: {program} failed with status {done.returncode}: {last_line}")
    return done.stderr + done.stdout if "batched" in program.name else done.stdout
