"""The guide to adding an operator, followed to the letter."""

from ..pages import write_files
from ..programs import build, copy_sources, in_build
from ..targets import ROOT


def test_the_guide_to_adding_an_operator(tmp_path):
    source = copy_sources(tmp_path / "my source")
    write_files(ROOT / "docs/adding-an-operator.md", source)
    build(tmp_path / "build", source, OPYARD_OPS="scale", WITH_TORCH="ON", CMAKE_BUILD_TYPE="None")
    tests = [
        str(source / "tests" / name) for name in ("ops/test_scale.py", "runtime/test_bad_input.py")
    ]
    done = in_build(tmp_path / "build", f"import pytest; exit(pytest.main(['-v', *{tests}]))")
    assert done.returncode == 0, done.stdout
    assert "test_widths[cpu-0-portable-33] PASSED" in done.stdout
    assert "test_each_tensor[cpu-scale-out] PASSED" in done.stdout
