import pytest
import torch
from torch import inf, nan

from ..harness import check, short

OPERATOR = "grouped_topk_softmax"


def routing(logits, n_group, topk_group, top_k, index=torch.int32, **keywords):
    return dict(
        gating_output=logits,
        n_group=n_group,
        topk_group=topk_group,
        topk_weights=torch.empty(len(logits), top_k),
        topk_indices=torch.empty(len(logits), top_k, dtype=index),
        **keywords,
    )


def example():
    return routing(torch.randn(5, 16), 4, 2, 3, is_padding=torch.arange(5) == 3)


@pytest.mark.smoke
def test_a_group_is_ranked_by_its_best_expert(target):
    logits = torch.tensor([[0.25, 0.25, 0.05, 0.3, 0.1, 0.05]]).log()
    found = check(target, OPERATOR, routing(logits, 3, 1, 2, routed_scaling_factor=10.0))
    assert found["topk_indices"].tolist() == [[3, 2]]
    assert found["topk_weights"][0].tolist() == pytest.approx([3, 0.5])


@pytest.mark.parametrize(
    ("sizes", "dtype", "index"),
    [
        ((20, 160, 8, 3, 6), torch.float32, torch.int32),
        ((20, 160, 8, 3, 6), torch.bfloat16, torch.int64),
        ((9, 64, 1, 1, 6), torch.float16, torch.uint32),
        ((9, 32, 32, 7, 7), torch.float32, torch.int32),
        ((4, 700, 7, 3, 40), torch.float32, torch.int32),
        ((0, 8, 2, 1, 2), torch.float32, torch.int32),
    ],
    ids=short,
)
def test_sizes(target, sizes, dtype, index):
    check(target, OPERATOR, routing(torch.randn(sizes[:2]).to(dtype), *sizes[2:], index))


def test_padding_and_renormalizing(target):
    found = check(target, OPERATOR, example() | {"renormalize": True})
    assert found["topk_indices"][3].tolist() == [-1, -1, -1]
    assert found["topk_weights"].sum(1).tolist() == pytest.approx([1, 1, 1, 0, 1])


def test_ties_go_to_the_lowest_group_and_expert(target):
    found = check(target, OPERATOR, routing(torch.zeros(1, 12), 3, 2, 6))
    assert found["topk_indices"].tolist() == [[0, 1, 2, 3, 4, 5]]


def test_logits_that_are_not_finite(target):
    logits = torch.tensor([[0, 1, nan, 2], [0, 1, 2, inf], [-inf] * 4, [-inf, -inf, -inf, 0]])
    found = check(target, OPERATOR, routing(logits, 2, 1, 2))
    assert found["topk_indices"].tolist() == [[0, 1], [0, 1], [0, 1], [3, 2]]
    assert found["topk_weights"].tolist() == [[0, 0], [0, 0], [0, 0], [1, 0]]
