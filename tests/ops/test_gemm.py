from math import nan

import pytest
import torch

from ..harness import FLOATS, HALVES, check, check_in_place, short, strided, transposed

OPERATOR = "gemm"
SLACK = 2e-6


def example(batch=(2,), sizes=(5, 24, 12), dtype=torch.bfloat16):
    m, k, n = sizes
    a, b, c = (torch.randn(*batch, *shape).to(dtype) for shape in ([m, k], [k, n], [m, n]))
    return dict(a=a, b=b, c=c, alpha=0.3, beta=-1.5, out=torch.empty_like(c))


@pytest.mark.smoke
def test_known_values(target):
    a, b = torch.tensor([[1.0, 2]]), torch.tensor([[3.0, 4], [5, 6]])
    arguments = dict(a=a, b=b, c=a * 10, alpha=2.0, beta=-1.0, out=torch.empty(1, 2))
    assert check(target, OPERATOR, arguments)["out"].tolist() == [[16, 12]]


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
def test_dtypes(target, dtype):
    check(target, OPERATOR, example(dtype=dtype), SLACK)


@pytest.mark.parametrize("dtype", HALVES, ids=short)
@pytest.mark.parametrize("name", ["c", "out"])
def test_float32_beside_halves(target, name, dtype):
    arguments = example(dtype=dtype)
    check(target, OPERATOR, arguments | {name: arguments[name].float()}, SLACK)


@pytest.mark.parametrize(
    ("batch", "sizes"),
    [
        ((), (1, 1, 1)),
        ((), (64, 64, 64)),
        ((), (1, 4099, 3)),
        ((2,), (67, 131, 129)),
        ((2, 1, 3, 2), (3, 5, 7)),
        ((0,), (3, 5, 7)),
        ((2,), (0, 5, 7)),
        ((2,), (3, 0, 7)),
        ((2,), (3, 5, 0)),
    ],
    ids=str,
)
def test_shapes(target, batch, sizes):
    check(target, OPERATOR, example(batch, sizes, torch.float32), SLACK)


@pytest.mark.parametrize("name", ["a", "b", "c"])
def test_layouts(target, name):
    arguments = example((2,), (67, 70, 69))
    x = arguments[name]
    for view in strided(x), transposed(x), torch.stack([x, x], -1)[..., 1]:
        check(target, OPERATOR, arguments | {name: view, "out": strided(arguments["out"])}, SLACK)


def test_a_shared_matrix_and_a_bias(target):
    arguments = example((2, 3))
    b, c = arguments["b"], arguments["c"]
    views = {"b": b[:, :1].expand_as(b), "c": c[0, 0, 0].expand_as(c)}
    check(target, OPERATOR, arguments | views, SLACK)


def test_c_is_not_read_if_beta_is_zero(target):
    arguments = example()
    expected = check(target, OPERATOR, arguments | {"c": None}, SLACK)["out"]
    unread = {"c": arguments["c"].fill_(nan), "beta": 0.0}
    assert torch.equal(check(target, OPERATOR, arguments | unread, SLACK)["out"], expected)


def test_a_nan_spoils_only_its_own_row(target):
    arguments = example()
    arguments["a"][1, 2, -1] = nan
    spoilt = check(target, OPERATOR, arguments, SLACK)["out"].isnan()
    assert spoilt[1, 2].all() and spoilt.sum() == spoilt.shape[-1]


def test_it_accumulates_in_place(target):
    check_in_place(target, OPERATOR, example((2,), (67, 9, 69)), "c", SLACK)
