"""What the generator parses gives a result or an error of ours, however it is damaged."""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
import yaml

from generate import emit_linked
from generate.documents import ConfigureError
from generate.emit import emit
from generate.plan import make_plan, select

from ..damage import files
from ..harness import SPECS
from ..targets import ROOT
from .fork import CONTRACT


def as_yaml(document):
    return yaml.safe_dump(document, sort_keys=False)


@pytest.fixture
def fuzz(for_all):
    return partial(for_all, times=20)


@pytest.fixture
def root(tmp_path, monkeypatch):
    library = Path(torch.__file__).parent / "lib/libtorch.so"
    found = {"torch": library, "library": library, "schema": 0}
    monkeypatch.setattr(emit_linked, "resolve_all", lambda *asked: [found] * len(asked[-1]))
    shutil.copytree(ROOT / "ops/rms_norm", tmp_path / "ops/rms_norm")
    unlinked = shutil.ignore_patterns("linked")
    shutil.copytree(ROOT / "platforms/cpu", tmp_path / "platforms/cpu", ignore=unlinked)
    (tmp_path / "mine").mkdir()
    return tmp_path


def code_of(name, text):
    """What is left of a generated file without its literals and comments."""
    if name.endswith(".py"):
        return " ".join(names_in(compile(text, name, "exec")))
    if name.endswith(".cmake"):
        return re.sub(r"\[(=*)\[.*?\]\1\]", "", text, flags=re.S)
    return re.sub(r'"(\\.|[^"\\\n])*"|//[^\n]*|/\*.*?\*/', "", text, flags=re.S)


def names_in(code):
    yield from code.co_names
    for inner in filter(lambda value: isinstance(value, type(code)), code.co_consts):
        yield from names_in(inner)


def generate_from(path, root):
    def check(content):
        path.write_bytes(content)
        try:
            plan = make_plan(root, "", {"WITH_LINKED": True}, "mine")
            emitted = emit(plan)
        except ConfigureError as error:
            assert path.name in str(error)
            return
        for name, text in emitted.items():
            assert "pwned" not in text or "pwned" not in code_of(name, text), name

    return check


def test_op_yaml(fuzz, root):
    path = root / "ops/rms_norm/op.yaml"
    fuzz(files(yaml.safe_load(path.read_bytes()), as_yaml), generate_from(path, root))


def test_a_contract(fuzz, root):
    fuzz(files(CONTRACT, as_yaml), generate_from(root / "mine/norm.yaml", root))


def test_a_file_of_operators(fuzz, tmp_path):
    def check(content):
        (tmp_path / "ops.json").write_bytes(content)
        try:
            chosen = select("ops.json", SPECS, tmp_path)
        except ConfigureError:
            return
        assert all(chosen[name] >= set(slots) for name, slots in json.loads(content).items())

    fuzz(files({"rms_norm": [0, 31], "fused_experts": [0], "moe_sum": [16]}, json.dumps), check)
