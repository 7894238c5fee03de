"""pip keeps a vendor's torch and transformers, and a feature that needs newer ones says so."""

import importlib
import re
import sys
from types import SimpleNamespace

import pytest
import torch

import opyard
from opyard._runtime import resolver

from ..targets import ROOT


def test_the_models_extra_takes_any_torch_and_transformers():
    extra = re.search(r"^models = \[(.*?)\]", (ROOT / "pyproject.toml").read_text(), re.M | re.S)
    assert re.findall(r'"((?:torch|transformers)\b.*?)"', extra[1]) == ["torch", "transformers"]


@pytest.mark.parametrize(
    ("module", "package", "too_old", "new_enough"),
    [
        ("opyard._nn", "torch", "2.6.0+metax3.2", "2.10.0a0+corex.4.5"),
        ("opyard._integrations.transformers", "transformers", "5.9.1", "5.17.0.dev0"),
    ],
)
def test_a_feature_names_what_it_needs(monkeypatch, module, package, too_old, new_enough):
    source = importlib.util.find_spec(module).loader.get_code(module)

    def import_beside(version):
        fake = SimpleNamespace(__name__=package, __version__=version)
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, package, fake)
            exec(source, {"__package__": module})

    import_beside(new_enough)
    message = rf"need {package} [\d.]+ or newer, but {re.escape(too_old)} is installed"
    with pytest.raises(opyard.UnsupportedError, match=message):
        import_beside(too_old)


def test_a_linked_provider_needs_the_stable_dispatcher(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.9.1+musa")
    wanted = {"distribution": "torch", "patterns": ["torch/lib/libtorch_cpu.so"], "operator": ""}
    assert "need torch 2.10 or newer, but 2.9.1+musa is installed" in resolver.attempt(wanted)
