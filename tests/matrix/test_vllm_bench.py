"""`opyard bench vllm` in a real vLLM, on a tiny model and with no peer."""

import json

from ..bench.test_engine import tiny
from ..integrations.vllm.runs import environment, row_python
from ..programs import output

PROGRAM = """
from opyard._bench.models import engine, vllm
from opyard._cli import main

vllm.CONFIGS = {{"qwen3-30b-a3b": {config}}}
vllm.SETTINGS = {{}}  # those kernels need a GPU
engine.TASKS[:] = [engine.Task("decode", 1, 20, 16), engine.Task("prompt", 1, 64, 0)]
engine.CACHE_TOKENS = vllm.CACHE_TOKENS = 4096
main(["bench", "vllm", "--json"])
"""


def test_the_plug_in_gives_the_runners_tokens(tmp_path):
    program = PROGRAM.format(config=tiny("qwen3-30b-a3b"))
    printed = output(row_python(), "-c", program, **environment(tmp_path))
    rows = json.loads(printed)["rows"]
    assert [row["task"] for row in rows] == ["decode", "prompt"]
    assert rows[1]["opyard_in_vllm_tokens_per_s"] > 0
