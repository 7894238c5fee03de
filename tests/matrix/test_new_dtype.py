"""If an op.yaml allows a dtype before its kernels know it, they refuse it and write nothing."""

import sys

import pytest

from ..programs import attempt, build, copy_sources
from ..stand_ins import sdk
from ..targets import PLATFORMS
from .new_dtype_cases import UNKNOWN_DTYPES

STAND_INS = "metax", "cambricon"
ALSO_ALLOWED = {"halves": "int32", "floats": "int32", "indices": "float32"}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("widened")
    source = copy_sources(folder / "source")
    generator = source / "cmake/generate/arguments.py"
    text = generator.read_text()
    for group, dtype in ALSO_ALLOWED.items():
        assert text.count(f'"{group}": [') == 1
        text = text.replace(f'"{group}": [', f'"{group}": ["{dtype}", ')
    generator.write_text(text)

    options = {"WITH_TORCH": "ON", "CMAKE_BUILD_TYPE": "None", "OPYARD_FORMATS": "int4"}
    environment = {}
    for name in STAND_INS:
        sdk.install(name, folder / name)
        environment[PLATFORMS[name].sdk.variable] = str(folder / name)
        options[PLATFORMS[name].option] = "ON"
    operators = ";".join([*UNKNOWN_DTYPES, "pack_weights"])
    build(source / "build", source, environment, OPYARD_OPS=operators, **options)
    return source


@pytest.mark.parametrize("platform", ["cpu", *STAND_INS])
def test_the_kernels_refuse(source, platform):
    environment = {"PYTHONPATH": str(source / "build/generated/python")}
    if platform in STAND_INS:
        environment["STAND_IN_DEVICES"] = platform
    cases = source / "tests/matrix/new_dtype_cases.py"
    options = "-v", "--slot=0", f"--devices={platform}"
    done = attempt(sys.executable, "-m", "pytest", *options, cases, **environment)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "-moe_sum] PASSED" in done.stdout
