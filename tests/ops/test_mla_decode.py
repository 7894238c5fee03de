import math

import pytest
import torch

from ..harness import run, short
from .attention import check, on_threads, outputs, paging, random_cache, rising

OPERATOR = "mla_decode"
GPU_ROUNDS_INSIDE = True
EMULATED_LIMITS = ("query_latent", "T * Hq <= 200"), ("block_table", "max_pages * B <= 1024")
NO_EXTREMES = {"kv_cache"}
FREE_SIZES = {"block_table", "kv_cache"}
MIXED = [(1, 300), (3, 40), (0, 4), (1, 0), (18, 18)]  # (query tokens, keys)


def attention(sequences, heads=4, latent=32, rope=16, page_size=16, dtype=torch.bfloat16):
    indices, tokens = paging(sequences, page_size), sum(queries for queries, _ in sequences)
    return dict(
        query_latent=torch.randn(tokens, heads, latent).to(dtype),
        query_rope=torch.randn(tokens, heads, rope).to(dtype),
        kv_cache=random_cache(indices, page_size, [latent + rope], dtype),
        scale=1.5 / math.sqrt(latent + rope),
        **indices,
        **outputs(tokens, heads, latent, dtype),
    )


def example():
    return attention([(2, 20), (1, 5)])


def settle(arguments):
    rising(arguments["cu_seqlens_q"], len(arguments["out"]))


@pytest.mark.smoke
def test_both_parts_score_and_the_latent_is_the_value(target):
    arguments = attention([(1, 2)], 1, 16) | {"scale": math.log(3) / 32}
    arguments["query_latent"].fill_(0.25)
    arguments["query_rope"].fill_(1)
    page = arguments["kv_cache"][arguments["block_table"][0, 0]]
    page[0], page[1, :16], page[1, 16:] = 0, 4, 1  # weights of 1 and 3
    found = check(target, arguments)
    assert found["out"].flatten().tolist() == pytest.approx([3] * 16, rel=0.01)
    assert found["lse"].item() == pytest.approx(math.log(4), rel=1e-5)


@pytest.mark.parametrize(
    ("heads", "latent", "rope", "page_size", "dtype"),
    [(1, 16, 16, 16, torch.float16), (5, 128, 32, 48, torch.bfloat16)],
    ids=short,
)
def test_shapes(target, heads, latent, rope, page_size, dtype):
    check(target, attention(MIXED, heads, latent, rope, page_size, dtype))


@pytest.mark.parametrize(("heads", "sequences"), [(16, [(1, 270), (2, 9)]), (128, [(1, 20)])])
def test_deepseek(target, heads, sequences):
    check(target, attention(sequences, heads, 512, 64, 64))


def test_no_sequences(target):
    assert run(target, OPERATOR, attention([]))["out"].numel() == 0


def test_strides(target):
    arguments = attention(MIXED) | {"lse": None}
    query = torch.cat([arguments["query_latent"], arguments["query_rope"]], -1)
    views = dict(
        query_latent=query[..., :32],
        query_rope=query[..., 32:],
        kv_cache=arguments["kv_cache"].repeat(1, 2, 2)[:, 16:, 48:],
        out=arguments["out"].transpose(0, 1).contiguous().transpose(0, 1),
    )
    check(target, arguments | views)


def test_pages_and_lengths_out_of_range(target):
    target.skip_if_it("trusts_indices")
    arguments = attention([(1, 48), (2, 32), (1, 5)])
    arguments["block_table"][0, :2] = torch.tensor([-7, 2**31 - 1])
    arguments["seq_lens"][1:] = torch.tensor([10**6, -3])
    check(target, arguments)


def test_the_bits_do_not_depend_on_the_threads(target):
    if (target.platform, target.slot) != ("cpu", 0):
        pytest.skip("only our CPU kernel promises it")
    arguments = attention([(2, 769)], 16, 512, 64)
    alone, shared = (on_threads(threads, OPERATOR, arguments) for threads in (1, 3))
    assert all(torch.equal(alone[name], shared[name]) for name in alone)
