"""What the attention operators' tests share."""

from itertools import accumulate

import torch

import opyard

from ..harness import assert_error_within, assert_rounded, reference, run


def offsets(lengths):
    return torch.tensor([0, *accumulate(lengths)], dtype=torch.int32)


def rising(cu_seqlens, rows):
    """Mends drawn offsets in place."""
    cu_seqlens.copy_((cu_seqlens % (rows + 1)).sort().values)


def paging(sequences, page_size):
    """The index tensors for (query tokens, keys) pairs. Pages are shuffled, and one is spare."""
    counts = [-(-keys // page_size) for _, keys in sequences]
    pages = torch.randperm(sum(counts) + 1, dtype=torch.int32)
    table = torch.full((len(sequences), max(counts, default=0) + 1), -1, dtype=torch.int32)
    for row, own in zip(table, pages[1:].split(counts), strict=True):
        row[: len(own)] = own
    return dict(
        block_table=table,
        cu_seqlens_q=offsets(queries for queries, _ in sequences),
        seq_lens=torch.tensor([keys for _, keys in sequences], dtype=torch.int32),
    )


def random_cache(indices, page_size, row_shape, dtype):
    """Every slot that holds no key is NaN, so that a kernel that reads one shows it."""
    table = indices["block_table"]
    cache = torch.full((int((table >= 0).sum()) + 1, page_size, *row_shape), torch.nan, dtype=dtype)
    for pages, length in zip(table, indices["seq_lens"].tolist(), strict=True):
        keys = torch.arange(length)
        rows = torch.randn(length, *row_shape).to(dtype)
        cache[pages[keys // page_size], keys % page_size] = rows
    return cache


def outputs(tokens, heads, width, dtype):
    return dict(out=torch.empty(tokens, heads, width, dtype=dtype), lse=torch.empty(heads, tokens))


def check(target, arguments):
    if "reads_page_tails" in target.deviations:
        for name in arguments.keys() & {"key_cache", "value_cache", "kv_cache"}:
            arguments[name].nan_to_num_(1000)
    found, exact = run(target, target.operator, arguments), reference(target.operator, arguments)
    # A GPU's tensor cores take the probabilities rounded to the query's dtype.
    rounds_inside = target.platform != "cpu"
    slack = 4 * torch.finfo(found["out"].dtype).eps if rounds_inside else 2e-5
    assert_rounded(found["out"], exact["out"], slack, target.tolerance)
    assert_error_within(2 if rounds_inside else 1.1, found["out"], exact["out"])
    if "lse" in found:
        torch.testing.assert_close(found["lse"].double(), exact["lse"], rtol=1e-5, atol=2e-5)
    return found


def on_threads(threads, operator, arguments):
    """The outputs of our CPU kernel."""
    written = {name: torch.empty_like(arguments[name]) for name in ("out", "lse")}
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        getattr(opyard, operator)(**arguments | written, slot=0)
    finally:
        torch.set_num_threads(before)
    return written
