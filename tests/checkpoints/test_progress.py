import os
import subprocess
import sys

import pytest

# tqdm reads its variables when it is imported.
PROGRAM = """
import sys
from opyard._checkpoints.progress import progress
sys.stderr.isatty = lambda: sys.argv[1] == "terminal"
print(*progress([1, 2], "Loading"))
"""


@pytest.mark.parametrize(
    ("stderr", "variables", "shown"),
    [("terminal", {}, True), ("terminal", {"TQDM_DISABLE": "1"}, False), ("file", {}, False)],
)
def test_a_bar_shows_only_on_a_terminal_and_can_be_turned_off(stderr, variables, shown):
    others = {name: value for name, value in os.environ.items() if name != "TQDM_DISABLE"}
    command = [sys.executable, "-c", PROGRAM, stderr]
    done = subprocess.run(command, env=others | variables, capture_output=True, text=True)
    assert done.stdout == "1 2\n", done.stderr
    assert ("Loading" in done.stderr) == shown
