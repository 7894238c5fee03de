import pytest
import torch

from ..harness import check, short, strided

OPERATOR = "apply_penalties"
FREE_SIZES = {"token_ids", "logits"}
SLACK = 1e-6


def example(rows=3, length=20, vocabulary=30, dtype=torch.float32, index=torch.int32):
    seq_lens = torch.randint(length // 2, length + 1, [rows], dtype=torch.int32)
    return dict(
        token_ids=torch.randint(vocabulary, (rows, length)).to(index),
        prompt_lens=seq_lens // 3,
        seq_lens=seq_lens,
        logits=(3 * torch.randn(rows, vocabulary)).to(dtype),
        repetition_penalty=1 + torch.rand(rows),
        frequency_penalty=torch.randn(rows),
        presence_penalty=torch.randn(rows),
    )


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("penalties", "expected"),
    [
        ({"repetition_penalty": 2.0}, [4, -16, 4, 8, 8]),
        ({"frequency_penalty": 1.0}, [8, -9, 5, 8, 8]),
        ({"presence_penalty": 0.5}, [8, -8.5, 7.5, 8, 8]),
        (
            {"repetition_penalty": 2.0, "frequency_penalty": 1.0, "presence_penalty": 0.5},
            [4, -17.5, 0.5, 8, 8],
        ),
    ],
    ids=["repetition", "frequency", "presence", "all"],
)
def test_known_values(target, penalties, expected):
    arguments = dict(
        token_ids=torch.tensor([[0, 0, 1, 2, 1, 2, 2, 3]]),
        prompt_lens=torch.tensor([3], dtype=torch.int32),
        seq_lens=torch.tensor([7], dtype=torch.int32),
        logits=torch.tensor([[8.0, -8, 8, 8, 8]]),
        **{name: torch.tensor([value]) for name, value in penalties.items()},
    )
    assert check(target, OPERATOR, arguments)["logits"].tolist() == [expected]


@pytest.mark.parametrize(
    "sizes",
    [
        (35, 300, 100, torch.float32, torch.int64),
        (2, 2000, 5003, torch.bfloat16, torch.int32),
        (3, 9, 1, torch.float16, torch.uint32),
        (0, 4, 8, torch.float32, torch.int32),
        (2, 0, 8, torch.float32, torch.int32),
    ],
    ids=short,
)
def test_shapes(target, sizes):
    check(target, OPERATOR, example(*sizes), SLACK)


def test_strided(target):
    arguments = example()
    check(target, OPERATOR, arguments | {"logits": strided(arguments["logits"])}, SLACK)


def test_ids_and_lengths_out_of_range(target):
    arguments = example(4, index=torch.int64)
    arguments["token_ids"][:, :16:4] = torch.tensor([-1, 30, 2**32, -(2**63)])
    arguments["seq_lens"][:] = torch.tensor([2**31 - 1, -(2**31), 21, 9])
    arguments["prompt_lens"][:] = torch.tensor([-(2**31), -5, 2**31 - 1, 15])
    found = check(target, OPERATOR, arguments, SLACK)["logits"]
    assert torch.equal(found[1], arguments["logits"][1])
