import sys

import pytest

from opyard._checkpoints.progress import progress


@pytest.mark.parametrize(
    ("is_terminal", "disable", "shown"), [(True, "", True), (True, "1", False), (False, "", False)]
)
def test_a_bar_shows_only_on_a_terminal(is_terminal, disable, shown, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setenv("TQDM_DISABLE", disable)
    assert list(progress([1, 2], "Loading")) == [1, 2]
    assert ("Loading" in capsys.readouterr().err) == shown
