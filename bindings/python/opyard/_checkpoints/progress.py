"""The progress bar of loading and saving."""

import sys
from collections.abc import Collection, Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(steps: Collection[T], doing: str) -> Iterable[T]:
    """Shows a bar only on a terminal."""
    if not steps or sys.stderr is None or not sys.stderr.isatty():
        return steps
    # Passing `disable`, even as None, would override TQDM_DISABLE.
    return tqdm(steps, doing, unit="layer")
