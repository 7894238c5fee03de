import math

import pytest
import torch
from torch import inf, nan

import opyard

from ..harness import HALVES, run, run_once, short
from ..targets import on
from .attention import check, offsets, on_threads, outputs, paging, random_cache, rising

OPERATOR = "paged_attention"
GPU_ROUNDS_INSIDE = True
EMULATED_LIMITS = ("query", "T * Hq <= 200"), ("block_table", "max_pages * B <= 1024")
NO_EXTREMES = {"value_cache", "sinks"}
FREE_SIZES = {"block_table"}
MIXED = [(1, 70), (19, 19), (0, 5), (3, 300), (1, 1), (9, 40)]  # (query tokens, keys)


def attention(sequences, heads=(4, 2), width=32, page_size=16, dtype=torch.bfloat16, **keywords):
    indices, tokens = paging(sequences, page_size), sum(queries for queries, _ in sequences)
    return dict(
        query=torch.randn(tokens, heads[0], width).to(dtype),
        key_cache=random_cache(indices, page_size, (heads[1], width), dtype),
        value_cache=random_cache(indices, page_size, (heads[1], width), dtype),
        **indices,
        **outputs(tokens, heads[0], width, dtype),
        **keywords,
    )


def example():
    return attention([(2, 20), (1, 5)], sinks=torch.randn(4))


def settle(arguments):
    rising(arguments["cu_seqlens_q"], len(arguments["query"]))


