"""The family that the manual adds."""

import pytest

from opyard._models import families

from ..pages import BLOCK
from ..targets import ROOT
from . import cases, test_settings
from .comparison import assert_same_logits

FAMILY = "seed_oss"


@pytest.fixture(autouse=True)
def _follow_the_page(tmp_path_factory, monkeypatch):
    page = (ROOT / "docs/adding-a-family.md").read_text()
    (_, source, _), (_, case, _) = BLOCK.findall(page)
    folder = tmp_path_factory.mktemp("families")
    (folder / f"{FAMILY}.py").write_text(source)
    monkeypatch.setattr(families, "__path__", [*families.__path__, str(folder)])
    monkeypatch.setattr(families, "FAMILIES", [*families.FAMILIES, FAMILY])
    monkeypatch.setattr(cases, "CASES", eval(f"{{{case}}}"))


def test_its_logits(tmp_path):
    assert_same_logits(tmp_path, cases.save_case(tmp_path, FAMILY), "cpu", bit=None)


def test_its_defaults():
    test_settings.test_defaults_are_those_of_transformers(FAMILY)
