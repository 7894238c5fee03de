"""What each release wrote, and how today's results are compared with its own."""

from pathlib import Path

import torch

STORED = Path(__file__).with_name("stored")
PROGRAMS = Path(__file__).with_name("programs")
RELEASES = sorted(path.name for path in STORED.iterdir())


def stored_names(kind, suffix):
    """Names such as `0.1.0/modules/linear_int4`, of each release's files that end in `suffix`."""
    paths = STORED.glob(f"*/{kind}/*{suffix}")
    return sorted(path.relative_to(STORED).as_posix().removesuffix(suffix) for path in paths)


def load(name, **keywords):
    return torch.load(STORED / name, weights_only=False, **keywords)


def assert_same_result(actual, expected, roundings=0.5):
    """A row may be off by this many epsilons of its dtype, since CPU levels sum differently."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if not expected.is_floating_point():
        assert torch.equal(actual, expected)
        return
    epsilon = max(torch.finfo(expected.dtype).eps, 1e-5)
    error = (actual.double() - expected.double()).norm(dim=-1) / expected.double().norm(dim=-1)
    assert error.max() <= roundings * epsilon


def assert_same_state(actual, expected):
    assert list(actual) == list(expected)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
