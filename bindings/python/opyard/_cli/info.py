"""`opyard info`: what this build holds, and which devices it finds."""

import argparse

from .. import _native
from .._runtime.catalog import operators, platforms, slots
from .._runtime.errors import Error
from .options import Commands
from .output import write

SLOTS_WIDTH = 12


def add_to(commands: Commands) -> argparse.ArgumentParser:
    return commands.add_parser("info", help="list operators, platforms and slots")


def run(_: argparse.Namespace) -> None:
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
