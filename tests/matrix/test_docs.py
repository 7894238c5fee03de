"""Runs each page's shell blocks, then its Python blocks as one, in a copy of the sources."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ..pages import code_of, write_files
from ..programs import copy_sources
from ..targets import ROOT

# The shell blocks build and download, for minutes.
CASES = [
    pytest.param(page, id=page.name, marks=() if code_of(page, "sh") else pytest.mark.smoke)
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if (code_of(page, "sh") or code_of(page, "python"))
    and page.name != "operators.md"  # its blocks are signatures
]


@pytest.mark.parametrize("page", CASES)
def test_the_examples_run(page, tmp_path):
    source, site = copy_sources(tmp_path / "a copy"), tmp_path / "site"
    write_files(page, source)

    # What a page installs comes before the package under test, and does not replace it.
    path = os.pathsep.join(
        [str(site / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    environment = {
        "PATH": path,
        "PYTHONPATH": str(site),
        "SKBUILD_BUILD_DIR": str(tmp_path / "pip"),
    }
    environment |= {"PIP_TARGET": str(site), "PIP_UPGRADE": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    shell, program = code_of(page, "sh"), code_of(page, "python")
    for command in ["bash", "-euxc", shell], [sys.executable, "-c", program]:
        assert subprocess.run(command, cwd=source, env=os.environ | environment).returncode == 0
