"""The progress bars of downloading, loading and saving."""

import os
import sys
from collections.abc import Collection, Iterable
from typing import Any, TypeVar

from tqdm.auto import tqdm

T = TypeVar("T")


def bars_are_wanted() -> bool:
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    return is_terminal and not os.environ.get("TQDM_DISABLE")


class HiddenBar(tqdm):  # type: ignore[type-arg]
    """For a library that would show its bar wherever stderr goes."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        keywords["disable"] = True
        super().__init__(*arguments, **keywords)


def progress(steps: Collection[T], doing: str, unit: str = "layer") -> Iterable[T]:
    if steps and bars_are_wanted():
        return tqdm(steps, doing, unit=unit)
    return steps
