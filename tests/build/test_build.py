"""Build options that CMake must refuse. The tests that go on to compile are in tests/matrix."""

import pytest

from ..programs import (
    configure,
)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"OPYARD_OPS": "rms_norm;rmsnorm"}, "OPYARD_OPS: 'rmsnorm' is not one of the operators"),
        ({"OPYARD_OPS": "absent.json"}, "absent.json: [Errno 2] No such file"),
        ({"WITH_CPU": "OFF"}, "no platform is on"),
        ({"WITH_NVIDIA": "ON"}, "WITH_NVIDIA is on, but bin/nvcc is not in"),
    ],
)
def test_configuring_stops_with_the_cause(options, message, tmp_path):
    done = configure(tmp_path, environment={"CUDA_HOME": str(tmp_path)}, **options)
    assert done.returncode != 0
    assert message in done.stderr
