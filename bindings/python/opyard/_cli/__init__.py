"""The `opyard` command.

Each module of COMMANDS has `add_to`, which declares its arguments, and `run`. It imports torch only
inside `run`, so `--help` and `info` are quick and work without it.
"""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence

from .._runtime.errors import Error
from .._runtime.version import __version__
from . import bench, chat, eval, generate, info, output, quantize, resolve
from .options import DEFAULT_MODEL as DEFAULT_MODEL

COMMANDS = generate, chat, eval, quantize, bench, info, resolve
MODELS_EXTRA = (
    "torch",
    "transformers",
    "safetensors",
    "tokenizers",
    "jinja2",
    "huggingface_hub",
    "tqdm",
)
# With Python's own threshold, collecting garbage adds half a second to the imports.
OBJECTS_BETWEEN_COLLECTIONS = 100_000


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        output.write(f"opyard {__version__}\n")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("opyard", description="LLM inference operators.")
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="print it and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        command.add_to(commands).set_defaults(run=command.run)
    return parser


def _describe(error: Exception) -> str:
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        package = (error.name or "").partition(".")[0]
        if package in MODELS_EXTRA:
            return f"this command needs {package}; install opyard with its [models] extra"
    # torch raises a plain RuntimeError when the host's memory runs out.
    cause = f"{type(error).__name__}: {error}"
    if "MemoryError" in type(error).__name__ or "allocate memory" in cause:
        return f"there is not enough memory ({cause})"
    return f"{cause} (set OPYARD_DEBUG=1 to see where)"


def main(arguments: Sequence[str] | None = None) -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        with output.flushed(), output.warnings_as_notes():
            options = _parser().parse_args(arguments)
            options.run(options)
    except KeyboardInterrupt:
        sys.exit(output.status_for(signal.SIGINT))
    except Exception as error:
        if os.environ.get("OPYARD_DEBUG") == "1":
            raise
        lines = filter(None, map(str.strip, _describe(error).splitlines()))
        sys.exit(f"opyard: {' '.join(lines)}")
