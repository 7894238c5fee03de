"""A made-up operator that uses each feature of op.yaml, built and called from Python and C."""

import shutil
from pathlib import Path

import pytest

from ..programs import build, compile_against, copy_sources, in_build, output, tool

FILES = Path(__file__).with_name("growth")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("growth")
    source = shutil.copytree(FILES, copy_sources(folder / "source"), dirs_exist_ok=True)
    options = {"OPYARD_OPS": "blend,pack_weights", "OPYARD_FORMATS": "int8", "WITH_TORCH": "ON"}
    build(folder / "build", source, CMAKE_BUILD_TYPE="Debug", **options)
    return folder


def test_from_python(built):
    arguments = ["-q", "--noconftest", str(built / "source/cases.py")]
    done = in_build(built / "build", f"import pytest; exit(pytest.main({arguments}))")
    assert done.returncode == 0, done.stdout


def test_each_revision_keeps_its_c_symbol(built):
    output(tool("cmake"), "--install", built / "build", "--prefix", built / "prefix")
    program = compile_against(built / "prefix", FILES / "caller.c", "cc", built)
    assert output(program).splitlines() == [
        f"0 -3 {2**40}",
        "0 20",
        "2 20 blend: extra: this kernel serves only its default "
        "(slot 0 cannot serve this call; slot 31 can)",
        "1 blend: action: is required",
    ]
