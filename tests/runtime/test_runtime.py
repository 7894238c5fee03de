"""What only a stand-in's runtime can be made to do."""

from types import SimpleNamespace

import pytest
import torch

import opyard

from ..stand_ins.plugin import PLUGINS, exporter
from ..targets import EMULATED


@pytest.mark.smoke
@pytest.mark.needs("rms_norm")
@pytest.mark.skipif(not EMULATED, reason="a real runtime may crash on a bad stream")
def test_its_error_is_passed_on_and_does_not_linger():
    x, out = torch.tensor([1.0, 7.0]), torch.zeros(2)
    message = r"^rms_norm: the stream is not the current device's \(error \d+\)$"
    with pytest.raises(opyard.DeviceError, match=message):
        opyard.rms_norm(x, x, 0, out, stream=7)
    assert not out.any()
    opyard.rms_norm(x, x, 0, out)
    assert out.tolist() == pytest.approx([0.2, 9.8])


@pytest.mark.smoke
@pytest.mark.needs("rms_norm")
@pytest.mark.skipif(not EMULATED, reason="only a stand-in's torch can be given another code")
def test_an_unexpected_dlpack_code_is_served_if_ours_was_only_inferred(monkeypatch):
    class VendorTensor(torch.Tensor):
        device = SimpleNamespace(type=PLUGINS[EMULATED][1])

    monkeypatch.setattr(torch.utils.dlpack, "to_dlpack", exporter(99))
    x, out = torch.tensor([1.0, 7.0]), torch.zeros(2)
    refusal = pytest.raises(opyard.UnsupportedError, match=r"no platform serves .* type 99")
    with refusal:
        opyard.rms_norm(x, x, 0, out)

    x, vendor_out = x.as_subclass(VendorTensor), out.as_subclass(VendorTensor)
    if EMULATED == "ascend":  # torch_npu's source shows its code
        with refusal:
            opyard.rms_norm(x, x, 0, vendor_out)
    else:
        opyard.rms_norm(x, x, 0, vendor_out)
        assert out.tolist() == pytest.approx([0.2, 9.8])
