"""What the element-wise operators share: every layout, broadcasting, and use in place."""

import pytest
import torch

import opyard

from ..harness import (
    FLOATS,
    HALVES,
    cases_of,
    check,
    check_in_place,
    run,
    short,
    strided,
    transposed,
)
from ..targets import SPECS

on = pytest.mark.operators
BINARY = "add", "mul"
UNARY = "silu", "gelu", "relu", "sigmoid"
# The operators of a platform share one kernel, so one with each number of inputs tests its layouts.
ONE_OF_EACH = "fill", "copy", "add"
LAYOUTS = {
    "gaps between rows": strided,
    "gaps between elements": lambda x: torch.stack([x, x], -1)[..., 1],
    "transposed": transposed,
    "first axis fastest": lambda x: x.movedim(0, -1).contiguous().movedim(-1, 0),
    "rows out of order": lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
}


def example(target, *arguments):
    return cases_of(target.operator).example(*arguments)


@on(*BINARY, *UNARY)
@pytest.mark.parametrize("dtype", FLOATS, ids=short)
def test_dtypes(target, dtype):
    check(target, target.operator, example(target, (2, 3, 33), dtype))


@on(*UNARY)
@pytest.mark.parametrize("dtype", HALVES, ids=short)
def test_every_16_bit_number(target, dtype):
    x = torch.arange(2**16).short().view(dtype)
    check(target, target.operator, dict(input=x, out=torch.empty_like(x)))


@on("silu", "gelu", "sigmoid")
@pytest.mark.parametrize("dtype", HALVES, ids=short)
def test_a_large_call_has_the_bits_of_a_small_one(target, dtype):
    """The CPU looks a large call's results up in a table."""
    if target.platform != "cpu" or target.slot != 0:
        pytest.skip("only our kernels for the CPU have such a table")
    small = torch.arange(2**16).short().view(dtype)
    places = torch.randint(2**16, (2**17 + 5,))
    options = [{}, {"approximate": "tanh"}] if target.operator == "gelu" else [{}]
    for more in options:
        every, some = (
            run(target, target.operator, dict(input=x, out=torch.empty_like(x), **more))["out"]
            for x in (small, small[places])
        )
        assert torch.equal(some.view(torch.int16), every[places].view(torch.int16))


@on("softmax", "layer_norm")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=short)
def test_an_output_past_the_caches_has_the_bits_of_a_small_one(target, dtype):
    """The CPU streams it to memory. With this width, only some of its rows are aligned for that."""
    if target.platform != "cpu" or target.slot != 0 or target.level == "portable":
        pytest.skip("only our kernels for x86 stream their results")
    small = example(target, (64, 1001), dtype)
    x = small["input"].repeat(2**25 // small["out"].nbytes + 1, 1)
    out = torch.zeros_like(x)
    operator = getattr(opyard, target.operator)
    operator(**small)
    operator(**small | dict(input=x, out=out))
    assert (out.view(-1, 64, 1001) == small["out"]).all()


@on(*ONE_OF_EACH)
@pytest.mark.parametrize("shape", [(1,), (0, 8), (3, 0), (1, 1, 17), (50_001,)], ids=str)
def test_shapes(target, shape):
    check(target, target.operator, example(target, shape))


@on(*ONE_OF_EACH)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(target, layout):
    """Each tensor alone, and then all of them."""
    arguments = example(target, (2, 3, 531))
    views = {t.name: LAYOUTS[layout](arguments[t.name]) for t in SPECS[target.operator].tensors}
    for name, view in views.items():
        check(target, target.operator, arguments | {name: view})
    check(target, target.operator, arguments | views)


@on("copy", "add")
def test_six_axes_of_which_none_can_be_merged(target):
    arguments = example(target, (2, 3, 2, 3, 4, 9))
    backwards = [5, 4, 3, 2, 1, 0]
    x = arguments["input"].permute(backwards).contiguous().permute(backwards)
    check(target, target.operator, arguments | {"input": x})


@on("copy")
@pytest.mark.parametrize("layout", ["transposed", "gaps between rows"])
def test_rows_in_several_tasks(target, layout):
    arguments = example(target, (150, 300))
    check(target, "copy", arguments | {"input": LAYOUTS[layout](arguments["input"])})


@on(*BINARY)
@pytest.mark.parametrize("shape", [(1,), (40,), (5, 1), (3, 1, 40), (3, 1, 1)], ids=str)
def test_broadcasting(target, shape):
    arguments = example(target, (3, 5, 40))
    broadcast = torch.randn(shape).bfloat16().expand(3, 5, 40)
    for name in "input", "other":
        check(target, target.operator, arguments | {name: broadcast})


@on(*BINARY, *UNARY, "copy")
def test_in_place(target):
    arguments = example(target, (5, 37))
    for name in SPECS[target.operator].outputs[0].in_place_of:
        check_in_place(target, target.operator, arguments, name)
        across = {name: transposed(arguments[name])}
        check_in_place(target, target.operator, arguments | across, name)
