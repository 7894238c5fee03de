"""The oldest torch and transformers that each feature works with.

pyproject.toml states none of these, since pip would then replace a vendor's build with PyPI's.
"""

import re
from types import ModuleType

from .errors import UnsupportedError


def require_version(package: ModuleType, oldest: tuple[int, int], features: str) -> None:
    found = tuple(map(int, re.findall(r"\d+", package.__version__)[:2]))
    if found < oldest:
        raise UnsupportedError(
            f"{features} need {package.__name__} {oldest[0]}.{oldest[1]} or newer, "
            f"but {package.__version__} is installed"
        )
