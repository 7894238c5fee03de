"""What only a stand-in's runtime can be made to do."""

import pytest
import torch

import opyard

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
