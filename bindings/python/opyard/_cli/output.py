"""Results go to standard output, and everything else to standard error."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .._runtime.errors import Error


def status_for(signal_number: int) -> int:
    """The exit status that a shell reports for a program that this signal ended."""
    return 128 + signal_number


def write(text: str) -> None:
    """Shows the text at once. If the reader has gone, as `head` does, the command ends quietly."""
    try:
        print(text, end="", flush=True)
    except OSError as error:
        # Python flushes once more as it exits, and would report the same failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(status_for(signal.SIGPIPE))
        raise Error(f"cannot write to standard output: {error.strerror}") from None


def tell(text: str, end: str = "\n") -> None:
    if sys.stderr is not None:  # it is None if it was closed
        with suppress(OSError):
            print(text, end=end, file=sys.stderr, flush=True)


def note(text: str) -> None:
    tell(f"Note: {text}")


@contextmanager
def flushed() -> Iterator[None]:
    """Standard output escapes the characters that its encoding lacks, and is flushed at the end."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    finally:
        write("")


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Python would add a file name and a line of source to each."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(str(message))
        yield
