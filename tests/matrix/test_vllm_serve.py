"""The plug-in as a user meets it: found through its entry point, and behind `vllm serve`."""

import json
import os
import signal
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

from opyard._cli import DEFAULT_MODEL, main

from ..integrations.vllm.runs import SECONDS_AT_MOST, environment, free_port, row_python
from ..programs import output

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
REGISTRATION = """
import sys
from importlib.metadata import entry_points

import vllm.engine.arg_utils

before = set(sys.modules)
(entry,) = entry_points(group="vllm.general_plugins", name="opyard")
entry.load()()
added = set(sys.modules) - before
print("heavy:", [name for name in added if name.startswith(("vllm", "torch", "opyard._nn"))])

from vllm.model_executor.layers import quantization

config = quantization.get_quantization_config("opyard")
quantization.register_quantization_config = None  # a second call must not reach it
entry.load()()
settings = {"quant_method": "awq"}
flags = None, "awq", "opyard"
print("claims:", [config.override_quantization_method(settings, flag) for flag in flags])

from vllm.model_executor.layers.linear import LinearMethodBase

LinearMethodBase.apply = lambda self, layer, x, bias=None, residual=None: None
try:
    config().get_quant_method(None, "lm_head")
except Exception as error:
    print("refused:", error)
"""


def test_registration_is_light_and_an_unknown_interface_is_refused(tmp_path):
    printed = output(row_python(), "-c", REGISTRATION, **environment(tmp_path))
    assert "heavy: []" in printed
    assert "claims: [None, None, 'opyard']" in printed
    assert "refused: --quantization opyard: vLLM " in printed
    assert "unknown argument 'residual' to LinearMethodBase.apply" in printed


@contextmanager
def serving(folder, *arguments):
    """Gives the server's address once it answers."""
    port = free_port()
    serve = row_python(), "-m", "vllm.entrypoints.cli.main", "serve"
    command = *serve, *arguments, "--host=127.0.0.1", f"--port={port}"
    own = environment(folder) | {"VLLM_ENABLE_V1_MULTIPROCESSING": "1"}
    with subprocess.Popen(command, env=own, start_new_session=True) as server:
        try:
            address, deadline = f"http://127.0.0.1:{port}", time.monotonic() + SECONDS_AT_MOST
            while not answers(f"{address}/health"):
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(1)
            yield address
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(60)
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)  # any worker that it left


def answers(address):
    try:
        with DIRECT.open(address):
            return True
    except OSError:
        return False


def test_granite_streams_an_answer_from_two_spawned_ranks(tmp_path):
    main(["quantize", DEFAULT_MODEL, str(tmp_path / "granite")])
    options = "--quantization=opyard", "--tensor-parallel-size=2", "--served-model-name=granite"
    small = "--max-model-len=256", "--kv-cache-memory-bytes=100M", "--gpu-memory-utilization=0.1"
    question = {"role": "user", "content": "What is the capital of France?"}
    body = dict(model="granite", messages=[question], temperature=0, max_tokens=10, stream=True)
    with serving(tmp_path, tmp_path / "granite", *options, *small, "--enforce-eager") as address:
        request = urllib.request.Request(
            f"{address}/v1/chat/completions",
            json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        with DIRECT.open(request, timeout=SECONDS_AT_MOST) as response:
            events = [line.removeprefix(b"data: ") for line in response if line.strip()]
    assert events.pop().strip() == b"[DONE]"
    pieces = [json.loads(event)["choices"][0]["delta"].get("content") or "" for event in events]
    print(pieces)
    assert "Paris" in "".join(pieces) and sum(map(bool, pieces)) > 1
