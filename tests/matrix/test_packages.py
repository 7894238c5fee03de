"""Each way to install, into a fresh environment outside the checkout."""

import sys
import zipfile
from importlib.metadata import version

import pytest

from ..programs import build_examples, output
from ..released.files import RELEASES
from ..released.test_c import assert_runs_as_released, link_as_released
from ..targets import ROOT


@pytest.fixture(scope="module")
def distributions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("distributions")
    output(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    hook = f"import scikit_build_core.build as backend; backend.build_sdist({str(folder)!r})"
    output("env", "-C", ROOT, sys.executable, "-c", hook)
    wheel, sdist = (next(folder.glob(pattern)) for pattern in ("*.whl", "*.tar.gz"))
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{ROOT.as_uri()}"}


def test_the_wheel_holds_the_product_alone(distributions):
    names = zipfile.ZipFile(distributions["wheel"]).namelist()
    assert "opyard/lib/libopyard_cpu.so" in names
    assert not [name for name in names if "tests" in name or "stand_in" in name]


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_it_installs_and_runs(source, distributions, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    output(sys.executable, "-m", "venv", "venv")
    output("venv/bin/pip", "install", distributions[source])
    assert "fused_experts 0 31" in " ".join(output("venv/bin/opyard", "info").split())
    (prefix,) = tmp_path.glob("venv/lib/*/site-packages/opyard")
    assert output(build_examples(prefix, tmp_path) / "moe_layer") == "65536\n"
    for release in RELEASES:
        assert_runs_as_released(release, link_as_released(release, tmp_path), prefix / "lib")

    output("venv/bin/pip", "install", "--no-compile", f"torch=={version('torch').split('+')[0]}")
    assert output("venv/bin/python", ROOT / "examples/moe_layer.py") == "torch.Size([4, 256])\n"

    # All that a vendor needs to check a chip.
    output("venv/bin/pip", "install", "pytest", "pyyaml")
    smoke = "-m", "smoke", "--devices", "cpu"
    assert " passed" in output("venv/bin/pytest", ROOT / "tests", *smoke)
