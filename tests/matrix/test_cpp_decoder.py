"""examples/moe_decoder.cpp, on a build of only what it was seen to call."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch

import opyard
from opyard._cli import main

from .. import tiny_models
from ..programs import attempt, build, compile_against, output, tool
from ..targets import ROOT

SOURCE = "examples/moe_decoder.cpp"
PROMPTS = [[5], [7, 3, 90, 41], list(range(20, 55))]
NEW_TOKENS = 24  # which take each prompt into another page


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("decoder")


@pytest.fixture(scope="module")
def model(folder):
    torch.manual_seed(0)
    tiny_models.save(folder / "source", "mixtral")
    main(["quantize", str(folder / "source"), str(folder / "model"), "--group-size", "32"])
    return folder / "model"


@pytest.fixture(scope="module")
def weights(folder, model):
    output(sys.executable, ROOT / "examples/export_mixtral.py", model, folder / "weights")
    return folder / "weights"


@pytest.fixture(scope="module")
def prefix(folder, weights):
    """The example is traced on the installed package, which has every operator."""
    trace = folder / "ops.json"
    program = compile_against(Path(opyard.__file__).parent, SOURCE, "c++", folder)
    output(program, weights, 1, 0, OPYARD_TRACE=str(trace))
    assert {"add", "copy", "fill", "quantized_experts"} <= json.loads(trace.read_text()).keys()
    # Without optimisation, it compiles several times as fast.
    build(folder / "build", OPYARD_OPS=trace, OPYARD_FORMATS="int4", CMAKE_BUILD_TYPE="None")
    output(tool("cmake"), "--install", folder / "build", "--prefix", folder / "prefix")
    shutil.rmtree(folder / "build")
    return folder / "prefix"


@pytest.fixture(scope="module")
def program(prefix):
    return compile_against(prefix, SOURCE, "c++", prefix)


def test_it_gives_the_runners_tokens(program, model, weights):
    results = opyard.LLM(model, activations=None).generate(PROMPTS, NEW_TOKENS, ignore_eos=True)
    for prompt, result in zip(PROMPTS, results, strict=True):
        assert len(set(result.token_ids)) > 5, "a model that repeats itself would show little"
        printed = output("env", "-i", program, weights, NEW_TOKENS, *prompt)
        assert list(map(int, printed.split())) == result.token_ids


def test_it_runs_on_the_pruned_libraries_alone(program, prefix):
    needed = output("ldd", program, *prefix.glob("lib/*.so"))
    assert str(prefix / "lib/libopyard.so") in needed
    assert "libpython" not in needed and "libtorch" not in needed
    assert b"opyard_mla_decode" not in (prefix / "lib/libopyard.so").read_bytes()


def test_it_says_what_is_wrong(program, weights, tmp_path):
    (tmp_path / "cut").write_bytes(weights.read_bytes()[:-1])
    for arguments, message in [
        ([weights, 1], "usage: "),
        ([weights, "many", 0], "'many' is not a whole number"),
        ([weights, 1, -1], "'-1' is not a whole number"),
        ([weights, 1, tiny_models.VOCABULARY], "there is no token 96"),
        ([tmp_path / "absent", 1, 0], "the file is missing"),
        ([tmp_path / "cut", 1, 0], "has no 1.down."),
    ]:
        done = attempt(program, *arguments)
        assert (done.returncode, done.stdout) == (1, "") and message in done.stderr
