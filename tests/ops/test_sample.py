import pytest
import torch
from torch import inf, nan

from ..harness import check, run, short, strided

OPERATOR = "sample"
FREE_SIZES = {"logits"}
DTYPES = {"seeds": torch.int64, "positions": torch.int64, "top_k": torch.int32}
PROBABILITIES = torch.tensor([0.1, 0.4, 0.05, 0.25, 0.2])


def sampling(logits, **settings):
    """A setting is one value for all rows, or one for each."""
    rows = len(logits)
    settings = {"temperature": 1.0, "seeds": 7, "positions": torch.arange(rows)} | settings
    tensors = {
        name: torch.as_tensor(value, dtype=DTYPES.get(name, torch.float32)).expand(rows).clone()
        for name, value in settings.items()
    }
    return dict(logits=logits, out=torch.empty(rows, dtype=torch.int64), **tensors)


def example():
    return sampling(torch.randn(3, 50), top_k=10, top_p=0.9, min_p=0.01)


def draws(target, logits, **settings):
    """They must be the reference's. Rounding could decide one in 10^5, but decides none here."""
    return check(target, OPERATOR, sampling(logits, **settings))["out"].tolist()


@pytest.mark.smoke
def test_greedy_takes_the_first_of_the_largest(target):
    logits = torch.tensor([[1.0, 5, 5, 2], [-3, -2, -9, -1], [-0.0, 0, -1, 0], [0, 0, 1e-6, 0]])
    assert draws(target, logits, temperature=[0, -1, nan, 9e-6]) == [1, 3, 0, 2]


def test_the_draws_of_a_seed_never_change(target):
    found = draws(target, torch.zeros(4, 1000), seeds=[0, 0, -1, 2**63 - 1], positions=[0, 1, 0, 9])
    assert found == [506, 55, 985, 404]


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [0.1, 0.4, 0.05, 0.25, 0.2]),
        ({"temperature": 0.5}, [0.01, 0.16, 0.0025, 0.0625, 0.04]),
        ({"top_k": 2}, [0, 0.4, 0, 0.25, 0]),
        ({"top_p": 0.7}, [0, 0.4, 0, 0.25, 0.2]),
        ({"min_p": 0.2}, [0.1, 0.4, 0, 0.25, 0.2]),
        # Of what top-k leaves, the two best hold 0.76.
        ({"top_k": 3, "top_p": 0.7}, [0, 0.4, 0, 0.25, 0]),
        ({"seeds": torch.arange(600), "positions": 3}, [0.1, 0.4, 0.05, 0.25, 0.2]),
    ],
    ids=["plain", "temperature", "top_k", "top_p", "min_p", "top_k-top_p", "seeds"],
)
def test_frequencies(target, settings, weights):
    found = run(target, OPERATOR, sampling(PROBABILITIES.log().repeat(600, 1), **settings))["out"]
    expected = 600 * torch.tensor(weights) / sum(weights)
    assert ((found.bincount(minlength=5) - expected).abs() <= 3.5 * expected.sqrt()).all()


@pytest.mark.parametrize(
    ("vocabulary", "dtype"),
    [
        (1, torch.float32),
        (77, torch.float16),
        (1000, torch.float32),
        (5003, torch.bfloat16),
        (8195, torch.float32),
    ],
    ids=short,
)
def test_each_row_has_its_own_settings(target, vocabulary, dtype):
    def mixed(*values):
        return torch.tensor(values)[torch.randint(len(values), [40])]

    draws(
        target,
        (2 * torch.randn(40, vocabulary)).to(dtype),
        temperature=mixed(0, 0.3, 1, 1, 2.5, 100),
        seeds=torch.randint(-(2**63), 2**63 - 1, [40]),
        top_k=mixed(0, 0, 1, 5, 50, 900),
        top_p=mixed(1, 1, 0.02, 0.5, 0.95),
        min_p=mixed(0, 0, 0.003, 0.2),
    )


@pytest.mark.parametrize(
    ("name", "keeps", "drops"), [("top_p", 0.6501, 0.6499), ("min_p", 0.4999, 0.5001)]
)
def test_the_edge_of_a_filter(target, name, keeps, drops):
    logits = PROBABILITIES.log().repeat(40, 1)
    assert set(draws(target, logits, **{name: keeps})) == {1, 3, 4}
    assert set(draws(target, logits, **{name: drops})) == {1, 3}


def test_a_large_vocabulary(target):
    logits = torch.randn(2, 152064).bfloat16()
    draws(target, logits, top_k=[0, 2000], top_p=[0.9, 0.3])


def test_top_k_keeps_exactly_k_of_a_huge_vocabulary(target):
    if target.device.type == "cpu":
        pytest.skip("it is for a GPU, which keeps only a part of such a row in shared memory")
    logits = torch.randn(262_147).repeat(60, 1)
    found = draws(target, logits, top_k=3, temperature=100)
    assert set(found) == set(logits[0].topk(3).indices.tolist())


def test_no_rows(target):
    assert draws(target, torch.zeros(0, 9)) == []


def test_equal_logits_stay_together(target):
    logits = torch.tensor([1.0, 2, 1, 0.9]).repeat(60, 1)
    assert set(draws(target, logits, top_k=2, temperature=9)) == {0, 1, 2}
    assert set(draws(target, logits, top_p=0.3, temperature=9)) == {0, 1, 2}


def test_settings_out_of_range(target):
    logits = torch.randn(24, 90)
    off = {"top_k": [-1, 90, 2**31 - 1], "top_p": [nan, 1, inf], "min_p": [nan, -1, -inf]}
    plain = draws(target, logits)
    assert draws(target, logits, **{name: 8 * values for name, values in off.items()}) == plain
    best = logits.argmax(1).tolist()
    assert draws(target, logits, top_p=12 * [0, -inf]) == best
    assert draws(target, logits, min_p=8 * [1, 2, inf]) == best


def test_tokens_without_weight_are_never_drawn(target):
    logits = torch.tensor([nan, -inf, 3, nan, -2]).repeat(30, 1)
    assert set(draws(target, logits, temperature=15 * [1e30, inf], top_k=4)) == {2, 4}


def test_the_id_is_always_in_the_vocabulary(target):
    logits = torch.full((4, 32000), -inf)
    logits[0, 1], logits[1], logits[3, [5, 9]] = 0, nan, inf
    assert draws(target, logits, top_k=2**30, top_p=1.0) == [1, 0, 0, 5]


def test_a_draw_depends_on_its_row_alone(target):
    logits = torch.randn(12, 300)
    whole = draws(target, logits, top_p=0.9)
    assert draws(target, strided(logits[[9, 2]]), top_p=0.9, positions=[9, 2]) == whole[9::-7]
