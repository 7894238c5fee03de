"""The plug-in's imports and methods, against the source in the wheels of the versions we read."""

import ast
import sys
import zipfile

import pytest

from opyard._integrations.vllm.versions import KNOWN_PARAMETERS, VERSIONS_READ

from ..programs import output
from ..targets import ROOT

PLUG_IN = ROOT / "bindings/python/opyard/_integrations/vllm"
LAYERS = "vllm.model_executor.layers"
ANY_METHOD = "quantization.base_config", "QuantizeMethodBase"
# Each of our classes, and vLLM's that it derives from, the nearest last.
BASES = {
    ("config.py", "OpyardConfig"): [("quantization.base_config", "QuantizationConfig")],
    ("linear.py", "OpyardLinearMethod"): [ANY_METHOD, ("linear", "LinearMethodBase")],
    ("experts.py", "OpyardExpertsMethod"): [
        ANY_METHOD,
        ("fused_moe.fused_moe_method_base", "FusedMoEMethodBase"),
    ],
}


@pytest.fixture(scope="module", params=VERSIONS_READ)
def wheel(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    download = sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"
    output(*download, "-d", folder, f"vllm=={request.param}")
    (path,) = folder.iterdir()
    with zipfile.ZipFile(path) as archive:
        yield zipfile.Path(archive)
    path.unlink()


def parse(wheel, module):
    """None if there is no such module."""
    path = module.replace(".", "/")
    files = [file for file in (wheel / f"{path}.py", wheel / path / "__init__.py") if file.exists()]
    return ast.parse(files[0].read_bytes()) if files else None


def methods(tree, name):
    (found,) = (node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == name)
    return {node.name: node for node in found.body if isinstance(node, ast.FunctionDef)}


def parameters(method):
    names = [argument.arg for argument in ast.walk(method.args) if isinstance(argument, ast.arg)]
    return [name for name in names if name not in ("self", "cls")]


def names_in(tree):
    for node in tree.body:
        if isinstance(node, ast.ImportFrom):
            yield from (alias.asname or alias.name for alias in node.names)
        elif isinstance(node, ast.ClassDef | ast.FunctionDef):
            yield node.name


def test_all_that_we_import_is_there(wheel):
    imports = [
        (node.module, alias.name)
        for file in PLUG_IN.glob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and not node.level and node.module.startswith("vllm")
        for alias in node.names
    ]
    assert imports
    for module, name in imports:
        assert parse(wheel, f"{module}.{name}") or name in names_in(parse(wheel, module))


def test_the_check_at_start_up_passes(wheel):
    for (module, owner, method), known in KNOWN_PARAMETERS.items():
        found = methods(parse(wheel, f"{LAYERS}.{module}"), owner)[method]
        assert set(parameters(found)) <= set(known)


@pytest.mark.parametrize(("file", "name"), BASES)
def test_our_methods_take_what_vllm_passes(file, name, wheel):
    ours, theirs = methods(ast.parse((PLUG_IN / file).read_text()), name), {}
    for module, base in BASES[file, name]:
        theirs |= methods(parse(wheel, f"{LAYERS}.{module}"), base)
    for method, node in theirs.items():
        if "abstractmethod" in map(ast.unparse, node.decorator_list):
            assert method in ours
        if method in ours and method != "__init__":
            passed = parameters(node)
            assert [each for each in parameters(ours[method]) if each in passed] == passed
    own = {method for method in ours if method not in theirs and not method.startswith("_")}
    assert own <= {"open_checkpoint"}, "vLLM would never call these"
