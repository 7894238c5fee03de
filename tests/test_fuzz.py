"""Whatever we parse ourselves gives a result or an error of ours, however it is damaged."""

import copy
import json
import re
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
import yaml
from hypothesis import strategies as st

import opyard
from generate import emit_c, emit_cmake, emit_core, emit_linked, emit_python
from generate.documents import ConfigureError
from generate.plan import make_plan, select
from opyard._checkpoints.files import reading
from opyard._checkpoints.formats import format_for

from .harness import SPECS
from .targets import ROOT
from .test_linked import CONTRACT

# Each would run `pwned` if it reached C++, Python, CMake or a shell as code.
ATTACKS = ['");pwned("', "*/pwned();/*", "\npwned()\n", '"""\npwned()\n"""', "${pwned}", "$(pwned)"]
WORDS = "", "input", "out", "H", "eps", "floats", "...", "*H", "M, H", "H = 1", "1 // 0", "-1", "\0"
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.sampled_from([-1, 0, 4, 16, 2**70, 0.5, 1e999, *WORDS, *ATTACKS])
    | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=3,
)
CT_WEIGHTS = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32}
QUANTISATIONS = [
    {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "gemm"},
    {"bits": 8, "group_size": -1, "sym": True, "dynamic": {"+:.*up": {"bits": 4}}},
    {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "config_groups": {"0": {"targets": ["re:.*up", "Linear"], "weights": CT_WEIGHTS}},
    },
]


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@st.composite
def damaged(draw, document):
    """With one value replaced, added to or dropped, or one key renamed."""
    root = [copy.deepcopy(document)]
    node, key = draw(st.sampled_from(list(places(root))))
    how = draw(st.sampled_from(["replace", "extend", "drop", "rename"]))
    if how == "extend" and isinstance(node[key], str):
        node[key] += draw(st.sampled_from([*WORDS, *ATTACKS]))
    elif how == "rename" and isinstance(node, dict):
        node[draw(st.sampled_from([1, None, *WORDS, *ATTACKS]))] = node.pop(key)
    elif how == "drop" and node is not root:
        del node[key]
    else:
        node[key] = draw(VALUES)
    return root[0]


@st.composite
def files(draw, document, dump):
    """Damage to the document, or to its bytes."""
    if draw(st.integers(0, 3)):
        return dump(draw(damaged(document))).encode()
    text = dump(document).encode()
    at = draw(st.integers(0, len(text)))
    return text[:at] + draw(st.binary(max_size=2)) + text[at + draw(st.integers(0, 9)) :]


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
            emitted = [
                e.emit(plan) for e in (emit_core, emit_linked, emit_cmake, emit_c, emit_python)
            ]
        except ConfigureError as error:
            assert path.name in str(error)
            return
        for name, text in (pair for made in emitted for pair in made.items()):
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


@pytest.mark.parametrize("sound", QUANTISATIONS, ids=["awq", "gptq", "compressed-tensors"])
def test_quantisation_settings(sound, fuzz):
    def check(document):
        try:
            with reading("config.json"):  # as the loader has it; choosing a scheme comes later
                chosen = format_for(document)
            bit, group_size, *_ = chosen.scheme("mlp.up")
        except opyard.Error:
            return
        assert type(bit) is type(group_size) is int and bit in (4, 8)
        assert group_size == -1 or (group_size > 0 and group_size % 32 == 0)

    assert format_for(sound).scheme("mlp.up").bit == 4
    fuzz(damaged(sound), check)
