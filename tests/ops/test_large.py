"""Offsets past 32 bits and grids past 16. Too large to guard, so the calls are direct."""

from contextlib import contextmanager
from functools import partial

import pytest
import torch

import opyard
from opyard._bench.workload import GPU_GRID, Batch, Layer, Model

from ..weights import unit_weights

pytestmark = pytest.mark.large
on = pytest.mark.operators
TOKENS = 65537


@contextmanager
def served(target):
    """The operator on the target, where a declared limit is as good as a result."""
    if target.slot == 31:
        pytest.skip("its float32 copies would need several times the memory")
    try:
        with target.device:
            yield partial(getattr(opyard, target.operator), slot=target.slot)
    except opyard.UnsupportedError as error:
        if not target.may_refuse:
            raise
        pytest.skip(f"the slot refuses it: {error}")


def last_row_of_ones(*shape):
    tensor = torch.zeros(TOKENS, *shape, dtype=torch.bfloat16)
    tensor[-1] = 1
    return tensor


def assert_only_the_last_row_is(value, out):
    assert out[-1].float().unique().tolist() == pytest.approx([value], rel=0.004)
    assert not any(rows.any() for rows in out[:-1].split(4096))


@on("silu_and_mul")
def test_silu_and_mul(target):
    with served(target) as call:
        call(last_row_of_ones(32768), out := torch.ones(TOKENS, 16384, dtype=torch.bfloat16))
        assert_only_the_last_row_is(0.731, out)


@on("fill", "copy", "add", "relu")
def test_elementwise(target):
    """The tensor is one row of more than 2^31 elements, unless an input is broadcast."""
    with served(target) as call:
        x = last_row_of_ones(32768)
        if target.operator == "fill":
            call(x, value=3)
            assert all(rows.eq(3).all() for rows in x.split(4096))
        elif target.operator == "add":
            call(x, x[:, 0].clone()[:, None].expand_as(x), x)
            assert_only_the_last_row_is(2, x)
        elif target.operator == "copy":
            call(x, out := torch.ones_like(x, dtype=torch.float16))
            assert_only_the_last_row_is(1, out)
        else:
            x[:-1] = -1
            call(x, x)
            assert_only_the_last_row_is(1, x)


@on("moe_sum")
def test_moe_sum(target):
    with served(target) as call:
        call(last_row_of_ones(8, 4096), None, None, out := last_row_of_ones(4096).add_(1))
        assert_only_the_last_row_is(8, out)


@on("rms_norm")
def test_rms_norm(target):
    with served(target) as call:
        x = last_row_of_ones(32768)
        call(x, 3 * x[-1], 1e-9, x)
        assert_only_the_last_row_is(3, x)


@on("fused_add_rms_norm")
def test_fused_add_rms_norm(target):
    with served(target) as call:
        x, residual = last_row_of_ones(32768), last_row_of_ones(32768)
        call(x, residual, 3 * x[-1], 1e-9, x, residual)
        assert_only_the_last_row_is(3, x)
        assert_only_the_last_row_is(2, residual)


@on("topk_softmax")
def test_topk_softmax(target):
    with served(target) as call:
        logits, ids = last_row_of_ones(32768), torch.ones(TOKENS, 1, dtype=torch.int32)
        logits[-1, -1] = 2
        call(logits, None, None, True, torch.empty(TOKENS, 1), ids, torch.empty_like(ids))
        assert_only_the_last_row_is(32767, ids)


@on("moe_wna16_gemm")
def test_moe_wna16_gemm(target):
    with served(target) as call:
        out = torch.ones(TOKENS * 8, 8192, dtype=torch.float16)
        plan = [torch.tensor(n).int() for n in ([len(out) - 1] + [len(out)] * 15, [0], [16])]
        weights = unit_weights(1, 8192, 128, 128, out.dtype)
        call(out.new_ones(TOKENS, 128), *weights, None, *plan, 8, 16, 128, 128, 4, out)
        assert_only_the_last_row_is(128, out)


@on("wna16_gemm")
def test_wna16_gemm(target):
    with served(target):
        weights = [t[0] for t in unit_weights(1, 32768, 128, 128)[:2]] + [None]
        layer = opyard.Linear(weights, slot=target.slot)
        assert_only_the_last_row_is(128, layer(last_row_of_ones(128)))


@on("moe_align_block_size")
def test_more_blocks_than_a_grid_has_rows(target):
    with served(target) as call:
        batch = Batch(Model("", 8, 8, 0, 0), 131073, target.device)
        routes, experts, total = batch.align(call, batch.topk_ids, 16)
        listed = (routes < 8 * 131073).nonzero()[:, 0]
        assert total == 8 * 131088 and len(routes[listed].unique()) == len(listed) == 8 * 131073
        assert torch.equal(batch.topk_ids.flatten()[routes[listed]], experts[listed // 16])


@on("fused_experts")
@pytest.mark.parametrize(
    ("model", "tokens"),
    [
        (Model("many routes", 8, 8, 128, 128), 8192),
        (Model("many blocks", 8, 8, 128, 128), 131073),
        (Model("wide", 8, 8, 4096, 128), TOKENS),
        *((model, tokens) for model in GPU_GRID[0] for tokens in (1, 16, 4096)),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_fused_experts(target, model, tokens):
    if target.device.type == "cpu" and model in GPU_GRID[0]:
        pytest.skip("it is the GPU's grid")
    with served(target):
        layer, batch = Layer.random(model, target.device), Batch(model, tokens, target.device)
        inputs = batch.x, batch.topk_weights, batch.topk_ids
        found = opyard.Experts(layer.gate_up, layer.down, slot=target.slot)(*inputs)
        some = torch.cat([torch.randint(tokens, [30]), torch.tensor([0, tokens - 1])])
        batch.x, batch.topk_ids = batch.x[some], batch.topk_ids[some]
        exact = (layer.per_route([batch])[0] * batch.topk_weights[some, :, None]).sum(1)
        assert ((found[some] - exact).norm(dim=1) < 0.01 * exact.norm(dim=1)).all()
