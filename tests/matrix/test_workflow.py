import json
import sys

import yaml

from ..programs import output
from ..stand_ins.sdk import SDKS
from ..targets import ROOT

ROWS = yaml.safe_load((ROOT / "ci/matrix.yaml").read_bytes())


def test_actionlint_finds_nothing():
    assert output("actionlint", ROOT / ".github/workflows/ci.yml") == ""


def test_the_workflow_is_given_every_row():
    assert json.loads(output(sys.executable, ROOT / "ci/run.py", "--list")) == list(ROWS)


def test_the_rows_name_files_that_exist_and_leave_none_out():
    named = {word for row in ROWS.values() for word in row.get("tests", []) if "/" in word}
    assert not [path for path in named if not (ROOT / path).exists()]
    own = {str(path.relative_to(ROOT)) for path in ROOT.glob("tests/matrix/test_*.py")}
    assert own <= named


def test_every_emulated_vendor_has_a_quick_row():
    quick = {row.get("platform") for row in ROWS.values() if row.get("quick")}
    assert quick >= SDKS.keys()
