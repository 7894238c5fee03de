import pytest
import torch

import opyard
from ops.common.formats import Layout

from ..harness import HALVES, check, run, short, strided
from ..packing import Unpacked, random_unpacked
from ..weights import INTEGER_FORMATS

OPERATOR = "quantized_embedding"
SLACK = 1e-6  # where a format's minimum cancels


def lookup(ids, vocab_size=70, width=64, format="int4", group_size=32, dtype=torch.bfloat16):
    layout = Layout(format, group_size, dtype, gated=False, reordered=False)
    return dict(
        ids=ids,
        packed=random_unpacked(1, vocab_size, width, layout),
        vocab_size=vocab_size,
        out=torch.empty(len(ids), width, dtype=dtype),
    )


def example():
    return lookup(torch.tensor([3, 69, 0]))


@pytest.mark.smoke
def test_known_values(target):
    codes = torch.arange(96, 192, dtype=torch.uint8).view(1, 3, 32)  # the zero point is 128
    scales = torch.tensor([1, 0.5, 2]).bfloat16().view(1, 3, 1)
    changes = {"packed": Unpacked(codes, scales, format="int8"), "scale": 4.0}
    found = check(target, OPERATOR, lookup(torch.tensor([1, 0]), 3, 32) | changes)["out"]
    assert found.tolist() == [list(range(0, 64, 2)), list(range(-128, 0, 4))]


@pytest.mark.parametrize("dtype", HALVES, ids=short)
@pytest.mark.parametrize("format", INTEGER_FORMATS)
def test_every_row(target, format, dtype):
    arguments = lookup(torch.randperm(131).int(), 131, 384, format, 128, dtype)
    check(target, OPERATOR, arguments | {"scale": 12.0}, SLACK)


def test_it_reads_the_weights_of_quantized_linear(target):
    if target.slot not in opyard.slots("quantized_linear", target.platform):
        pytest.skip("this build has no such slot of quantized_linear")
    target._replace(operator="quantized_linear").as_declared().skip_if_it("rounds_twice")
    arguments = lookup(torch.arange(70))
    identity = torch.eye(64, dtype=torch.bfloat16)
    head = dict(input=identity, packed=arguments["packed"], out=identity.new_empty(64, 70))
    expected = run(target, "quantized_linear", head)["out"].T
    assert torch.equal(run(target, OPERATOR, arguments)["out"], expected)


def test_no_tokens(target):
    check(target, OPERATOR, lookup(torch.arange(0)))


def test_strided(target):
    arguments = example()
    check(target, OPERATOR, arguments | {"out": strided(arguments["out"])})


def test_ids_outside_the_table_give_zeros(target):
    arguments = lookup(torch.tensor([-1, 70, 127, 128, 2**32, -(2**63)]))
    assert not check(target, OPERATOR, arguments)["out"].any()
