import pytest
import torch

from ..harness import HALVES, check, run, short, strided

OPERATOR = "linear"
SLACK = 1e-5


def example(leading=(3,), outputs=10, channels=40, dtype=torch.bfloat16, out_dtype=None):
    return dict(
        input=torch.randn(*leading, channels).to(dtype),
        weight=torch.randn(outputs, channels).to(dtype),
        bias=torch.randn(outputs).to(dtype),
        out=torch.empty(*leading, outputs, dtype=out_dtype or dtype),
    )


@pytest.mark.smoke
def test_known_values(target):
    values = {"input": [[1, 2]], "weight": [[3, 4], [-5, 1], [0, 2]], "bias": [100, 0, -1]}
    tensors = {name: torch.tensor(value).bfloat16() for name, value in values.items()}
    assert check(target, OPERATOR, example((1,), 3, 2) | tensors)["out"].tolist() == [[111, -3, 3]]


@pytest.mark.parametrize("dtype", HALVES, ids=short)
@pytest.mark.parametrize(
    "sizes", [((1,), 70, 4200), ((2,), 1, 64), ((2, 3), 25, 33), ((71,), 130, 1048)], ids=str
)
def test_shapes(target, sizes, dtype):
    check(target, OPERATOR, example(*sizes, dtype), SLACK)


@pytest.mark.parametrize(
    "sizes", [((0,), 8, 8), ((3,), 0, 8), ((3,), 5, 0), ((9,), 5, 0), ((), 4, 8)], ids=str
)
def test_empty_axes(target, sizes):
    check(target, OPERATOR, example(*sizes), SLACK)


@pytest.mark.parametrize("rows", [1, 35])
def test_float32_logits_without_a_bias(target, rows):
    arguments = example((rows,), 60, 256, out_dtype=torch.float32) | {"bias": None}
    check(target, OPERATOR, arguments, SLACK)


def test_strided(target):
    arguments = example((4, 5))
    views = {name: strided(arguments[name]) for name in ("weight", "out")}
    views["input"] = strided(arguments["input"].transpose(0, 1)).transpose(0, 1)
    check(target, OPERATOR, arguments | views, SLACK)


def test_sums_are_float32(target):
    arguments = example((1,), 2, 1024) | {"bias": None}
    arguments["weight"].fill_(1)
    arguments["input"].zero_()[0, ::256] = torch.tensor([256, 1, 1, -256]).bfloat16()
    assert run(target, OPERATOR, arguments)["out"].tolist() == [[2, 2]]


def test_a_row_does_not_depend_on_its_batch(target):
    if (target.platform, target.slot) != ("cpu", 0):
        pytest.skip("only our CPU kernel promises it")
    arguments = example((70,), 29, 2100, out_dtype=torch.float32)
    whole = run(target, OPERATOR, arguments)["out"]
    for rows in slice(5, 6), slice(61, 64), slice(1, 7):
        part = {name: arguments[name][rows].clone() for name in ("input", "out")}
        assert torch.equal(run(target, OPERATOR, arguments | part)["out"], whole[rows])
