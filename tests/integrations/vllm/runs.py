"""Runs `jobs.py` in the Python that has vLLM, on the loopback interface alone."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch

from opyard._bench.peers.vllm_engine import ENVIRONMENT

JOBS = Path(__file__).with_name("jobs.py")
SECONDS_AT_MOST = 1800
# No engine may count on the memory of the one before it being free again.
OPTIONS = {
    "max_model_len": 256,
    "max_num_seqs": 4,
    "kv_cache_memory_bytes": 2**26,
    "gpu_memory_utilization": 0.05,
    "enable_prefix_caching": False,
}


def row_python():
    """That of the pinned CPU build."""
    return os.environ.get("PYTHON_WITH_VLLM") or pytest.fail("run this as `python ci/run.py vllm`")


def environment(folder):
    """vLLM's usage statistics are off, and what it caches stays in `folder`."""
    own = {"VLLM_CACHE_ROOT": str(folder / "cache"), "VLLM_CONFIG_ROOT": str(folder / "config")}
    return os.environ | ENVIRONMENT | own | {"VLLM_CPU_OMP_THREADS_BIND": "nobind"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def job(model, prompts, new_tokens, **options):
    options = OPTIONS | {"model": str(model), "quantization": "opyard"} | options
    return {"options": options, "prompts": prompts, "new_tokens": new_tokens}


def run_jobs(python, jobs, folder, ranks=1):
    """The first rank's results, by the jobs' names. Each rank is one process for all the jobs."""
    shared = environment(folder)
    if ranks > 1:
        shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
        shared |= {"WORLD_SIZE": str(ranks)}
        split = {"tensor_parallel_size": ranks, "distributed_executor_backend": "external_launcher"}
        jobs = {name: one | {"options": one["options"] | split} for name, one in jobs.items()}
    (folder / "jobs.json").write_text(json.dumps(jobs))
    with ExitStack() as stack:
        processes = []
        for rank in map(str, range(ranks)):
            command = python, JOBS, folder / "jobs.json", folder / f"results-{rank}.json"
            own = {"RANK": rank, "LOCAL_RANK": rank} if ranks > 1 else {}
            processes.append(stack.enter_context(subprocess.Popen(command, env=shared | own)))
            stack.callback(processes[-1].kill)
        assert not any(process.wait(SECONDS_AT_MOST) for process in processes)
    return json.loads((folder / "results-0.json").read_text())


def logprob_error(found, exact):
    """The largest over all positions, relative to how far a position's own values spread."""
    found, exact = torch.as_tensor(found), torch.as_tensor(exact)
    assert found.shape == exact.shape
    spread = (exact - exact.mean(-1, keepdim=True)).norm(dim=-1)
    return ((found - exact).norm(dim=-1) / spread).max().item()
