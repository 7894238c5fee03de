import pytest
import torch

import opyard
from opyard import _native

from ..targets import LEVELS


@pytest.fixture(params=LEVELS["cpu"])
def cpu_level(request):
    """Runs the test, and the programs that it starts, on each level that this CPU has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPYARD_CPU_LEVEL", request.param)
        try:
            _native.open_platform("cpu")
        except opyard.UnsupportedError as error:
            pytest.skip(str(error))
        with torch.no_grad():
            yield
    _native.open_platform("cpu")
