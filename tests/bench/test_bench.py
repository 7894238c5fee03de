"""`opyard bench`, on tiny sizes."""

import json
import re
from functools import partial

import pytest
import torch

import opyard
from opyard._bench import race, workload
from opyard._bench.float_weights import FloatWeights
from opyard._bench.models import decode, model
from opyard._bench.operators import (
    attention,
    call,
    elementwise,
    experts,
    gemm,
    linear,
    routing,
    sample,
)
from opyard._bench.report import Report
from opyard._bench.timing import Ceilings, interleaved_medians
from opyard._cli import main

from .. import tiny_models

pytestmark = pytest.mark.needs("fused_experts", "rms_norm", "topk_softmax")


@pytest.fixture(autouse=True)
def _one_round(monkeypatch):
    monkeypatch.setattr(race, "ROUNDS", 1)


@pytest.fixture
def take_times(monkeypatch):
    """Each contender still runs, but is said to take the given microseconds."""

    def patch(module, times):
        def medians(timers, rounds, before_round):
            found = interleaved_medians(timers, 1, before_round)
            return {name: times.get(name, time) for name, time in found.items()}

        monkeypatch.setattr(module, "interleaved_medians", medians)

    return patch


def test_the_first_round_only_warms_up():
    times = iter([900, 900, 1, 40, 7, 50, 2, 90])
    assert interleaved_medians({"a": times.__next__, "b": times.__next__}, 3) == {"a": 2, "b": 50}


def test_the_summary_of_ratios():
    report = Report({}, [{"vs_peer": 2.0}, {"vs_peer": 8.0}])
    report.summarize()
    assert report.summary == pytest.approx({"geometric_mean_vs_peer": 4, "least_vs_peer": 2})


@pytest.fixture
def small_bench(monkeypatch):
    for grid in "CPU_GRID", "GPU_GRID":
        monkeypatch.setattr(experts, grid, ([workload.Model("tiny", 4, 2, 128, 128)], [1, 9]))
    monkeypatch.setattr(experts, "BYTES_PAST_CACHES", 1)
    monkeypatch.setattr(experts, "ceilings", lambda device: Ceilings(1e3, 1e9))


def test_bench_reports_each_row(small_bench, take_times, device, capsys):
    take_times(race, {"opyard": 300})
    main(["bench", "--json", "--device", str(device)])
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [(row["model"], row["tokens"]) for row in rows] == [("tiny", 1), ("tiny", 9)]
    # One token reads two experts, at a thousand bytes a microsecond.
    assert rows[0]["floor_us"] == pytest.approx(2 * 3 * 128 * 128 * 0.52 / 1e3, rel=0.01)
    assert rows[0]["opyard_us"] == 300
    assert rows[0]["over_floor"] == pytest.approx(5.87, rel=0.01)


def test_bench_refuses_a_wrong_result(small_bench, monkeypatch):
    monkeypatch.setattr(experts.Opyard, "bind", lambda _, batch: lambda: torch.zeros_like(batch.x))
    with pytest.raises(SystemExit, match=r"result is off by 100\.0%"):
        main(["bench"])


@pytest.mark.parametrize("format", ["fp8", "mxfp4", "nvfp4"])
@pytest.mark.parametrize("bench", [experts, linear], ids=["experts", "linear"])
def test_bench_of_a_float_format(small_bench, bench, format, device, monkeypatch, capsys):
    if format not in opyard.formats():
        pytest.skip(f"OPYARD_FORMATS left out {format}")
    monkeypatch.setattr(experts, "GPT_OSS", workload.Model("odd", 4, 2, 192, 192))
    for grid in "CPU_GRID", "GPU_GRID":
        monkeypatch.setattr(linear, grid, ([(256, 192)], [1, 9]))
    monkeypatch.setattr(linear, "BYTES_PAST_CACHES", 1)
    monkeypatch.setattr(bench, "find_spec", lambda _: None)  # Humming compiles for minutes
    command = ["bench", bench.__name__.rpartition(".")[2], "--format", format, "--tokens", "9"]
    command += ["--device", str(device)]
    main([*command, "--json"])
    report = json.loads(capsys.readouterr().out)
    assert report["setting"]["format"] == format and report["rows"][0]["opyard_us"] > 0
    real = FloatWeights.dequantize
    monkeypatch.setattr(FloatWeights, "dequantize", lambda *both: 1.1 * real(*both))
    with pytest.raises(SystemExit, match="opyard's result is off"):
        main(command)


