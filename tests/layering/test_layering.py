"""Every import and #include follows the tables of rules.py."""

from pathlib import Path

import pytest

import opyard

from .rules import NATIVE, PACKAGE, faults

ROOT = Path(__file__).parents[2]
GENERATED = "_operators.py", "functional.py", "_runtime/build.py", "_runtime/version.py"


@pytest.fixture(scope="module")
def tree():
    files = {}
    for folder in "bindings", "cmake", "core", "examples", "ops", "platforms":
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".py", ".yaml", *NATIVE):
                files[path.relative_to(ROOT).as_posix()] = path.read_text()
    for name in GENERATED:
        files[PACKAGE + name] = (Path(opyard.__file__).parent / name).read_text()
    return files


def test_the_sources_follow_the_tables(tree):
    assert not faults(tree), "\n".join(faults(tree))


LAZILY = "def later():\n    "
PLANTED = [
    ("_runtime/x.py", "from .._nn.experts import Experts", "runtime may not import nn"),
    ("_runtime/x.py", LAZILY + "from .. import functional", "runtime may not import operators"),
    ("_runtime/x.py", "try:\n    import torch.nn\nexcept ImportError:\n    pass", "loads torch"),
    ("_runtime/x.py", "from .._references.common import maths", "common.maths -> torch"),
    ("__init__.py", "from ._references.common.maths import *", "loads torch at import"),
    ("_nn/x.py", LAZILY + "import transformers", "nn may not use it"),
    ("_nn/x.py", "import opyard", "nn may not import public"),
    ("_nn/x.py", "from .. import load_model", "nn may not import public"),
    ("_nn/x.py", "import_module('.._engine.llm', __package__)", "nn may not import engine"),
    ("_nn/x.py", "import_module(f'opyard._bench.{name}')", "nn may not import bench"),
    ("_nn/x.py", "NAMES = ['opyard._cli']", "nn may not import cli"),
    ("_nn/x.py", "importlib.import_module(name)", "cannot be checked"),
    ("_checkpoints/x.py", "__import__('transformers.utils')", "checkpoints may not use it"),
    ("_checkpoints/x.py", "from .._nn.linear import Linear", "checkpoints may not import nn"),
    ("_models/x.py", "if TYPE_CHECKING:\n    import transformers", "models may not use it"),
    ("_integrations/vllm/x.py", "from ... import _engine", "vllm may not import engine"),
    ("_integrations/transformers/x.py", "from ..._engine import llm", "may not import engine"),
    ("_bench/x.py", "from .._cli import main", "bench may not import cli"),
    ("_engine/x.py", "from .._linear import Linear", "engine may not import old pickles"),
    ("_helpers.py", "", "is in no row"),
    ("ops/rms_norm/x.py", "from opyard._references.common import maths", "never imports `opyard`"),
    ("ops/rms_norm/x.py", "from ..._runtime import errors", "references may not import runtime"),
    ("ops/rms_norm/x.py", "from ..moe_sum import reference", "does not need moe_sum"),
    ("ops/common/x.py", "from ..formats.int4 import reference", "common code is first"),
    ("ops/formats/int4/x.py", "from ...rms_norm import reference", "only common code"),
    ("cmake/generate/x.py", "import torch", "generator may not use it"),
    ("core/x.h", '#include "generated/ops/rms_norm.h"', "core may not"),
    ("core/x.h", '#  include "core/../platforms/cpu/simd.h"', "core may not"),
    ("core/x.h", "#include <pybind11/pybind11.h>", "only its own binding knows Python"),
    ("core/x.h", "#include HEADER", "cannot be checked"),
    ("core/opyard/x.h", '#include "core/tensor.h"', "core/opyard may not"),
    ("ops/common/x.h", '#include "ops/moe_sum/counts.h"', "ops/common may not"),
    ("platforms/simt/x.h", "#include <platforms/nvidia/ptx.h>", "platforms/simt may not"),
    ("platforms/moore/x.h", '#include "generated/decoders/nvidia.h"', "platforms/moore may not"),
    ("platforms/cpu/gemm/x.h", '#include "platforms/cpu/kernels/moe_sum.cpp"', "never included"),
    ("bindings/torch/x.cpp", "#include <ATen/ATen.h>", "no binary links to libtorch"),
    ("bindings/c/x.cpp", '#include "platforms/cpu/simd.h"', "bindings/c may not"),
    ("bindings/pybind/x.cpp", 'py::module_::import("opyard._nn.linear");', "no module of the"),
    ("bindings/pybind/x.cpp", 'py::module_::import("torch");', "no module of the"),
    ("bindings/pybind/x.cpp", 'const char* name = "opyard._runtime.gone";', "no module of the"),
    ("examples/x.c", '#include "core/call.h"', "examples may not"),
]


@pytest.mark.parametrize(("path", "text", "fault"), PLANTED)
def test_a_planted_violation_is_found(path, text, fault, tree):
    if path.startswith("_"):
        path = PACKAGE + path
    context = {name: tree[name] for name in ("ops/common/maths.py", "ops/rms_norm/op.yaml")}
    found = faults(context | {path: text})
    assert any(line.startswith(path) and fault in line for line in found), found
