"""Reads the user's text from an argument, a file or standard input."""

import codecs
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from .._runtime.errors import ArgumentError
from .output import write

STANDARD_INPUT = "-"
MAX_CHARACTERS = 1 << 22  # about a million tokens


def checked(what: str, text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise ArgumentError(f"{what}: is longer than {MAX_CHARACTERS} characters")
    try:
        text.encode()
    except UnicodeEncodeError as error:  # Python keeps a byte that it cannot decode as a surrogate
        raise ArgumentError(
            f"{what}: character {error.start + 1} is not valid text; convert it to UTF-8"
        ) from None
    return text.removeprefix("\N{BYTE ORDER MARK}")


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise ArgumentError(f"{what}: is not {error.encoding} text; convert it") from None
    except OSError as error:
        raise ArgumentError(f"{what}: {error.strerror or error}") from None


def _standard_input() -> TextIO:
    if sys.stdin is None:
        raise ArgumentError("standard input: is closed")
    return sys.stdin


def read(path: str) -> str:
    """A whole file in UTF-8, or in UTF-16 as Windows writes it."""
    if path == STANDARD_INPUT:
        with _reading("standard input"):
            return checked("standard input", _standard_input().read(MAX_CHARACTERS + 1))
    with _reading(path), open(path, "rb") as file:
        is_utf16 = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = io.TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8")
        return checked(path, text.read(MAX_CHARACTERS + 1))


def is_interactive() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stdout))


def lines() -> Iterator[str]:
    """The lines of standard input. A terminal gets a prompt, and line editing."""
    if is_interactive():
        with suppress(ImportError):
            import readline  # noqa: F401 (importing it is what turns editing on)
    while True:
        with _reading("standard input"):
            if is_interactive():
                try:
                    line = input("> ")
                except EOFError:
                    write("\n")
                    return
            else:
                line = _standard_input().readline(MAX_CHARACTERS + 1)
                if not line:
                    return
        yield checked("standard input", line).rstrip("\r\n")
