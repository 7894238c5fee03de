"""`activations="fp8"`, on each path through the kernels that have it."""

import pytest
import torch

import opyard
from ops.common.activations import FP8_BLOCK, round_activations
from ops.common.codes import to_e4m3
from opyard._runtime.build import IS_PORTABLE

from ..harness import HALVES, guard, reference, run, short, strided
from ..packing import packed_for
from ..platforms.test_gemm_addresses import misaligned, workspace_size
from . import test_quantized_experts as experts
from . import test_quantized_linear as linear

BF16, F16 = torch.bfloat16, torch.float16
# Shares of the result's norm. Leaving the activations unrounded would be off by 0.025 and 0.04.
DENSE_ERROR = {BF16: 0.0025, F16: 0.001}
# A sum that differs in its last bit may get the next code, before the down projection.
EXPERTS_ERROR = 0.012
pytestmark = pytest.mark.skipif("fp8" not in opyard.formats(), reason="OPYARD_FORMATS left it out")


@pytest.fixture
def served(target):
    is_hopper = (target.platform, target.level) == ("nvidia", "sm_90")
    if target.slot != 31 and (not is_hopper or IS_PORTABLE):
        pytest.skip("only NVIDIA's own kernels for Hopper offer it")
    return target


def with_normal_codes(weights):
    """Random bytes would have NaN among them, which the tensor cores read as NaN."""
    return weights._replace(qweight=to_e4m3(100 * torch.randn(weights.qweight.shape)))


