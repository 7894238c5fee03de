import json
import re

import pytest
import torch

from opyard._bench import decode, elementwise, experts, gemm, linear, routing, workload
from opyard._cli import main

from .. import tiny_models
from ..programs import python

pytestmark = pytest.mark.needs("fused_experts", "rms_norm", "topk_softmax")


def test_info_needs_no_torch():
    code = "import sys; sys.modules['torch'] = None; from opyard._cli import main; main(%s)"
    printed = python(code % ["info"], OPYARD_CPU_LEVEL="portable").stdout
    assert re.search(r"^topk_softmax +0 31", printed, re.MULTILINE)
    assert "cpu: portable" in printed
    assert "[models] extra" in python(code % ["generate", "hello"]).stderr


def test_generate(device, tmp_path, capsys):
    tiny_models.save(tmp_path, "granitemoe")
    options = [
        "--model",
        str(tmp_path),
        "--bit",
        "8",
        "--group-size",
        "32",
        "--device",
        str(device),
    ]
    main(["generate", "w1 w2", *options, "--max-tokens", "5"])
    printed = capsys.readouterr()
    assert re.fullmatch(r"( ?w\d+){5}\n\n5 tokens: .* tokens/s\n", printed.out)
    assert "Quantising experts to 8 bits: 100%" in printed.err


def test_errors_are_one_line(tmp_path):
    tiny_models.save(tmp_path, "granitemoe")
    with pytest.raises(SystemExit, match=r"^opyard: .*group_size: .* divides the 64 inputs"):
        main(["generate", "w1", "--model", str(tmp_path)])
    with pytest.raises(SystemExit, match=r"^opyard: bench: --ggml: "):
        main(["bench", "--ggml", str(tmp_path / "absent.so")])


@pytest.fixture
def small_bench(monkeypatch):
    for grid in "CPU_GRID", "GPU_GRID":
        monkeypatch.setattr(experts, grid, ([workload.Model("tiny", 4, 2, 128, 128)], [1, 9]))
    monkeypatch.setattr(experts, "BYTES_PAST_CACHES", 1)
    monkeypatch.setattr(experts, "ceilings", lambda device: (1e3, 1e9))


def test_bench_reports_each_row(small_bench, device, capsys):
    main(["bench", "--json", "--device", str(device)])
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [(row["model"], row["tokens"]) for row in rows] == [("tiny", 1), ("tiny", 9)]
    # One token reads two experts, at a thousand bytes a microsecond.
    assert rows[0]["floor_us"] == pytest.approx(2 * 3 * 128 * 128 * 0.52 / 1e3, rel=0.01)
    assert rows[0]["over_floor"] == rows[0]["opyard_us"] / rows[0]["floor_us"]


def test_bench_refuses_a_wrong_result(small_bench, monkeypatch):
    monkeypatch.setattr(experts.Opyard, "bind", lambda _, batch: lambda: torch.zeros_like(batch.x))
    with pytest.raises(SystemExit, match=r"result is off by 100\.0%"):
        main(["bench"])


def test_bench_off_the_grid_takes_every_format(small_bench, device, monkeypatch, capsys):
    models = [m._replace(experts=8, hidden=128, inner=128) for m in workload.OFF_GRID[0]]
    monkeypatch.setattr(experts, "OFF_GRID", (models, [33]))
    monkeypatch.setattr(experts, "find_spec", lambda _: None)  # Humming compiles for minutes
    main(["bench", "off-grid", "--json", "--device", str(device)])
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [row["model"] for row in rows] == [model.name for model in models]


@pytest.mark.needs("moe_wna16_gemm", "moe_align_block_size", "moe_sum", "silu_and_mul")
@pytest.mark.parametrize(
    "bench, operator, rows",
    [(gemm, "moe_wna16_gemm", 1), (routing, "topk_softmax", 10), (elementwise, "moe_sum", 3)],
)
def test_bench_of_single_operators(bench, operator, rows, device, monkeypatch, capsys):
    monkeypatch.setattr(gemm, "GPU_GRID", ([workload.Model("tiny", 4, 2, 1024, 128)], []))
    monkeypatch.setattr(elementwise, "ceilings", lambda device: (1e3, 1e9))
    command = ["bench", bench.__name__.rpartition(".")[2], "--tokens", "9", "--device", str(device)]
    main([*command, "--json"])
    assert len(json.loads(capsys.readouterr().out)["rows"]) == rows
    real = getattr(bench, operator)
    monkeypatch.setattr(bench, operator, lambda x, *rest, **slot: real(-x, *rest, **slot))
    with pytest.raises(SystemExit, match="opyard's result is off"):
        main(command)


def test_bench_of_a_call(capsys):
    main(["bench", "call"])
    assert re.search(r"opyard.topk_softmax +[\d.]+\ntorch.softmax +[\d.]+", capsys.readouterr().out)


def test_bench_of_a_model(tmp_path, capsys):
    tiny_models.save(tmp_path, "qwen3_moe")
    main(["bench", "model", "--model", str(tmp_path), "--bit", "8", "--group-size", "32", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert report["rows"][-1]["experts"] == "opyard"
    assert 0 < report["summary"]["mean_kl_divergence"] < 0.01


@pytest.mark.needs("wna16_gemm")
def test_bench_of_a_dense_layer(device, monkeypatch, capsys):
    for grid in "CPU_GRID", "GPU_GRID":
        monkeypatch.setattr(linear, grid, ([(256, 512)], [1, 9]))
    monkeypatch.setattr(linear, "BYTES_PAST_CACHES", 1 << 17)
    monkeypatch.setattr(linear, "find_spec", lambda _: None)  # Humming compiles for many seconds
    main(["bench", "linear", "--json", "--device", str(device)])
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [(row["outputs"], row["rows"]) for row in rows] == [(256, 1), (256, 9)]
    assert device.type != "cpu" or rows[1]["vs_torch"] == rows[1]["torch_us"] / rows[1]["opyard_us"]
    monkeypatch.setattr(linear, "_opyard", lambda _: lambda x: x[:, :256])
    with pytest.raises(SystemExit, match="opyard's result is off"):
        main(["bench", "linear", "--device", str(device)])


@pytest.mark.needs("wna16_gemm")
def test_bench_of_decoding(device, monkeypatch, capsys):
    sizes = dict(num_hidden_layers=2, vocab_size=64, hidden_size=128, moe_intermediate_size=128)
    sizes |= dict(num_attention_heads=2, num_key_value_heads=1, num_experts=8)
    monkeypatch.setattr(decode, "SIZES", decode.SIZES | sizes | {"initializer_range": 0.1})
    monkeypatch.setattr(decode, "ROUNDS", 1)
    main(["bench", "decode", "--json", "--device", str(device)])
    report = json.loads(capsys.readouterr().out)
    *peers, ours = (row["tokens_per_s"] for row in report["rows"])
    assert report["summary"]["vs_fastest_peer"] == pytest.approx(ours / max(peers))
    monkeypatch.setattr(decode.ExpertsLayer, "forward", lambda _, x, *routes: x * 0)
    with pytest.raises(SystemExit, match="opyard's result is off"):
        main(["bench", "decode", "--device", str(device)])


def test_bench_of_loading(tmp_path, capsys):
    tiny_models.save(tmp_path, "qwen3_moe")
    main(["bench", "load", "--model", str(tmp_path), "--group-size", "32", "--json"])
    (row,) = json.loads(capsys.readouterr().out)["rows"]
    assert 0 < row["model_gb"] * 1e9 < (tmp_path / "model.safetensors").stat().st_size
