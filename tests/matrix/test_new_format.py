"""A weight format is its own files alone: those of new_format/, added to a copy of the sources."""

import shutil
import sys
from pathlib import Path

import pytest

from ..programs import attempt, build, copy_sources
from ..stand_ins import sdk
from ..targets import PLATFORMS

OPERATORS = "pack_weights", "unpack_weights", "quantized_linear", "quantized_experts"
PRUNED = {"OPYARD_OPS": ";".join(OPERATORS), "OPYARD_FORMATS": "affine4;int4", "WITH_PYTHON": "ON"}


@pytest.fixture
def source(tmp_path):
    copy = copy_sources(tmp_path / "source")
    return shutil.copytree(Path(__file__).with_name("new_format"), copy, dirs_exist_ok=True)


def assert_the_cases_pass(source, platform, **environment):
    names = "pack_weights", "formats", "int8_activations"
    files = [source / f"tests/ops/test_{name}.py" for name in names]
    chosen = "-k", "affine4", f"--devices={platform}"
    path = str(source / "build/generated/python")
    done = attempt(
        sys.executable, "-m", "pytest", "-v", *chosen, *files, PYTHONPATH=path, **environment
    )
    assert done.returncode == 0, done.stdout + done.stderr
    passed = [line for line in done.stdout.splitlines() if "PASSED" in line]
    for test in "test_expert_layers", "test_dense_layers", "test_unpacking_undoes_packing":
        assert any(test in line and f"{platform}-0" in line for line in passed), done.stdout


def test_on_the_cpu(source):
    build(source / "build", source, CMAKE_BUILD_TYPE="None", **PRUNED)
    assert_the_cases_pass(source, "cpu")


def test_on_a_stand_in(source, tmp_path):
    sdk.install("metax", tmp_path / "sdk")
    environment = {PLATFORMS["metax"].sdk.variable: str(tmp_path / "sdk")}
    options = {"WITH_CPU": "OFF", "WITH_METAX": "ON", "CMAKE_BUILD_TYPE": "None"}
    build(source / "build", source, environment, **options, **PRUNED)
    assert_the_cases_pass(source, "metax", STAND_IN_DEVICES="metax")


def test_on_nvidia(source):
    build(source / "build", source, WITH_CPU="OFF", WITH_NVIDIA="ON", **PRUNED)
    if not PLATFORMS["nvidia"].has_device():
        pytest.skip("it compiles, but there is no NVIDIA GPU to run it on")
    assert_the_cases_pass(source, "nvidia")
