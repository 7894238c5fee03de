"""The build options, through CMake itself."""

import json

import pytest

from ..pages import write_files
from ..programs import (
    build,
    configure,
    copy_sources,
    in_build,
    python,
    tool,
)
from ..targets import ROOT

pytestmark = pytest.mark.build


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


@pytest.mark.needs("rms_norm", "moe_sum")
def test_a_debug_build_pruned_to_a_trace(tmp_path):
    workload = """
import opyard, torch
x, out = torch.ones(1, 2, 3), torch.zeros(1, 3)
opyard.rms_norm(out, x[0, 0], 1, out)
opyard.moe_sum(x, None, None, out, slot=31)
"""
    folder, selection = tmp_path / "a folder", tmp_path / "my ops.JSON"
    python(workload, OPYARD_TRACE=str(selection))
    assert json.loads(selection.read_text()) == {"rms_norm": [0], "moe_sum": [31]}
    table = build(folder, OPYARD_OPS=selection, WITH_TORCH="ON", CMAKE_BUILD_TYPE="Debug")
    assert "operator cpu moe_sum 31 rms_norm 0 --" in " ".join(table.split())
    assert b"topk_softmax" not in b"".join(path.read_bytes() for path in folder.glob("lib/*.so"))

    code = """
print(opyard.operators(), out.tolist())
for call in (
    lambda: opyard.moe_sum(x, None, None, out, slot=0),
    lambda: opyard.rms_norm(out, x[0, 0], -1, out),
    lambda: opyard.topk_softmax(),
    lambda: opyard.Experts.quantize(torch.ones(1, 64, 32), torch.ones(1, 32, 32), 4, 32),
):
    try:
        call()
    except opyard.Error as error:
        print(error)
"""
    assert in_build(folder, workload + code).stdout.splitlines() == [
        "['moe_sum', 'rms_norm'] [[2.0, 2.0, 2.0]]",
        "moe_sum: slot: 0 is not active on cpu, which has 31; OPYARD_OPS must select it",
        "rms_norm: eps: needs 0 <= eps <= 1e38, got eps = -1",
        "topk_softmax: is not in this build; add it to OPYARD_OPS",
        "pack_experts: is not in this build; add it to OPYARD_OPS",
    ]


def test_nvidia_compiles_and_leaves_awq_to_its_provider(tmp_path):
    nvcc = tool("nvcc")
    build(tmp_path, WITH_CPU="OFF", WITH_NVIDIA="ON", CMAKE_CUDA_ARCHITECTURES="80-virtual",
          CMAKE_CUDA_COMPILER=nvcc, CMAKE_CUDA_FLAGS="--no-compress")  # fmt: skip
    library = (tmp_path / "lib/libopyard_nvidia.so").read_bytes()
    assert b"mma.sync" in library
    assert b"marlin" not in library.lower()
    assert b"WITH_LINKED=ON and install vLLM" in (tmp_path / "lib/libopyard.so").read_bytes()


def test_the_guide_to_adding_an_operator(tmp_path):
    source = copy_sources(tmp_path / "my source")
    write_files(ROOT / "docs/adding-an-operator.md", source)
    build(tmp_path / "build", source, OPYARD_OPS="scale", WITH_TORCH="ON")
    tests = [
        str(source / "tests" / name) for name in ("ops/test_scale.py", "runtime/test_bad_input.py")
    ]
    done = in_build(tmp_path / "build", f"import pytest; exit(pytest.main(['-v', *{tests}]))")
    assert done.returncode == 0, done.stdout
    assert "test_widths[cpu-0-portable-33] PASSED" in done.stdout
    assert "test_each_tensor[cpu-scale-out] PASSED" in done.stdout
