"""Contracts as text: what the generator makes of them before any provider is loaded."""

import re
import shutil
from pathlib import Path

import pytest
import torch
import yaml

from generate import emit_formats, emit_linked, emit_operators
from generate.documents import ConfigureError
from generate.mapping import Mapping
from generate.plan import make_plan

from ..programs import attempt, tool
from ..targets import PLATFORMS, ROOT
from .fork import CONTRACT, SCHEMA

SWITCHES = {"WITH_LINKED": True, "WITH_NVIDIA": True}
EVERYTHING = SWITCHES | {platform.option: True for platform in PLATFORMS.values()}


def test_every_built_in_schema_maps_all_its_arguments():
    plan = make_plan(ROOT, "", EVERYTHING)
    files = ROOT.glob("platforms/*/linked/*.yaml")
    assert {c.path for c in plan.contracts} == {f for f in files if f.stem != "libraries"}
    for contract in plan.contracts:
        for schema in contract.schemas:
            operator = plan.known_operators[contract.implements]
            calls = Mapping(operator, schema, contract.revision).call
            assert sum(".push" in call for call in calls) == len(schema.parameters)
            declared = re.sub(r"\(\$\d+! -> \)", "!", schema.text)
            assert str(torch._C.parse_schema(declared)) == schema.text, "as torch prints it"


def test_every_built_in_contract_compiles(tmp_path, monkeypatch):
    """The vendors' providers cannot be installed without their devices."""
    torch_library = Path(torch.__file__).parent / "lib/libtorch.so"
    found = {"torch": torch_library, "library": torch_library, "schema": 0}
    monkeypatch.setattr(emit_linked, "resolve_all", lambda *asked: [found] * len(asked[-1]))
    plan = make_plan(ROOT, "", EVERYTHING)
    (tmp_path / "opyard").mkdir()
    shutil.copy(torch_library.parents[1] / "include/ATen/dlpack.h", tmp_path / "opyard")
    generated = tmp_path / "generated"
    files = emit_formats.emit(plan) | emit_operators.emit(plan) | emit_linked.emit(plan)
    for name, text in files.items():
        (generated / name).parent.mkdir(parents=True, exist_ok=True)
        (generated / name).write_text(text)
    flags = "-std=c++17", "-fsyntax-only", "-Wall", "-Wextra"
    folders = (f"-I{folder}" for folder in (tmp_path, ROOT, ROOT / "core"))
    done = attempt(tool("g++"), *flags, *folders, generated / "linked.cpp")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_fork_can_redirect_the_built_in_contracts(tmp_path):
    (tmp_path / "libraries.yaml").write_text("vllm_moe_C: {distribution: fork, patterns: [a.so]}")
    contracts = make_plan(ROOT, "topk_softmax", SWITCHES, str(tmp_path)).contracts
    assert [(c.distribution, c.patterns) for c in contracts] == [("fork", ["a.so"])]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"slot": 3}, "slot: must be 16 to 30"),
        ({"platform": "tpu"}, "platform: 'tpu' is not a platform"),
        ({"implements": "norm"}, "implements: 'norm' is not an operator"),
        ({"library": "absent"}, "library: no libraries.yaml defines 'absent'"),
        ({"operator": 'x"); abort("'}, "operator: expected namespace::name"),
        ({"operator": "fork::other"}, ".* is not a schema of fork::other"),
        ({"returns": []}, "returns: needs one entry for each result"),
        ({"returns": [{"copy_to": "input"}]}, "returns: 'input' is not an output"),
        (
            {"arguments": {"result": "out"}},
            "arguments: epsilon: 'epsilon' is not a size or an attr",
        ),
        ({"arguments": {"result": "out", "epsilon": 0.1}}, "nothing passes eps on"),
        ({"arguments": CONTRACT["arguments"] | {"typo": 1}}, "arguments: no schema has 'typo'"),
        (
            {"arguments": CONTRACT["arguments"] | {"input": "input[:, ::2]"}},
            "arguments: input: an index is :, a:b or None, got '::2'",
        ),
        ({"requires": {"input": ["exit(1)"]}}, "requires: input: .* not part of the rule language"),
        (
            {"schemas": [{"schema": SCHEMA.replace("float", "Scalar")}]},
            ".*cannot pass 'eps' as Scalar",
        ),
    ],
)
def test_a_faulty_contract_is_named(changes, message, tmp_path):
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(CONTRACT | changes))
    with pytest.raises(ConfigureError, match=rf"mine\.yaml: {message}"):
        emit_linked.emit(make_plan(ROOT, "rms_norm", {"WITH_LINKED": True}, str(tmp_path)))
