"""The corners of Hopper's attention kernels, which serve only heads of 64 and 128, and MLA."""

import pytest
import torch
from torch import inf, nan

import opyard

from ..harness import run_once
from ..ops import test_mla_decode, test_varlen_attention
from ..ops.attention import check
from ..ops.test_paged_attention import attention
from ..targets import on

# (query tokens, keys). The first three stream their keys, in clusters of three different sizes.
BATCHES = {
    "one": [(1, 1100)],
    "few": [(1, 70), (2, 2), (0, 5), (1, 300), (1, 0), (3, 1)],
    "many": [(1, 1 + 7 * number) for number in range(40)],
    "split": [(40, 1000)],
    "mixed": [(1, 70), (300, 300), (0, 5), (3, 300), (4, 1), (2, 0), (200, 777)] * 4,
}
each_batch = pytest.mark.parametrize("batch", BATCHES)
each_way = pytest.mark.parametrize("batch_invariant", [False, True], ids=["quick", "invariant"])
paged = pytest.mark.operators("paged_attention")


@pytest.fixture
def hopper(target):
    if (target.platform, target.level) != ("nvidia", "sm_90"):
        pytest.skip("these are Hopper's kernels")
    return target


@paged
@each_batch
@each_way
@pytest.mark.parametrize(
    ("heads", "width", "page_size", "dtype"),
    [
        ((8, 2), 128, 16, torch.bfloat16),
        ((7, 1), 64, 48, torch.float16),
        ((12, 1), 128, 128, torch.float16),
        ((2, 2), 64, 64, torch.bfloat16),
    ],
    ids=["8x128", "7x64", "12x128", "2x64"],
)
def test_heads_and_pages(hopper, batch, batch_invariant, heads, width, page_size, dtype):
    sequences = BATCHES[batch]
    check(
        hopper,
        attention(sequences, heads, width, page_size, dtype, batch_invariant=batch_invariant),
    )


@paged
@each_batch
@each_way
@pytest.mark.parametrize(
    "keywords",
    [
        {"causal": False, "window": 270},
        {"window": 17, "sinks": torch.tensor([-inf, 0, 3, 40])},
        {"softcap": 1.5},
        {"scale": 5.0, "lse": None},
    ],
    ids="-".join,
)
def test_options(hopper, batch, batch_invariant, keywords):
    check(hopper, attention(BATCHES[batch], width=64, batch_invariant=batch_invariant) | keywords)


@paged
@each_batch
def test_huge_scores_choose_one_key(hopper, batch):
    arguments = attention(BATCHES[batch], width=128, dtype=torch.float16, scale=1e12)
    check(hopper, arguments | {"lse": None})


@paged
@each_way
@pytest.mark.parametrize("queries", [1, 50])
@pytest.mark.parametrize("page_size", [16, 128])
def test_keys_before_the_window_are_not_read(hopper, batch_invariant, queries, page_size):
    arguments = attention([(queries, 500)], width=64, page_size=page_size, window=100)
    j = torch.arange(500 - queries - 99)
    for name in "key_cache", "value_cache":
        arguments[name][arguments["block_table"][0, j // page_size], j % page_size] = nan
    check(hopper, arguments | {"batch_invariant": batch_invariant})


@paged
@each_batch
@pytest.mark.parametrize("page_size", [16, 64])
def test_indices_out_of_range(hopper, batch, page_size):
    arguments = attention(BATCHES[batch], width=128, page_size=page_size)
    arguments["block_table"][:, 1::3] = -5
    arguments["block_table"][:, 3::7] = 2**31 - 1
    check(hopper, arguments)
    arguments["cu_seqlens_q"].random_(-3, len(arguments["query"]) + 3)
    arguments["seq_lens"].random_(-(2**31), 2**31 - 1)
    run_once(hopper, "paged_attention", arguments)


@paged
@each_batch
def test_rows_that_no_sequence_owns(hopper, batch):
    arguments = attention([(2, 9), *BATCHES[batch], (3, 20)], width=64, sinks=torch.ones(4))
    arguments["cu_seqlens_q"][0] += 1
    arguments["cu_seqlens_q"][-1] -= 2
    assert not check(hopper, arguments)["out"][[0, -2, -1]].any()


@paged
def test_lengths_that_the_kernel_before_writes(hopper):
    """The streamed kernel guesses its work before that kernel has ended."""
    arguments = attention(BATCHES["few"], width=128)
    expected = check(hopper, arguments)["out"]
    arguments = on(hopper.device, arguments)
    # The real lengths are the last row of a long copy.
    rows = torch.zeros(1 << 20, dtype=torch.int64, device=hopper.device)
    table = arguments["seq_lens"].view(torch.float32)[None]
    copies = table.new_empty(len(rows), table.shape[1])
    for _ in range(5):
        copies.zero_()
        torch.cuda._sleep(1_000_000)
        opyard.embedding(rows, table, copies)
        opyard.paged_attention(**arguments | {"seq_lens": copies[-1].view(torch.int32)})
        assert torch.equal(arguments["out"].cpu(), expected)


@pytest.mark.operators("varlen_attention")
@each_batch
@pytest.mark.parametrize("width", [64, 128])
def test_unpaged_keys(hopper, batch, width):
    check(hopper, test_varlen_attention.attention(BATCHES[batch], (4, 2), (width, width)))


@pytest.mark.operators("mla_decode")
@each_batch
@pytest.mark.parametrize(("heads", "page_size"), [(3, 16), (16, 64)])
def test_mla(hopper, batch, heads, page_size):
    sequences = BATCHES[batch][:14]
    check(hopper, test_mla_decode.attention(sequences, heads, 512, 64, page_size))