def counting(queries, keys, **keywords):
    """One sequence whose scores are all 0, and whose key j has the value j."""
    arguments = attention([(queries, keys)], (1, 1), 16, dtype=torch.float16, **keywords)
    arguments["query"].zero_()
    j = torch.arange(keys)
    arguments["value_cache"][arguments["block_table"][0, j // 16], j % 16] = j.half()[:, None, None]
    return arguments


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("keywords", "means", "counts"),
    [
        ({}, [8.5, 9, 9.5], [18, 19, 20]),
        ({"causal": False}, [9.5, 9.5, 9.5], [20, 20, 20]),
        ({"window": 4}, [15.5, 16.5, 17.5], [4, 4, 4]),
        ({"window": 1, "sinks": torch.zeros(1)}, [8.5, 9, 9.5], [2, 2, 2]),
    ],
    ids=["causal", "full", "window", "sink"],
)
def test_known_values(target, keywords, means, counts):
    found = check(target, counting(3, 20, **keywords))
    assert found["out"][:, 0, 0].tolist() == means
    assert found["lse"][0].exp().tolist() == pytest.approx(counts, rel=1e-5)


def test_a_known_scale_and_soft_cap(target):
    arguments = attention([(1, 1)], (1, 1), 16, scale=0.5)
    arguments["query"].fill_(1)
    arguments["key_cache"].fill_(1)
    assert check(target, arguments)["lse"].item() == pytest.approx(8)
    assert check(target, arguments | {"scale": None})["lse"].item() == pytest.approx(4)
    capped = check(target, arguments | {"softcap": 5.0})["lse"].item()
    assert capped == pytest.approx(5 * math.tanh(8 / 5), rel=1e-5)


def test_against_torch(target):
    arguments = attention([(21, 21)], (6, 2), dtype=torch.float16)
    pages = arguments["block_table"][0, :2]
    key, value = (
        arguments[name][pages].flatten(0, 1)[:21] for name in ("key_cache", "value_cache")
    )
    heads_first = (x.float().transpose(0, 1) for x in (arguments["query"], key, value))
    expected = torch.nn.functional.scaled_dot_product_attention(
        *heads_first, is_causal=True, enable_gqa=True
    )
    found = check(target, arguments)["out"].float().transpose(0, 1)
    torch.testing.assert_close(found, expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(
    ("heads", "width", "page_size", "dtype"),
    [
        ((1, 1), 16, 16, torch.float16),
        ((4, 2), 64, 16, torch.bfloat16),
        ((7, 1), 128, 64, torch.float16),
        ((6, 2), 80, 48, torch.bfloat16),
        ((2, 2), 256, 32, torch.bfloat16),
        ((24, 2), 32, 128, torch.float16),
    ],
    ids=short,
)
def test_a_mix_of_prefill_and_decode(target, heads, width, page_size, dtype):
    check(target, attention(MIXED, heads, width, page_size, dtype))


def test_a_prompt_of_several_tiles(target):
    check(target, attention([(140, 270)], (2, 1), 64))


def test_more_query_heads_than_a_tile_has_rows(target):
    check(target, attention([(2, 33)], (130, 1), 16))


@pytest.mark.parametrize("dtype", HALVES, ids=short)
def test_long_contexts(target, dtype):
    check(target, attention([(1, 1500), (1, 257), (2, 513)], (4, 1), 64, dtype=dtype))


@pytest.mark.parametrize(
    "keywords",
    [
        {"causal": False},
        {"window": 17},
        {"window": 270, "causal": False},
        {"window": 2**31 - 1},
        {"softcap": 1.5},
        {"softcap": 1e4, "scale": 0.4},
        {"scale": 5.0},
        {"sinks": torch.tensor([-inf, 0, 3, 40])},
        {"sinks": torch.tensor([1, 2, -1, 5]).bfloat16(), "window": 5, "softcap": 30.0},
        {"lse": None},
    ],
    ids="-".join,
)
def test_options(target, keywords):
    check(target, attention(MIXED) | keywords)


def test_rows_without_keys(target):
    found = check(target, attention([(2, 0), (3, 1)]))
    assert not found["out"][:4].any()
    assert (found["lse"][:, :4] == -inf).all()
    found = check(target, attention([(1, 0)], sinks=torch.arange(4.0)))
    assert found["lse"][:, 0].tolist() == pytest.approx([0, 1, 2, 3])


def test_rows_that_no_sequence_owns(target):
    target.skip_if_it("leaves_unowned_rows")
    arguments = attention([(3, 9), (4, 20)], sinks=torch.ones(4))
    found = check(target, arguments | {"cu_seqlens_q": torch.tensor([1, 3, 5], dtype=torch.int32)})
    assert not found["out"][[0, 5, 6]].any()
    assert (found["lse"][:, [0, 5, 6]] == -inf).all()


@pytest.mark.parametrize("sequences", [[], [(0, 7)]], ids=str)
def test_no_queries(target, sequences):
    assert run(target, OPERATOR, attention(sequences))["out"].numel() == 0


def test_the_unused_tail_of_a_page_does_not_leak(target):
    arguments = attention([(1, 13)])
    arguments["value_cache"] = arguments["value_cache"] * 0 + 1  # which leaves each NaN
    assert (run(target, OPERATOR, arguments)["out"] == 1).all()


def test_keys_before_the_window_are_not_read(target):
    target.skip_if_it("trusts_indices")
    arguments = counting(2, 100, window=10)
    j = torch.arange(89)
    for name in "key_cache", "value_cache":
        arguments[name][arguments["block_table"][0, j // 16], j % 16] = nan
    assert check(target, arguments)["out"][:, 0, 0].tolist() == [93.5, 94.5]


def test_pages_and_lengths_out_of_range(target):
    target.skip_if_it("trusts_indices")
    arguments = counting(1, 64)
    arguments["block_table"][0, [0, 2]] = torch.tensor([-1, 5], dtype=torch.int32)
    assert check(target, arguments)["out"][0, 0, 0] == 39.5  # the mean of 16..31 and 48..63
    for length, mean in (2**31 - 1, 39.5), (-(2**31), 0):
        arguments["seq_lens"][0] = length
        assert check(target, arguments)["out"][0, 0, 0] == mean


def test_offsets_that_fall_or_leave_the_batch_stay_in_bounds(target):
    target.skip_if_it("trusts_indices")
    arguments = attention([(3, 600), (4, 20), (2, 9)])
    for bad in [5, 2, 9, 1], [-(2**31), 2**31 - 1, 3, -1], [0, 9, 0, 9]:
        run_once(target, OPERATOR, arguments | {"cu_seqlens_q": torch.tensor(bad).int()})


def test_strides(target):
    """Queries from a fused projection, and K and V side by side with the heads first."""
    arguments = attention(MIXED)
    expected = check(target, arguments)
    cache = torch.cat([arguments["key_cache"], arguments["value_cache"]], -1)
    keys, values = cache.transpose(1, 2).contiguous().transpose(1, 2).chunk(2, -1)
    views = dict(
        query=arguments["query"].repeat(1, 2, 1)[:, 4:],
        key_cache=keys,
        value_cache=values,
        block_table=arguments["block_table"].repeat(1, 2)[:, : arguments["block_table"].shape[1]],
        out=arguments["out"].repeat(1, 1, 2)[..., :32],
    )
    assert torch.equal(run(target, OPERATOR, arguments | views)["out"], expected["out"])


@pytest.mark.large
def test_a_page_past_32_bits(target):
    arguments = on(target.device, counting(1, 3))
    memory = torch.empty(2**31 + 2**10, dtype=torch.float16, device=target.device)
    for name, offset in ("key_cache", 0), ("value_cache", 256):
        far = memory.as_strided((3, 16, 1, 16), (2**30, 16, 16, 1), offset)
        far[2] = arguments[name][arguments["block_table"][0, 0]]
        arguments[name] = far
    arguments["block_table"][0, 0] = 2
    opyard.paged_attention(**arguments, slot=target.slot)
    assert (arguments["out"] == 1).all()


@pytest.mark.parametrize("window", [0, 300])
def test_the_bits_depend_on_neither_threads_nor_batch_nor_chunks(target, window):
    if (target.platform, target.slot) != ("cpu", 0):
        pytest.skip("only our CPU kernel promises it")
    arguments = attention([(1, 90), (70, 800)], (6, 2), window=window, sinks=torch.randn(6))
    whole = on_threads(1, OPERATOR, arguments)
    for threads, first, end in (3, 1, 71), (1, 70, 71), (4, 70, 71), (2, 30, 47):
        chunk = dict(
            query=arguments["query"][first:end],
            block_table=arguments["block_table"][1:],
            cu_seqlens_q=offsets([end - first]),
            seq_lens=torch.tensor([800 - 71 + end], dtype=torch.int32),
            **outputs(end - first, 6, 32, torch.bfloat16),
        )
        found = on_threads(threads, OPERATOR, arguments | chunk)
        assert torch.equal(found["out"], whole["out"][first:end])
        assert torch.equal(found["lse"], whole["lse"][:, first:end])
