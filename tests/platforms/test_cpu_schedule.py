"""One token's step has work for 64 threads."""

import pytest

from ..programs import output, tool
from ..targets import ROOT

THREADS, KEYS = 64, 2048
# Hidden size, the outputs of q, k and v, KV heads, experts, top k, and an expert's inner size.
MODELS = {
    "granite-1b": (1024, 2048, 8, 32, 8, 512),
    "qwen3-30b": (2048, 5120, 4, 128, 8, 768),
    "mixtral": (4096, 6144, 8, 8, 2, 14336),
    "gpt-oss-20b": (2880, 5120, 8, 32, 4, 2880),
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("schedule") / "program"
    output(
        tool("c++"),
        "-std=c++17",
        f"-I{ROOT}",
        ROOT / "tests/platforms/cpu_schedule.cpp",
        "-o",
        path,
    )
    return path


@pytest.mark.parametrize("model", MODELS)
def test_every_large_kernel_has_a_task_for_each_thread(program, model):
    hidden, qkv, kv_heads, experts, top_k, inner = MODELS[model]
    printed = output(program, hidden, qkv, kv_heads, KEYS, experts, top_k, inner)
    tasks = {name: int(count) for name, count in map(str.split, printed.splitlines())}
    # A router has too few outputs for that, so each of its tasks is one tile, of a few kilobytes.
    assert tasks.pop("router") >= experts / 6
    assert len(tasks) == 5 and min(tasks.values()) >= THREADS, tasks