def uneven(x):
    """Each block of each row gets a size of its own, so a wrong scale shows."""
    blocks = x.unflatten(-1, (x.shape[-1] // FP8_BLOCK, FP8_BLOCK))
    return (blocks * (0.25 + 2 * torch.rand(*blocks.shape[:-1], 1))).flatten(-2).to(x.dtype)


def dense(rows, outputs=72, inputs=384, bias=False, group_size=FP8_BLOCK, **more):
    arguments = linear.layer(rows, outputs, inputs, group_size, "fp8", bias, **more)
    changes = {"input": uneven(arguments["input"]), "activations": "fp8"}
    return arguments | changes | {"packed": with_normal_codes(arguments["packed"])}


def expert_layer(tokens, count=4, top_k=2, hidden=384, inner=256, dtype=BF16, groups=(128, 128)):
    arguments = experts.layer(tokens, count, top_k, hidden, inner, groups, "fp8", dtype)
    weights = {name: with_normal_codes(arguments[name]) for name in ("gate_up", "down")}
    return arguments | weights | {"input": uneven(arguments["input"]), "activations": "fp8"}


def check(target, arguments):
    found = run(target, target.operator, arguments)["out"]
    # These keep their dtype, since an activation is rounded to it before it gets its code.
    kept = "input", "gate_up_bias", "down_bias"
    exact = reference(target.operator, arguments, opaque=kept)["out"]
    is_dense = target.operator == "quantized_linear"
    allowed = DENSE_ERROR[found.dtype] if is_dense else EXPERTS_ERROR
    errors = found.double() - exact
    assert errors.norm() <= allowed * exact.norm(), f"off by {errors.norm() / exact.norm():.4f}"
    assert (errors.norm(dim=1) <= 3 * allowed * exact.norm(dim=1)).all(), "a row is wrong"
    return found


def test_each_block_is_rounded_under_its_own_peak():
    x = torch.zeros(1, 3 * FP8_BLOCK)
    x[0, :4] = torch.tensor([448, 17, 19, 2**-10])  # three ties, which go to the even code
    x[0, FP8_BLOCK:][:2] = torch.tensor([-56, 17 / 8])
    found = round_activations(x, "fp8", None, 0)[0]
    assert found[:4].tolist() == [448, 16, 20, 0]
    assert found[FP8_BLOCK:][:2].tolist() == [-56, 2]
    assert not found[2 * FP8_BLOCK :].any()


@pytest.mark.operators("quantized_linear")
@pytest.mark.parametrize("dtype", HALVES, ids=short)
@pytest.mark.parametrize("rows", [8, 300])
def test_unit_weights_give_each_rounded_activation(served, rows, dtype):
    arguments = dense(rows, 256, 256, dtype=dtype)
    ones = {"qweight": to_e4m3(torch.eye(256))[None], "scales": torch.ones(1, 256, 2)}
    arguments["packed"] = arguments["packed"]._replace(**ones)
    arguments["input"][1, :FP8_BLOCK] = 0
    arguments["input"][2] *= 2.0**-110 if dtype == BF16 else 2.0**-16
    found = run(served, "quantized_linear", arguments)["out"]
    exact = round_activations(arguments["input"].double(), "fp8", None, 0)
    limits = torch.finfo(dtype)
    tolerance = {"rtol": 0.51 * limits.eps, "atol": limits.tiny * limits.eps}
    torch.testing.assert_close(found.double(), exact, **tolerance)


@pytest.mark.operators("quantized_linear")
@pytest.mark.parametrize(
    ("rows", "outputs", "inputs", "dtype"),
    [
        (0, 64, 128, BF16),
        (1, 1024, 4096, BF16),
        (7, 72, 128, F16),
        (20, 130, 384, BF16),
        (33, 4160, 256, F16),
        (130, 256, 2176, BF16),
        (250, 4224, 256, BF16),
        (500, 4160, 384, F16),
        (1100, 4160, 640, BF16),
    ],
    ids=short,
)
def test_dense_layers(served, rows, outputs, inputs, dtype):
    check(served, dense(rows, outputs, inputs, dtype=dtype))


@pytest.mark.operators("quantized_linear")
@pytest.mark.parametrize("rows", [3, 70, 900])
def test_a_bias_and_an_order(served, rows):
    check(served, dense(rows, 1100, bias=True, order=True))


@pytest.mark.operators("quantized_linear")
@pytest.mark.parametrize("rows", [3, 900])
def test_a_misaligned_result(served, rows):
    aligned = dense(rows, 1100)
    moved = aligned | {"out": misaligned(aligned["out"])}
    assert workspace_size(served, moved) == workspace_size(served, aligned)
    check(served, moved)


@pytest.mark.operators("quantized_linear")
@pytest.mark.parametrize("rows", [5, 200])
def test_a_row_that_is_not_finite_spoils_no_other(served, rows):
    arguments = dense(rows)
    sound = run(served, "quantized_linear", arguments)["out"]
    arguments["input"][0, 200], arguments["input"][1, 7] = torch.nan, -torch.inf
    found = run(served, "quantized_linear", arguments)["out"]
    assert found[:2].isnan().all() and torch.equal(found[2:], sound[2:])


@pytest.mark.operators("quantized_experts")
@pytest.mark.parametrize("dtype", HALVES, ids=short)
@pytest.mark.parametrize("tokens", [0, 1, 3, 14, 24, 50, 130, 500])
def test_every_size_of_block(served, tokens, dtype):
    """Experts with unequal numbers of tokens give one call blocks of many sizes."""
    arguments = expert_layer(tokens, 8, dtype=dtype)
    arguments["topk_ids"] = (torch.randn(tokens, 8) + torch.arange(8) / 3).topk(2).indices
    check(served, arguments)


@pytest.mark.operators("quantized_experts")
def test_more_tasks_than_a_gpu_has_multiprocessors(served):
    check(served, expert_layer(900, 40, 4, 1152, 128))


@pytest.mark.operators("quantized_experts")
@pytest.mark.parametrize("tokens", [4, 100])
def test_orders_maps_biases_and_dropped_routes(served, tokens):
    arguments = experts.with_biases(experts.ordered(expert_layer(tokens)))
    arguments["topk_ids"][0] = torch.tensor([1, -1])
    changes = {"expert_map": torch.tensor([2, -1, 0, 3]).int(), "hidden_act": "swigluoai"}
    assert not check(served, arguments | changes)[0].any()


@pytest.mark.operators("quantized_experts")
@pytest.mark.parametrize("tokens", [1, 6, 150])
def test_misaligned_rows(served, tokens):
    aligned = expert_layer(tokens)
    moved = aligned | {name: strided(aligned[name]) for name in ("input", "out")}
    assert workspace_size(served, moved) == workspace_size(served, aligned)
    check(served, moved)


@pytest.mark.operators("quantized_linear", "quantized_experts")
def test_nvidia_refuses_other_groups_and_older_gpus(target):
    if (target.platform, target.slot) != ("nvidia", 0) or IS_PORTABLE:
        pytest.skip("these are the limits of NVIDIA's kernels")
    size, cause = (64, "group_size == 128") if target.level == "sm_90" else (128, "needs Hopper")
    is_dense = target.operator == "quantized_linear"
    arguments = dense(5, group_size=size) if is_dense else expert_layer(5, groups=(128, size))
    packed = packed_for(target, target.operator, arguments)
    tensors, values = guard(target.operator, packed, target.device)
    with pytest.raises(
        opyard.UnsupportedError, match=f"^{target.operator}: activations: .*{cause}"
    ):
        getattr(opyard, target.operator)(**values)
    assert all(tensor.is_unchanged() for tensor in tensors.values())
