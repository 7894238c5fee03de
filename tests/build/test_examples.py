"""The examples, and the C and C++ API, against the installed package.

several_devices.py runs in tests/integrations/ranks.py.
"""

import platform
import re
import runpy
import sys
from pathlib import Path

import pytest
import torch

import opyard
from opyard._cli import main
from opyard._references.common.wna16 import Weights

from .. import tiny_models
from ..harness import assert_error_within
from ..integrations.test_models import NEEDS
from ..programs import attempt, compile_against, output, tool
from ..targets import OLD_DRIVER, ROOT, platform_of

PREFIX = Path(opyard.__file__).parent
needs_the_layer = pytest.mark.needs("quantized_experts", "topk_softmax")


def skip_if_the_driver_is_old(message):
    if OLD_DRIVER in message:
        pytest.skip("the driver is too old for this provider's PTX")


@needs_the_layer
def test_python():
    example = runpy.run_path(ROOT / "examples/moe_layer.py")
    best_logits, ids = example["logits"].topk(2)
    state = example["experts"].state_dict()
    gate_up, down = (
        Weights(*(state[f"{name}.{key}"] for key in ("qweight", "scales", "qzeros")))
        for name in ("gate_up", "down")
    )
    exact = torch.zeros(example["x"].shape, dtype=torch.float64)
    for token, x in enumerate(example["x"].double()):
        for expert, routing_weight in zip(ids[token], best_logits[token].softmax(0), strict=True):
            gate, up = (gate_up.dequantize(expert, 4, torch.float64) @ x).chunk(2)
            activation = torch.nn.functional.silu(gate) * up
            exact[token] += routing_weight * down.dequantize(expert, 4, torch.float64) @ activation
    assert_error_within(2, example["y"], exact)


@pytest.fixture
def run_script(monkeypatch, capsys):
    """Gives what an example prints. It runs in this process, which has done the slow imports."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        capsys.readouterr()
        runpy.run_path(ROOT / "examples" / name, run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def model(tmp_path):
    tiny_models.save(tmp_path / "source", "mixtral")
    main(["quantize", str(tmp_path / "source"), str(tmp_path / "saved"), "--group-size", "32"])
    return tmp_path / "saved"


@pytest.mark.needs(*NEEDS)
def test_quantised_model(model, run_script):
    printed = run_script("quantised_model.py", model)
    assert re.fullmatch(r"('w\d+( w\d+)+'\n){2}", printed)


@pytest.mark.needs("awq_marlin_repack", "moe_wna16_marlin_gemm")
def test_awq_to_marlin(device, run_script):
    if not opyard.slots("moe_wna16_marlin_gemm", platform_of(device)):
        pytest.skip("it needs WITH_LINKED=ON on this platform")
    try:
        printed = run_script("awq_to_marlin.py", device)
    except opyard.DeviceError as error:
        skip_if_the_driver_is_old(str(error))
        raise
    assert printed.startswith("relative error ")


@pytest.mark.needs("awq_marlin_repack")
def test_cpp_gets_awq_from_the_provider(device, tmp_path):
    if opyard.slots("awq_marlin_repack", platform_of(device)) != [16]:
        pytest.skip("no provider serves it here")
    program = compile_against(PREFIX, "examples/awq_repack.cu", "nvcc", tmp_path)
    assert "python" not in output("ldd", program).replace(str(PREFIX), "")
    done = attempt(program)
    skip_if_the_driver_is_old(done.stderr)
    assert done.returncode == 0, done.stderr
    assert done.stdout == "the provider agrees with the CPU kernel\n"


@pytest.mark.needs("rms_norm")
def test_c(tmp_path):
    printed = output(compile_against(PREFIX, "examples/rms_norm.c", "cc", tmp_path))
    assert printed == "1 -14\nrms_norm: eps: needs 0 <= eps <= 1e38, got eps = -1\n"


@needs_the_layer
def test_cpp(tmp_path):
    assert output(compile_against(PREFIX, "examples/moe_layer.cpp", "c++", tmp_path)) == "65536\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the library is not built for x86-64")
@pytest.mark.parametrize("cpu", ["Nehalem", "Haswell"])
@needs_the_layer
def test_older_cpus_meet_no_newer_instruction(cpu, tmp_path):
    program = compile_against(PREFIX, "examples/moe_layer.cpp", "c++", tmp_path)
    assert output(tool("qemu-x86_64"), "-cpu", cpu, program, OPYARD_CPU_LEVEL="") == "65536\n"


@pytest.mark.needs("moe_align_block_size")
def test_errors_in_cpp(tmp_path):
    assert output(
        compile_against(PREFIX, "tests/build/c_errors.cpp", "c++", tmp_path)
    ).splitlines() == [
        "argument: moe_align_block_size: workspace: needs 768 bytes, got 0",
        "unsupported: moe_align_block_size: slot: 31 runs in PyTorch, for Python callers only",
        "moe_align_block_size: topk_ids: is required",
        "7 7 7",
    ]
