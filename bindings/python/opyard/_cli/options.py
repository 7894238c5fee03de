"""The options that several commands share."""

import argparse
from collections.abc import Callable
from typing import TypeAlias

from .._runtime.defaults import DEFAULT_BIT

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

DEFAULT_MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"
WITH_DEFAULT = " (default: %(default)s)"
RUNNER_ROUNDING = (
    "For the experts, or a dense model's MLP, of an unquantised checkpoint. Attention and the head "
    "get 8 bits. A quantised checkpoint or a GGUF file is run as it is."
)
MAX_THREADS = 1024


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isascii() and text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(
                f"expected a whole number from {least} to {most}, got {text!r}"
            )
        return int(text)

    return parse


def _group_size(text: str) -> int:
    if text != "-1" and not (text.isdecimal() and int(text) > 0 and int(text) % 32 == 0):
        raise argparse.ArgumentTypeError(f"expected a multiple of 32, or -1, got {text!r}")
    return int(text)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default=DEFAULT_MODEL,
        help="hub name, folder, GGUF file, or REPO:Q4_K_M for one on the hub" + WITH_DEFAULT,
    )


def add_rounding(
    parser: argparse.ArgumentParser, scope: str | None, default_group_size: str
) -> None:
    """Both are None unless given, so that a command can say when it has no use for them."""
    group = parser.add_argument_group("rounding", scope)
    group.add_argument(
        "--bit", type=int, choices=(4, 8), help=f"bits for a weight (default: {DEFAULT_BIT})"
    )
    group.add_argument(
        "--group-size",
        type=_group_size,
        metavar="N",
        help="weights that share a scale: a multiple of 32, or -1 for a whole row "
        f"(default: {default_group_size})",
    )


def add_hardware(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("hardware")
    group.add_argument("--device", default="cpu", help="cpu, cuda, nvidia:1, ..." + WITH_DEFAULT)
    group.add_argument(
        "--threads",
        type=whole_number(1, MAX_THREADS),
        metavar="N",
        help="CPU threads; use fewer while other programs are busy (default: one for each core)",
    )