@pytest.mark.parametrize("what", ["experts", "linear"])
def test_bench_refuses_activations_that_do_not_suit_the_format(what):
    with pytest.raises(SystemExit, match=r"^opyard: bench: activations: fp8 does not suit mxfp4"):
        main(["bench", what, "--format", "mxfp4", "--activations", "fp8"])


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
    [(gemm, "moe_wna16_gemm", 1), (routing, "topk_softmax", 10)],
)
def test_bench_of_single_operators(bench, operator, rows, device, monkeypatch, capsys):
    monkeypatch.setattr(gemm, "GPU_GRID", ([workload.Model("tiny", 4, 2, 1024, 128)], []))
    command = ["bench", bench.__name__.rpartition(".")[2], "--tokens", "9", "--device", str(device)]
    main([*command, "--json"])
    assert len(json.loads(capsys.readouterr().out)["rows"]) == rows
    real = getattr(bench, operator)
    monkeypatch.setattr(bench, operator, lambda x, *rest, **slot: real(-x, *rest, **slot))
    with pytest.raises(SystemExit, match="opyard's result is off"):
        main(command)


@pytest.mark.needs("rms_norm", "silu_and_mul", "moe_sum", "softmax", "layer_norm")
@pytest.mark.needs("add", "mul", "relu", "sigmoid", "silu", "gelu", "copy", "fill")
def test_bench_of_elementwise_operators(device, monkeypatch, capsys):
    monkeypatch.setattr(elementwise, "ceilings", lambda device: Ceilings(1e3, 1e9))
    command = ["bench", "elementwise", "--tokens", "9", "--device", str(device)]
    main([*command, "--json"])
    floors = {r["operator"]: r["floor_us"] for r in json.loads(capsys.readouterr().out)["rows"]}
    tensor_us = 9 * 4096 * 2 / 1e3
    tensors = {"fill": 1, "gelu": 2, "add, of a bias": 2, "add": 3, "copy, to float32": 3}
    assert {name: floors[name] / tensor_us for name in tensors} == pytest.approx(tensors)
    monkeypatch.setattr(elementwise.ops, "silu", elementwise.ops.gelu)
    with pytest.raises(SystemExit, match="opyard's result is off"):
        main(command)


@pytest.mark.needs("paged_attention", "mla_decode")
def test_bench_of_attention(device, monkeypatch, capsys):
    monkeypatch.setattr(attention, "HEADS", [attention.Heads(4, 2, 64)])
    monkeypatch.setattr(attention, "LATENT_HEADS", [attention.Heads(2, 1, 576)])
    monkeypatch.setattr(attention, "DECODE", [attention.Batch(2, 1, 128)])
    monkeypatch.setattr(attention, "PREFILL", [attention.Batch(2, 5, 128)])
    monkeypatch.setattr(attention, "find_spec", lambda _: None)
    command = ["bench", "attention", "--json", "--device", str(device)]
    main(command)
    rows = json.loads(capsys.readouterr().out)["rows"]
    cases = [(kind, page) for kind in ("decode", "prefill") for page in attention.PAGE_SIZES]
    cases.append(("mla", attention.LATENT_PAGE_SIZE))
    assert [(row["kind"], row["page"]) for row in rows] == cases
    assert all(row["opyard_us"] > 0 for row in rows)
    # Only a prompt's rows can tell that the mask is missing.
    unmasked = partial(attention.ops.paged_attention, causal=False)
    monkeypatch.setattr(attention.ops, "paged_attention", unmasked)
    with pytest.raises(SystemExit, match="opyard's result is off"):
        main(command)


@pytest.mark.needs("sample")
def test_bench_of_sampling(device, monkeypatch, capsys):
    monkeypatch.setattr(sample, "VOCABULARY", 300)
    command = ["bench", "sample", "--tokens", "3", "--json", "--device", str(device)]
    main(command)
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [(row["filters"], row["rows"]) for row in rows] == [(name, 3) for name in sample.FILTERS]
    real = sample.sample
    monkeypatch.setattr(sample, "sample", lambda x, *rest, **filters: real(-x, *rest, **filters))
    with pytest.raises(SystemExit, match="tokens are not those of the reference"):
        main(command)


