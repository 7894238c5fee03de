"""`opyard resolve`: the library and schema that each linked slot would use."""

import argparse

from .._runtime.build import CONTRACTS
from .._runtime.errors import Error
from .options import Commands
from .output import write


def add_to(commands: Commands) -> argparse.ArgumentParser:
    return commands.add_parser("resolve", help="match each linked provider")


def run(_: argparse.Namespace) -> None:
    from .._runtime.resolver import attempt

    if not CONTRACTS:
        write("This build has no contracts; build with WITH_LINKED=ON.\n")
    unmatched = 0
    for contract in CONTRACTS:
        wanted = contract["wanted"]
        write("{implements} on {platform}, slot {slot}\n".format(**contract))
        found = attempt(wanted)
        if isinstance(found, str):
            unmatched += 1
            write(f"  no match: {found}\n")
        else:
            write(f"  version: {wanted['distribution']} {found['version']}\n")
            write(f"  library: {found['library']}\n")
            write(f"  schema: {wanted['schemas'][found['schema']]}\n")
    if unmatched:
        raise Error(f"{unmatched} of {len(CONTRACTS)} contracts have no match")
