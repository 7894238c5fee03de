"""`opyard bench generate`, on a tiny model and with scripts in the peers' place."""

import json
import sys

import pytest

from opyard import LLM
from opyard._bench.models import generate
from opyard._bench.peers.llama_cpp import Task
from opyard._cli import bench, main

from ..gguf_models import save_gguf
from ..models.test_gguf import build

# It prints and logs as the real programs do, and is fastest with flash attention off.
PEER = f"""#!{sys.executable}
import sys
open("llama.log", "w").close()
speed = 50 if sys.argv[sys.argv.index("-fa") + 1] in ("0", "off") else 20
if "batched" in sys.argv[0]:
    print(f"| PP | S_TG t/s | T s |\\n|---|---|---|\\n| 8 | {{2 * speed}} | 1 |")
else:
    print(f'a log line\\n[\\n{{{{"avg_ts": {{speed}}}}}}\\n]')
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    tasks = [Task("decode", 1, 4, 3), Task("prompt", 1, 20, 0), Task("batch", 3, 4, 3)]
    monkeypatch.setattr(generate, "TASKS", {task.name: task for task in tasks})
    monkeypatch.setattr(generate, "ROUNDS", 1)
    for name in "llama-bench", "llama-batched-bench":
        (tmp_path / name).write_text(PEER)
        (tmp_path / name).chmod(0o755)
    model = save_gguf(tmp_path / "model.gguf", build("olmoe"), lambda name: "Q8_0")
    return ["bench", "generate", "--json", "--model", str(model)]


def test_the_command_offers_every_task():
    assert tuple(generate.TASKS) == bench.TASKS


def test_each_peer_runs_at_its_best_setting(command, tmp_path, capsys):
    main([*command, "--llama-cpp", str(tmp_path), "--ik-llama-cpp", str(tmp_path)])
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [row["llama_cpp_tokens_per_s"] for row in rows] == [50, 50, 100]
    assert [row["ik_llama_cpp_tokens_per_s"] for row in rows] == [50, 50, 100]
    assert rows[0]["llama_cpp_flags"] == "-fa off"
    assert rows[2]["vs_faster_peer"] == pytest.approx(rows[2]["opyard_tokens_per_s"] / 100)


def test_a_peer_leaves_the_working_folder_alone(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = tmp_path / "llama.log"
    log.write_text("the user's own log")
    main([*command, "--tasks", "decode", "--ik-llama-cpp", "."])
    assert log.read_text() == "the user's own log"


def test_wrong_tokens_are_refused(command, monkeypatch):
    monkeypatch.setattr(
        "opyard._engine.sampler.Draw.token_ids", lambda draw: [1] * len(draw.tokens)
    )
    with pytest.raises(SystemExit, match="tokens do not follow from its logits"):
        main([*command, "--tasks", "decode"])


def test_logits_that_are_off_are_refused(command, monkeypatch):
    logits = LLM.logits

    def with_an_error(llm, token_ids):
        return logits(llm, token_ids) * (1 if llm.activations else 2)

    monkeypatch.setattr(LLM, "logits", with_an_error)
    with pytest.raises(SystemExit, match="logits are wrong: KL divergence"):
        main([*command, "--tasks", "decode"])


def test_a_folder_without_the_programs(command, tmp_path):
    with pytest.raises(SystemExit, match=r"--llama-cpp: .* has no llama-bench"):
        main([*command, "--llama-cpp", str(tmp_path / "absent")])
