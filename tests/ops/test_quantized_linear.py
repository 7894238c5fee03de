import pytest
import torch

from ops.common.formats import Layout

from ..harness import HALVES, assert_error_within, assert_rounded, reference, run, short
from ..packing import Unpacked, random_unpacked
from ..targets import EMULATED
from ..weights import INTEGER_FORMATS, unit_weights

OPERATOR = "quantized_linear"
GPU_ROUNDS_INSIDE = True
# test_formats.py has fewer cases, for every format.
each_format = pytest.mark.parametrize("format", INTEGER_FORMATS)


def layer(
    rows=5,
    outputs=72,
    inputs=96,
    group_size=32,
    format="int4",
    bias=True,
    order=False,
    dtype=torch.bfloat16,
    zeros=True,
):
    layout = Layout(format, group_size, dtype, gated=False, reordered=order)
    weights = random_unpacked(1, outputs, inputs, layout, zeros)
    leading = rows if isinstance(rows, tuple) else (rows,)
    return dict(
        input=torch.randn(*leading, inputs).to(dtype),
        packed=weights,
        order=weights.order,
        bias=torch.randn(outputs).to(dtype) if bias else None,
        out=torch.empty(*leading, outputs, dtype=dtype),
    )


def example():
    return layer(order=True)


def compute(target, arguments):
    return run(target, OPERATOR, arguments)["out"]


def assert_right(found, exact, on_the_host, rounds_twice=False):
    # A GPU may round each weight to the input's dtype before it multiplies.
    eps = torch.finfo(found.dtype).eps
    slack, roundings = (1e-5, 1.01) if on_the_host else (2 * eps, 2)
    if rounds_twice:  # a small result may be the difference of two large, rounded ones
        slack, roundings = 6 * eps, 2
    assert_rounded(found, exact, slack)
    assert_error_within(roundings, found, exact)


def check(target, arguments):
    found = compute(target, arguments)
    exact, rounds_twice = reference(OPERATOR, arguments)["out"], "rounds_twice" in target.deviations
    assert_right(found, exact, target.device.type == "cpu", rounds_twice)
    return found


@pytest.mark.smoke
def test_known_values(target):
    arguments = layer(1, 3, 96) | dict(
        input=torch.ones(1, 96).bfloat16(),
        packed=Unpacked(*unit_weights(1, 3, 96, 32)),
        bias=torch.tensor([0, 1, -96]).bfloat16(),
    )
    assert check(target, arguments).tolist() == [[96, 97, 0]]


def test_partial_sums_are_not_rounded(target):
    x = torch.zeros(1, 4096).bfloat16()
    x[0, ::1024] = torch.tensor([256, 1, 1, -256])
    arguments = layer(1, 64, 4096, bias=False)
    arguments |= dict(input=x, packed=Unpacked(*unit_weights(1, 64, 4096, 128)))
    assert compute(target, arguments).unique().tolist() == [2]


@pytest.mark.smoke
@pytest.mark.parametrize("dtype", HALVES, ids=short)
@each_format
@pytest.mark.parametrize("extras", [False, True])
def test_variants(target, dtype, format, extras):
    check(target, layer(9, 128, 256, 128, format, extras, extras, dtype=dtype, zeros=extras))


@each_format
@pytest.mark.parametrize(
    "sizes",
    [
        (0, 64, 64, 32),
        (3, 0, 64, 32),
        (1, 1, 32, 32),
        ((), 65, 64, 64),
        ((2, 3), 63, 192, 64),
        (20, 200, 288, 96),
        (33, 72, 1344, 32),
        (5, 192, 768, 768),
        (1, 512, 4096, 128),
    ],
    ids=str,
)
def test_sizes(target, sizes, format):
    check(target, layer(*sizes, format))


@pytest.mark.parametrize(("outputs", "group_size"), [(256, 128), (130, 32)])
@pytest.mark.parametrize("rows", [2, 8, 17, 40, 97, 300])
def test_every_size_of_block(target, rows, outputs, group_size):
    check(target, layer(rows, outputs, 384, group_size, order=rows % 2 == 1))


@pytest.mark.parametrize("rows", [3, 12, 20, 60, 130])
@pytest.mark.parametrize("extras", [False, True])
def test_long_rows_that_blocks_share(target, rows, extras):
    check(target, layer(rows, 128 if EMULATED else 1024, 8192, 128, "int4", extras, extras))


@pytest.mark.parametrize("outputs", [128, 129, 130])
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("offset", [0, 1, 2])
def test_one_row_into_any_address_and_width(target, outputs, bias, offset):
    arguments = layer(1, outputs, 256, 128, bias=bias)
    arguments["out"] = torch.empty(1, offset + outputs, dtype=torch.bfloat16)[:, offset:]
    check(target, arguments)


def test_more_tiles_than_a_gpu_has_multiprocessors(target):
    check(target, layer(1100, 192 if EMULATED else 4160, 128, 128))


def test_an_order_out_of_range_harms_no_other_channel(target):
    if target.slot == 31:
        pytest.skip("only native kernels promise it")
    target.skip_if_it("rounds_twice")  # a weight of 0 is then the difference of two products
    arguments = layer(order=True, zeros=False, format="int8")
    order = arguments["order"].clone()
    arguments["packed"].qweight[..., order[0, :3].long()] = 128  # these channels' weights are 0
    order[0, :3] = torch.tensor([-1, 96, 2**31 - 1])
    assert torch.equal(compute(target, arguments | {"order": order}), check(target, arguments))


def test_a_row_does_not_depend_on_its_batch(target):
    if (target.platform, target.slot) != ("cpu", 0):
        pytest.skip("only the CPU kernel promises it")
    arguments = layer(200, inputs=256, group_size=128)
    whole = compute(target, arguments)
    for part in slice(7, 8), slice(90, 101), slice(20, 60):
        rows = {name: arguments[name][part] for name in ("input", "out")}
        assert torch.equal(compute(target, arguments | rows), whole[part])
