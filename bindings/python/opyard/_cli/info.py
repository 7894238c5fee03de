"""`opyard info`: what this build holds, which devices it finds, and whether they work."""

import argparse

from .. import _native
from .._runtime.catalog import operators, platforms, slots
from .._runtime.errors import ArgumentError, Error
from .._runtime.frameworks import REFERENCE_SLOT
from . import check, threads
from .options import Commands, whole_number
from .output import write

SLOTS_WIDTH = 12


def add_to(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser("info", help="list operators, platforms and slots, or check them")
    parser.add_argument(
        "--check", action="store_true", help="run each operator against its reference"
    )
    parser.add_argument(
        "--device", help="the device to check (default: every platform that was built)"
    )
    parser.add_argument(
        "--slot",
        type=whole_number(0, REFERENCE_SLOT),
        metavar="N",
        help="the slot to check (default: the one that a call gets by default)",
    )
    return parser


def run(options: argparse.Namespace) -> None:
    if options.check:
        threads.limit_spinning()
        check.run(options.device, options.slot)
    elif options.device is not None or options.slot is not None:
        raise ArgumentError("info: --device and --slot go with --check")
    else:
        _list_slots()


def _list_slots() -> None:
    rows = [["operator", *platforms()]]
    for name in operators():
        offered = (" ".join(map(str, slots(name, platform))) for platform in platforms())
        rows.append([name, *(text or "-" for text in offered)])
    name_width = max(len(row[0]) for row in rows) + 2
    for name, *cells in rows:
        line = name.ljust(name_width) + "".join(cell.ljust(SLOTS_WIDTH) for cell in cells)
        write(line.rstrip() + "\n")
    write("\n")
    for platform in platforms():
        try:
            found = f"{platform}: {_native.open_platform(platform)}"
        except Error as error:
            found = str(error)
        write(found + "\n")
