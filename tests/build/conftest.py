import copy
from functools import cache

import pytest
import yaml

_parsed = cache(yaml.load)


@pytest.fixture(autouse=True)
def _parse_each_file_once(monkeypatch):
    """Every plan reads all the project's YAML, which would be most of these tests' time."""
    monkeypatch.setattr(yaml, "load", lambda text, loader: copy.deepcopy(_parsed(text, loader)))
