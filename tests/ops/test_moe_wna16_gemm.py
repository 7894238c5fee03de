import pytest
import torch

from ..harness import HALVES, check, error_over_rounding, reference, run, run_once, short, strided
from ..weights import random_routes, random_weights, unit_weights
from .test_moe_align_block_size import alignment

OPERATOR = "moe_wna16_gemm"
FREE_SIZES = {"sorted_token_ids", "expert_ids"}
SLACK = 1e-5


def gemm(x, weights, ids, routing_weights=None, block=16, bit=4):
    qweight, scales, qzeros = weights
    return dict(
        input=x.to(scales.dtype),
        b_qweight=qweight,
        b_scales=scales,
        b_qzeros=qzeros,
        topk_weights=routing_weights,
        **reference("moe_align_block_size", alignment(ids, len(qweight), block)),
        top_k=ids.shape[1],
        block_size_m=block,
        block_size_n=128,
        block_size_k=x.shape[1] // scales.shape[2],
        bit=bit,
        output=scales.new_empty(*ids.shape, qweight.shape[1]),
    )


def example(tokens=5, n=72, k=128, group=64, block=16, bit=4, weighted=True, **options):
    routing_weights, ids = random_routes(tokens, 4, 2)
    weights = random_weights(4, n, k, group, bit, **options)
    return gemm(
        torch.randn(tokens, k), weights, ids, routing_weights if weighted else None, block, bit
    )


def settle(arguments):
    """Lists the routes as moe_align_block_size does."""
    experts, shape = len(arguments["b_scales"]), (len(arguments["input"]), arguments["top_k"])
    plan = alignment(torch.randint(-1, experts, shape), max(1, experts), arguments["block_size_m"])
    arguments.update(reference("moe_align_block_size", plan))


@pytest.mark.smoke
@pytest.mark.parametrize(("k", "group"), [(192, 64), (96, 32), (1344, 32)])
def test_unit_weights_count_the_channels(target, k, group):
    arguments = gemm(torch.ones(2, k), unit_weights(1, 72, k, group), torch.zeros(2, 1).int())
    assert check(target, OPERATOR, arguments)["output"].unique().tolist() == [k]


@pytest.mark.parametrize("dtype", HALVES, ids=short)
@pytest.mark.parametrize("bit", [4, 8])
@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_variants(target, dtype, bit, zeros, weighted):
    arguments = example(9, 100, 256, 128, bit=bit, weighted=weighted, dtype=dtype, zeros=zeros)
    check(target, OPERATOR, arguments, SLACK)


@pytest.mark.parametrize("bit", [4, 8])
@pytest.mark.parametrize(
    ("tokens", "n", "k", "group", "block"),
    [
        (0, 64, 64, 32, 16),
        (3, 0, 64, 32, 16),
        (1, 1, 32, 32, 1),
        (7, 33, 288, 96, 8),
        (40, 129, 640, 160, 32),
        (150, 64, 384, 384, 64),
        (450, 70, 64, 64, 200),
    ],
)
def test_sizes(target, tokens, n, k, group, block, bit):
    check(target, OPERATOR, example(tokens, n, k, group, block, bit), SLACK)


@pytest.mark.parametrize("dtype", HALVES, ids=short)
@pytest.mark.parametrize("bit", [4, 8])
def test_error_is_that_of_one_rounding(target, dtype, bit):
    target.skip_if_it("narrow_sums")
    arguments = example(8, 128, 7168, 128, bit=bit, dtype=dtype)
    found, exact = run(target, OPERATOR, arguments), reference(OPERATOR, arguments)
    assert error_over_rounding(found["output"], exact["output"]) < 1.05


@pytest.mark.parametrize("bit", [4, 8])
@pytest.mark.parametrize(("k", "group"), [(2048, 128), (1632, 32)])
def test_long_rows_that_blocks_share(target, k, group, bit):
    arguments = example(3, 72, k, group, 4, bit)
    arguments["num_tokens_post_pad"][0] = 4
    assert not check(target, OPERATOR, arguments, SLACK)["output"].any(-1).all()


def test_the_workspace_is_not_many_times_the_weights(target):
    arguments = example(1, 256, 1024, 128, block=1, zeros=False)
    tensors, _ = run_once(target, OPERATOR, arguments)
    assert tensors["workspace"].view.nbytes < 1.5 * arguments["b_qweight"].nbytes


def test_strided_input(target):
    arguments = example()
    check(target, OPERATOR, arguments | {"input": strided(arguments["input"])}, SLACK)


def test_sums_in_float32(target):
    target.skip_if_it("narrow_sums")
    x = torch.zeros(1, 1024)
    x[0, ::256] = torch.tensor([256.0, 1, 1, -256])
    arguments = gemm(x, unit_weights(1, 8, 1024, 128), torch.zeros(1, 1).int())
    assert check(target, OPERATOR, arguments)["output"].unique().tolist() == [2]


def test_hints_change_nothing(target):
    target.skip_if_it("uses_hints")
    arguments = example()
    hinted = arguments | {"block_size_n": 7, "block_size_k": 1000}
    assert torch.equal(*(run(target, OPERATOR, a)["output"] for a in (arguments, hinted)))


def test_indices_out_of_range_are_skipped(target):
    target.skip_if_it("trusts_indices")
    arguments = gemm(
        torch.ones(8, 32), unit_weights(2, 8, 32, 32), torch.zeros(8, 1).int(), block=3
    )
    arguments |= {
        "sorted_token_ids": torch.tensor([0, -5, 1, 2, 99, 3, 4, 4, 4, 5, 5, 5, 6]).int(),
        "expert_ids": torch.tensor([0, 1, -1, 2, 1, 0, 0]).int(),
        "num_tokens_post_pad": torch.tensor([2**31 - 1]).int(),
    }
    out = check(target, OPERATOR, arguments)["output"]
    assert out[:, 0, 0].tolist() == [32, 32, 32, 0, 0, 0, 32, 0]
    arguments["num_tokens_post_pad"][0] = -9
    assert not check(target, OPERATOR, arguments)["output"].any()


@pytest.mark.parametrize("bit", [4, 8])
@pytest.mark.parametrize("groups", [1, 2, 4, 8])
@pytest.mark.parametrize(("block_m", "block_n"), [(1, 8), (16, 256), (64, 1024)])
def test_tiles(target, bit, groups, block_m, block_n):
    tile = {"block_size_n": block_n, "block_size_k": 32 * groups}
    check(target, OPERATOR, example(40, 136, 512, 32, block_m, bit) | tile, SLACK)
