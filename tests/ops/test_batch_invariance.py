"""With `batch_invariant`, a row has the same bits in any batch, and at any place in it."""

import pytest
import torch

import opyard
from opyard._runtime.build import IS_PORTABLE

from ..harness import run_once, short
from . import (
    test_batched_linear,
    test_fused_norm_router,
    test_linear,
    test_mla_decode,
    test_paged_attention,
    test_quantized_experts,
    test_quantized_linear,
)
from .attention import offsets

ROWS = 600
# Each size takes another schedule on a GPU.
PARTS = [slice(599, 600), slice(3, 7), slice(90, 101), slice(20, 60), slice(300, 430)]
FORMATS = [("int4", 128), ("int4", 32), ("int8", 64), ("mxfp4", 32), ("q4_k", 32), ("int4", 256)]


@pytest.fixture
def invariant(target):
    if target.slot != 0 or target.platform not in ("cpu", "nvidia"):
        pytest.skip("only our kernels for the CPU and NVIDIA offer it")
    if target.platform == "nvidia" and IS_PORTABLE:
        pytest.skip("the portable kernels do not offer it")
    if target.platform == "cpu" and target.level != "avx2":
        pytest.skip("one CPU level is enough, since their schedules are the same")
    return target


def results(target, arguments):
    tensors, _ = run_once(target, target.operator, arguments | {"batch_invariant": True})
    del tensors["workspace"]
    return {name: tensor.view.cpu() for name, tensor in tensors.items() if tensor.is_written}


def check_rows(target, arguments, *inputs):
    whole = results(target, arguments)
    for part in PARTS:
        rows = {name: arguments[name][part] for name in (*inputs, *whole)}
        for name, found in results(target, arguments | rows).items():
            assert torch.equal(found, whole[name][part]), f"{name} differs in rows {part}"
    return whole


def skip_unless_built(format):
    if format not in opyard.formats():
        pytest.skip(f"OPYARD_FORMATS left out {format}")


@pytest.mark.operators("quantized_linear")
@pytest.mark.parametrize(("format", "group_size"), FORMATS, ids=short)
@pytest.mark.parametrize(("outputs", "bias"), [(256, False), (130, True), (4416, True)])
def test_the_rows_of_quantized_linear(invariant, format, group_size, outputs, bias):
    skip_unless_built(format)
    arguments = test_quantized_linear.layer(ROWS, outputs, 1024, group_size, format, bias)
    whole = check_rows(invariant, arguments, "input")
    torch.testing.assert_close(
        whole["out"],
        test_quantized_linear.compute(invariant, arguments),
        rtol=0.02,
        atol=0.02 * float(whole["out"].std()),
    )


@pytest.mark.operators("quantized_experts")
@pytest.mark.parametrize(("format", "group_size"), FORMATS, ids=short)
@pytest.mark.parametrize("has_bias", [False, True])
def test_the_rows_of_quantized_experts(invariant, format, group_size, has_bias):
    skip_unless_built(format)
    arguments = test_quantized_experts.layer(
        ROWS, 24, 2, 512, 256, (group_size, group_size), format
    )
    if has_bias:
        biases = torch.randn(2, 24, 512).to(arguments["input"].dtype)
        arguments |= {"gate_up_bias": biases[0], "down_bias": biases[1], "hidden_act": "swigluoai"}
    check_rows(invariant, arguments, "input", "topk_weights", "topk_ids")


@pytest.mark.operators("linear")
def test_the_rows_of_linear(invariant):
    check_rows(invariant, test_linear.example((ROWS,), 3500, 1024, torch.bfloat16), "input")


@pytest.mark.operators("batched_linear")
def test_the_rows_of_batched_linear(invariant):
    check_rows(invariant, test_batched_linear.example(ROWS, 2, 96, 512), "input")


@pytest.mark.operators("fused_norm_router")
@pytest.mark.parametrize("hidden", [1024, 1000])
def test_the_rows_of_fused_norm_router(invariant, hidden):
    check_rows(invariant, test_fused_norm_router.example(ROWS, hidden, 40, 4), "input", "residual")


def check_chunks(target, arguments, *queries):
    """The batch is one token of a short sequence, and the last ROWS tokens of a long one."""
    whole, length = results(target, arguments), int(arguments["seq_lens"][1])
    for part in PARTS:
        rows = slice(1 + part.start, 1 + part.stop)
        chunk = {name: arguments[name][rows] for name in (*queries, "out")} | dict(
            block_table=arguments["block_table"][1:],
            cu_seqlens_q=offsets([part.stop - part.start]),
            seq_lens=torch.tensor([length - ROWS + part.stop], dtype=torch.int32),
            lse=arguments["lse"][:, rows].contiguous(),
        )
        found = results(target, arguments | chunk)
        assert torch.equal(found["out"], whole["out"][rows]), f"rows {part} differ"
        assert torch.equal(found["lse"], whole["lse"][:, rows])


@pytest.mark.operators("paged_attention")
@pytest.mark.parametrize("width", [32, 64, 128])
@pytest.mark.parametrize("window", [0, 300])
def test_the_rows_of_paged_attention(invariant, width, window):
    arguments = test_paged_attention.attention([(1, 90), (ROWS, 1500)], (16, 2), width)
    check_chunks(invariant, arguments | {"window": window, "sinks": torch.randn(16)}, "query")


@pytest.mark.operators("mla_decode")
@pytest.mark.parametrize("latent", [64, 512])
def test_the_rows_of_mla_decode(invariant, latent):
    arguments = test_mla_decode.attention([(1, 90), (ROWS, 700)], 4, latent, 64, 16)
    check_chunks(invariant, arguments, "query_latent", "query_rope")