def test_bench_of_a_call(monkeypatch, capsys):
    monkeypatch.setattr(call, "ROUNDS", 1)
    main(["bench", "call"])
    assert re.search(r"opyard.topk_softmax +[\d.]+\ntorch.softmax +[\d.]+", capsys.readouterr().out)


def test_bench_of_a_model(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(model, "ROUNDS", 1)
    monkeypatch.setattr(model, "NEW_TOKENS", 3)
    tiny_models.save(tmp_path, "qwen3_moe")
    main(["bench", "model", "--model", str(tmp_path), "--bit", "8", "--group-size", "32", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert report["rows"][-1]["experts"] == "opyard"
    assert 0 < report["summary"]["mean_kl_divergence"] < 0.01


@pytest.mark.needs("wna16_gemm")
def test_bench_of_a_dense_layer(take_times, device, monkeypatch, capsys):
    take_times(race, {"opyard": 20, "torch": 50})
    for grid in "CPU_GRID", "GPU_GRID":
        monkeypatch.setattr(linear, grid, ([(256, 512)], [1, 9]))
    monkeypatch.setattr(linear, "BYTES_PAST_CACHES", 1 << 17)
    monkeypatch.setattr(linear, "find_spec", lambda _: None)  # Humming compiles for many seconds
    main(["bench", "linear", "--json", "--device", str(device)])
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert [(row["outputs"], row["rows"]) for row in rows] == [(256, 1), (256, 9)]
    if device.type == "cpu":
        assert rows[1]["vs_torch"] == 2.5
    monkeypatch.setattr(linear, "_opyard", lambda *_: lambda x: x[:, :256])
    with pytest.raises(SystemExit, match="opyard's result is off"):
        main(["bench", "linear", "--device", str(device)])


@pytest.mark.needs("wna16_gemm")
def test_bench_of_decoding(take_times, device, monkeypatch, capsys):
    sizes = dict(num_hidden_layers=2, vocab_size=64, hidden_size=128, moe_intermediate_size=128)
    sizes |= dict(num_attention_heads=2, num_key_value_heads=1, num_experts=8)
    monkeypatch.setattr(decode, "SIZES", decode.SIZES | sizes | {"initializer_range": 0.1})
    times = {"opyard": 100, "transformers grouped_mm": 400, "transformers batched_mm": 250}
    take_times(decode, times)
    main(["bench", "decode", "--json", "--device", str(device)])
    report = json.loads(capsys.readouterr().out)
    assert [row["tokens_per_s"] for row in report["rows"]] == [2500, 4000, 10_000]
    assert report["summary"]["vs_fastest_peer"] == 2.5
    monkeypatch.setattr(decode.ExpertsLayer, "forward", lambda _, x, *routes: x * 0)
    with pytest.raises(SystemExit, match="opyard's result is off"):
        main(["bench", "decode", "--device", str(device)])


def test_bench_of_loading(tmp_path, capsys):
    tiny_models.save(tmp_path, "qwen3_moe")
    main(["bench", "load", "--model", str(tmp_path), "--group-size", "32", "--json"])
    (row,) = json.loads(capsys.readouterr().out)["rows"]
    assert 0 < row["model_gb"] * 1e9 < (tmp_path / "model.safetensors").stat().st_size


def test_bench_of_a_model_needs_its_unquantised_weights(tmp_path):
    settings = {"quant_method": "gptq", "bits": 4, "group_size": 32}
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": settings}))
    with pytest.raises(SystemExit, match=r"^opyard: bench: --model: .* is quantised"):
        main(["bench", "model", "--model", str(tmp_path)])


def test_bench_names_an_option_that_it_cannot_use(small_bench, tmp_path, capsys):
    with pytest.raises(SystemExit, match=r"^opyard: bench: --ggml: "):
        main(["bench", "--ggml", str(tmp_path / "absent.so"), "--bit", "8"])
    assert capsys.readouterr().err == "Note: `opyard bench experts` has no use for --bit\n"
