"""Releases for C and C++ users."""

import shutil

import pytest

from ..programs import attempt, build, build_examples, output, tool
from ..targets import ROOT


def release(folder, operators):
    build(folder / "build", OPYARD_OPS=operators)
    output(tool("cmake"), "--install", folder / "build", "--strip", "--prefix", folder / "prefix")
    shutil.rmtree(folder / "build")
    return folder / "prefix"


def exports(library):
    return set(output(tool("nm"), "--dynamic", "--defined-only", "-j", library).split())


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return release(tmp_path_factory.mktemp("one"), "topk_softmax")


def test_one_operator_is_small_and_exports_its_api_alone(prefix):
    assert sum(path.stat().st_size for path in prefix.glob("lib/*.so")) <= 300_000
    api = {"opyard_topk_softmax", "opyard_topk_softmax_workspace_size", "opyard_last_error"}
    api |= {"opyard_topk_softmax_max_workspace_size", "opyard_version", "opyard_slots"}
    api |= {f"opyard_{kind}_name" for kind in ("platform", "operator", "format")}
    assert exports(prefix / "lib/libopyard.so") == api
    assert exports(prefix / "lib/libopyard_cpu.so") == {"opyard_open_platform"}


@pytest.mark.parametrize(
    ("compiler", "example", "operator"),
    [("cc", "rms_norm.c", "rms_norm"), ("c++", "moe_layer.cpp", "quantized_experts")],
)
def test_the_compiler_says_how_to_get_a_pruned_operator(prefix, compiler, example, operator):
    source = ROOT / "examples" / example
    done = attempt(tool(compiler), "-fsyntax-only", f"-I{prefix / 'include'}", source)
    assert done.returncode != 0
    assert f"is not in this build; add {operator} to OPYARD_OPS" in done.stderr


def test_the_examples_run_from_a_moved_install_without_python(tmp_path):
    prefix = release(tmp_path, "rms_norm;topk_softmax;quantized_experts").rename(tmp_path / "moved")
    programs = build_examples(prefix, tmp_path)
    assert output("env", "-i", programs / "rms_norm").startswith("1 -14\n")
    assert output("env", "-i", programs / "moe_layer") == "65536\n"
    needed = output("ldd", programs / "moe_layer", *prefix.glob("lib/*.so"))
    assert "libopyard.so" in needed
    assert not any(name in needed for name in ("libpython", "libtorch", str(ROOT)))
