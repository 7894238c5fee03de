import pytest
import torch

from ..harness import run, run_once, short
from .attention import check, offsets, outputs, rising

OPERATOR = "varlen_attention"
GPU_ROUNDS_INSIDE = True
EMULATED_LIMITS = (("query", "T * Hq <= 200"),)
NO_EXTREMES = {"value", "sinks"}
MIXED = [(35, 35), (1, 300), (0, 4), (5, 2), (2, 0), (9, 70)]  # (query tokens, keys)


def attention(sequences, heads=(4, 2), widths=(48, 32), dtype=torch.bfloat16, **keywords):
    cu_seqlens_q = offsets(queries for queries, _ in sequences)
    cu_seqlens_k = offsets(keys for _, keys in sequences)
    tokens, keys = int(cu_seqlens_q[-1]), int(cu_seqlens_k[-1])
    return dict(
        query=torch.randn(tokens, heads[0], widths[0]).to(dtype),
        key=torch.randn(keys, heads[1], widths[0]).to(dtype),
        value=torch.randn(keys, heads[1], widths[1]).to(dtype),
        cu_seqlens_q=cu_seqlens_q,
        cu_seqlens_k=cu_seqlens_k,
        **outputs(tokens, heads[0], widths[1], dtype),
        **keywords,
    )


def example():
    return attention([(2, 20), (1, 5)], sinks=torch.randn(4))


def settle(arguments):
    rising(arguments["cu_seqlens_q"], len(arguments["query"]))
    rising(arguments["cu_seqlens_k"], len(arguments["key"]))


@pytest.mark.smoke
def test_known_values(target):
    arguments = attention([(2, 2), (2, 3)], (1, 1))
    arguments["query"].zero_()
    arguments["value"][:] = torch.tensor([2, 4, 10, 20, 60])[:, None, None]
    assert check(target, arguments)["out"][:, 0, 0].tolist() == [2, 3, 15, 30]


@pytest.mark.parametrize(
    ("heads", "widths", "dtype"),
    [
        ((2, 2), (192, 128), torch.bfloat16),
        ((6, 2), (64, 64), torch.float16),
        ((1, 1), (256, 16), torch.float16),
        ((3, 1), (112, 80), torch.bfloat16),
    ],
    ids=short,
)
def test_shapes(target, heads, widths, dtype):
    check(target, attention(MIXED, heads, widths, dtype))


@pytest.mark.parametrize(
    "keywords",
    [
        {"causal": False, "lse": None},
        {"window": 6, "softcap": 2.0, "scale": 0.3, "sinks": torch.tensor([0.0, 1, -2, 4])},
    ],
    ids="-".join,
)
def test_options(target, keywords):
    check(target, attention(MIXED) | keywords)


def test_no_sequences(target):
    assert run(target, OPERATOR, attention([]))["out"].numel() == 0


def test_a_sequence_does_not_read_its_neighbours(target):
    target.skip_if_it("trusts_indices")
    arguments = attention([(0, 3), (5, 13), (0, 3)])
    for name in "key", "value":
        arguments[name][:3] = arguments[name][-3:] = torch.nan
    assert check(target, arguments)["out"].isfinite().all()


def test_keys_and_values_from_one_projection(target):
    arguments = attention(MIXED)
    key, value = torch.cat([arguments["key"], arguments["value"]], -1).split([48, 32], -1)
    check(target, arguments | {"key": key, "value": value})


def test_offsets_that_fall_or_leave_the_keys_stay_in_bounds(target):
    target.skip_if_it("trusts_indices")
    arguments = attention([(3, 300), (4, 20), (2, 9)])
    for bad in [300, 2, 330, 1], [-(2**31), 2**31 - 1, 3, -1]:
        run_once(target, OPERATOR, arguments | {"cu_seqlens_k": torch.tensor(bad).int()})
