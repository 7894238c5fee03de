import numpy as np
import pytest
import torch

import opyard

from ..harness import guard
from ..ops import test_awq_marlin_repack, test_fused_experts
from ..packing import packed_for
from ..programs import python
from ..targets import Target, on, platform_of

pytestmark = pytest.mark.needs("rms_norm", "fused_experts")


def test_import_leaves_torch_alone():
    assert python("import sys, opyard; print('torch' in sys.modules)").stdout == "False\n"


def test_errors_share_a_base():
    for error in opyard.ArgumentError, opyard.UnsupportedError, opyard.DeviceError:
        assert issubclass(error, opyard.Error)
    assert issubclass(opyard.ArgumentError, ValueError)


def test_the_catalog():
    assert opyard.slots("rms_norm", "cpu") in ([0, 31], [0, 16, 31])
    assert opyard.slots("awq_marlin_repack", "nvidia") in ([], [16])
    with pytest.raises(opyard.ArgumentError, match="'rmsnorm' is not one of"):
        opyard.slots("rmsnorm", "cpu")
    with pytest.raises(opyard.ArgumentError, match="takes the arguments input, weight, eps, out"):
        opyard.workspace_size("rms_norm")


@pytest.mark.parametrize("slot", [None, 31])
def test_numpy_arrays(slot):
    x, out = np.full((2, 4), 3, np.float16), np.zeros((2, 4), np.float16)
    opyard.rms_norm(x, np.arange(4, dtype=np.float16), 0, out, slot=slot)
    assert out.tolist() == [[0, 1, 2, 3]] * 2


def test_arrays_that_cannot_be_served():
    x, weight, out = torch.ones(2, 1), torch.ones(1), torch.zeros(2, 1)
    frozen = np.zeros((2, 1), np.float32)
    frozen.flags.writeable = False
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(2, 1)
    negated = torch.ones(2, 1, dtype=torch.complex64).conj().imag
    for arguments, message in [
        ((x, weight, 0, frozen), "out: is read-only"),
        ((x.numpy()[::-1], weight, 0, out), "input: axis 0 has a negative stride"),
        ((x.to_sparse(), weight, 0, out), "input: cannot be read through DLPack"),
        ((negated, weight, 0, out), "input: is a lazily negated view"),
        ((fake, weight, 0, out), "input: (has elements but no memory|cannot be read)"),
        ((x[:1].expand(2**31, 1), weight, 0, out), "input: axis 0 has size 2147483648"),
    ]:
        with pytest.raises(opyard.ArgumentError, match=message):
            opyard.rms_norm(*arguments)
    assert not out.any()


@pytest.mark.parametrize("slot", [0, 31])
def test_parameters_and_columns_of_one_buffer(slot, device):
    both = torch.full((3, 8), 2.0, device=device)
    weight = torch.nn.Parameter(torch.ones(4, device=device))
    opyard.rms_norm(both[:, :4], weight, 0, both[:, 4:], slot=slot)
    assert both.tolist() == [[2] * 4 + [1] * 4] * 3
    with pytest.raises(opyard.ArgumentError, match="out: overlaps input"):
        opyard.rms_norm(both[:, :4], weight, 0, both[:, 3:7], slot=slot)


def test_a_platform_that_does_not_own_the_device():
    x = torch.ones(4)
    opyard.rms_norm(x, x.clone(), 0, x, platform="cpu")
    with pytest.raises(opyard.Error, match=r"nvidia does not own|WITH_NVIDIA=ON"):
        opyard.rms_norm(x, x.clone(), 0, x, platform="nvidia")


@pytest.mark.parametrize("slot", [0, 31])
@pytest.mark.parametrize("as_handle", [False, True])
def test_an_explicit_stream(slot, as_handle, device):
    if device.type == "cpu":
        pytest.skip("the CPU has no streams")
    target = Target("fused_experts", platform_of(device), device, slot)
    arguments = on(device, packed_for(target, target.operator, test_fused_experts.example()))
    x, out = arguments["input"], arguments["out"]
    opyard.fused_experts(**arguments, slot=slot)
    late_x, expected = x.clone(), out.clone()
    x.zero_()
    out.zero_()
    torch.cuda.synchronize()
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        torch.cuda._sleep(50_000_000)
        x.copy_(late_x)
    opyard.fused_experts(**arguments, slot=slot, stream=side.cuda_stream if as_handle else side)
    side.synchronize()
    assert expected.any() and torch.equal(out, expected)


def test_an_explicit_stream_reaches_a_provider(device):
    if device.type == "cpu" or 16 not in opyard.slots("rms_norm", platform_of(device)):
        pytest.skip("it needs a linked slot on a device with streams")
    x, weight = torch.zeros(4, 64, device=device), torch.ones(64, device=device)
    out, side = torch.zeros_like(x), torch.cuda.Stream()
    opyard.rms_norm(x, weight, 1, out, slot=16)  # a first use synchronises
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(50_000_000)
        x.fill_(3)
    opyard.rms_norm(x, weight, 0, out, slot=16, stream=side)
    assert torch.cuda.current_stream() != side
    side.synchronize()
    assert out.unique().tolist() == pytest.approx([1])


@pytest.mark.needs("awq_marlin_repack")
def test_a_provider_only_operator_says_how_to_get_it(device):
    if opyard.slots("awq_marlin_repack", platform_of(device)):
        pytest.skip("it has a slot here")
    _, values = guard("awq_marlin_repack", test_awq_marlin_repack.example(), device)
    for slot in None, 0, 31:
        with pytest.raises(opyard.UnsupportedError, match="WITH_LINKED=ON and install vLLM"):
            opyard.awq_marlin_repack(**values, slot=slot)


def test_an_unknown_cpu_level():
    code = "import opyard, numpy; x = numpy.ones(2, 'f'); opyard.rms_norm(x, x + 0, 0, x)"
    error = python(code, OPYARD_CPU_LEVEL="avx3").stderr
    assert "UnsupportedError: rms_norm: OPYARD_CPU_LEVEL: 'avx3' is not one of portable" in error
