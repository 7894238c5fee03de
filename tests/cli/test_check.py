"""`opyard info --check`."""

import re

import pytest
import torch

import opyard
from opyard._check.comparison import Target, check
from opyard._check.specs import SPECS
from opyard._cli import main
from opyard._runtime.frameworks import reference_of

from ..targets import platform_of
from ..user_kernels import register_references

pytestmark = pytest.mark.usefixtures("empty_slots")

CHECKED = [name for name in opyard.operators() if not SPECS[name].has_shape_query]


def test_this_build_passes(device, capsys):
    platform = platform_of(device)
    main(["info", "--check", "--device", platform])
    passed = dict(re.findall(r"^(\w+) +\d+ +(\d+) .* ok$", capsys.readouterr().out, re.M))
    built_in = [name for name in CHECKED if opyard.slots(name, platform)[:1] in ([0], [31])]
    assert all(int(passed[name]) >= 8 for name in built_in), passed


@pytest.mark.parametrize("operator", CHECKED)
def test_a_kernel_that_leaves_out_the_last_quarter_fails(operator):
    register_references({"pack_weights"} & set(opyard.operators()))
    written = [tensor.name for tensor in SPECS[operator].tensors if tensor.role != "input"]

    @opyard.register_kernel(operator, platform="cpu", slot=1)
    def stops_early(**arguments):
        flat = [arguments[name].view(-1) for name in written if arguments[name] is not None]
        tails = [each[len(each) * 3 // 4 :] for each in flat]
        before = [tail.clone() for tail in tails]
        reference_of(operator)(**arguments)
        for tail, values in zip(tails, before, strict=True):
            tail.copy_(values)

    assert " is wrong, with " in check(Target(operator, "cpu", 1, torch.device("cpu"))).failure


@pytest.mark.needs("rms_norm", "silu_and_mul", "moe_sum", "embedding")
def test_each_outcome_has_its_row_and_a_failure_sets_the_status(capsys):
    register_references(["moe_sum"])

    @opyard.register_kernel("rms_norm", platform="cpu", slot=1)
    def sums_one_warp(input, weight, eps, out):
        squares = input[..., :128].float().square().sum(-1, keepdim=True)
        out.copy_(input * (squares / input.shape[-1] + eps).rsqrt() * weight)

    @opyard.register_kernel("silu_and_mul", platform="cpu", slot=1)
    def crashes(input, out):
        raise RuntimeError("no kernel\nimage")

    @opyard.register_kernel("embedding", platform="cpu", slot=1)
    def refuses(**arguments):
        raise opyard.UnsupportedError("not these")

    with pytest.raises(SystemExit, match=r"failed for rms_norm on cpu, silu_and_mul on cpu$"):
        main(["info", "--check", "--slot", "1"])
    _, embedding, moe_sum, rms_norm, silu_and_mul = capsys.readouterr().out.splitlines()
    assert embedding.endswith("not checked: the slot refused every call, the last with: not these")
    assert moe_sum.split() == ["moe_sum", "1", "8", "0.0e+00", "ok"]
    assert "FAILED: out is wrong, with input: " in rms_norm
    assert "FAILED: RuntimeError: no kernel image, with input: " in silu_and_mul


@pytest.mark.needs("rms_norm")
def test_a_slot_that_refuses_every_call_does_not_pass():
    @opyard.register_kernel("rms_norm", platform="cpu", slot=1)
    def refuses(**arguments):
        raise opyard.UnsupportedError("not these")

    with pytest.raises(SystemExit, match="no operator could be checked on cpu"):
        main(["info", "--check", "--slot", "1", "--device", "cpu"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--slot", "0"], "go with --check"),
        (["--check", "--slot", "7"], "no operator has slot 7"),
        (["--check", "--device", "tpu"], "device: 'tpu' is not one of"),
    ],
)
def test_a_check_of_nothing_fails(options, message):
    with pytest.raises(SystemExit, match=message):
        main(["info", *options])
