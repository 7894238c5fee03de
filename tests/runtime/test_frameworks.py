"""Arrays with no exchange table, and the streams of torch's plug-ins."""

import ctypes
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import opyard
from opyard._runtime import frameworks

from ..stand_ins.plugin import pointer_in

pytestmark = pytest.mark.needs("rms_norm")


class OldTensor(torch.Tensor):
    """As before torch 2.10."""

    __dlpack_c_exchange_api__ = None


def test_a_parameter_of_an_old_torch_is_taken():
    weight = torch.full([2], 5.0).as_subclass(OldTensor).requires_grad_()
    out = torch.zeros(2)
    opyard.rms_norm(torch.tensor([1.0, 7.0]), weight, 0, out)
    assert out.tolist() == pytest.approx([1, 7])


def test_a_negated_view_of_an_old_torch_is_refused():
    negated = torch.ones(1, dtype=torch.complex64).conj().imag.as_subclass(OldTensor)
    with pytest.raises(opyard.ArgumentError, match="input: is a lazily negated view"):
        opyard.rms_norm(negated, torch.ones(1), 0, torch.zeros(1))


def test_another_major_version_of_dlpack_is_refused():
    class FromTheFuture:
        def __dlpack__(self, **options):
            capsule = np.ones(2, np.float32).__dlpack__(**options)
            ctypes.c_uint32.from_address(pointer_in(capsule, b"dltensor_versioned")).value = 2
            return capsule

    with pytest.raises(opyard.ArgumentError, match=r"^rms_norm: input: comes in DLPack 2"):
        opyard.rms_norm(FromTheFuture(), torch.ones(2), 0, torch.zeros(2))


@pytest.mark.parametrize(
    ("code", "stream", "told"),
    [(2, 77, 77), (10, 77, 77), (2, 0, None), (1, 77, None)],
)
def test_a_producer_is_told_the_calls_stream(code, stream, told):
    streams = []

    class Producer:
        def __dlpack_device__(self):
            return code, 0

        def __dlpack__(self, stream=None, **options):
            streams.append(stream)
            return np.ones(2, np.float32).__dlpack__(**options)

    opyard.rms_norm(Producer(), torch.ones(2), 0, torch.zeros(2), stream=stream)
    assert streams == [told]


class Npu:
    """`torch.npu` as it is released, with no ExternalStream."""

    class Stream(SimpleNamespace):
        pass

    def __init__(self):
        self.entered = []

    def current_stream(self, device):
        return self.Stream(npu_stream=100)

    @contextmanager
    def _enter(self, what):
        self.entered.append(what)
        yield

    device = stream = _enter


@pytest.mark.parametrize(("stream", "handle"), [(Npu.Stream(npu_stream=7), 7), (100, 100)])
def test_a_plug_in_needs_no_external_stream(monkeypatch, stream, handle):
    monkeypatch.setattr(torch, "npu", npu := Npu(), raising=False)
    device = SimpleNamespace(type="npu")
    with frameworks._queue_on("sample", stream, device):
        assert npu.entered == [device, Npu.Stream(npu_stream=handle)]
    with pytest.raises(
        opyard.UnsupportedError, match=r"^sample: stream: .* torch.npu.Stream itself"
    ):
        frameworks._queue_on("sample", 7, device).__enter__()
