"""A program written against a release keeps working. `public_api.txt` lists what was promised.

`python -m tests.test_public_api` prints the list anew, for a release to add what is new.
"""

import inspect
import re
from pathlib import Path

import pytest

import opyard
from opyard._cli import _parser

from .harness import SPECS
from .programs import output, tool
from .targets import PLATFORMS, ROOT

PROMISED = Path(__file__).with_name("public_api.txt")
PACKAGE = Path(opyard.__file__).parent


def arguments(name, function):
    """A line for each, so that a new optional argument changes none of the others."""
    yield f"python {name}"
    for place, p in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if p.kind is p.KEYWORD_ONLY else place
        yield f"python {name} {where} {p.name}" + (
            "" if p.default is p.empty else f"={p.default!r}"
        )


def python_names():
    yield from (f"python opyard.{path.stem}" for path in PACKAGE.glob("[!_]*.py"))
    for name in dir(opyard):
        value = None if name.startswith("_") else getattr(opyard, name)
        if isinstance(value, type) and issubclass(value, Exception):
            yield from (f"python {name} is {base.__name__}" for base in value.__bases__)
        elif callable(value):
            yield from arguments(name, value)
            for member in vars(value) if isinstance(value, type) else []:
                if not member.startswith("_") and callable(method := getattr(value, member)):
                    yield from arguments(f"{name}.{member}", method)


def command_flags():
    for name, command in _parser()._actions[-1].choices.items():
        for action in command._actions:
            flag = (action.option_strings or [action.dest])[-1]
            yield from (f"command {name} {flag} {choice}" for choice in action.choices or [""])


def cmake_options():
    lists = [ROOT / "CMakeLists.txt", *ROOT.glob("cmake/*.cmake"), *ROOT.glob("platforms/*/*.txt")]
    text = "".join(path.read_text() for path in lists)
    names = re.findall(r"option\((\w+)", text) + re.findall(r"set\((\w+) [^()]* CACHE", text)
    return [f"cmake {name}" for name in (*names, *(p.option for p in PLATFORMS.values()))]


def c_names():
    exported = output(tool("nm"), "-D", "--defined-only", PACKAGE / "lib/libopyard.so").split()
    text = "".join(
        (PACKAGE / "include/opyard" / name).read_text() for name in ("base.h", "opyard.h")
    )
    text = " ".join(re.sub(r"/\*.*?\*/", "", text, flags=re.S).split())
    for declaration, name in re.findall(r"OPYARD_API ([\w *]+ (opyard_\w+)\([^)]*\));", text):
        if name in exported:
            yield f"c {declaration}"
    for kind, body in re.findall(r"typedef \w+ (opyard_\w+) {(.*?)}", text):
        members = filter(None, map(str.strip, re.split("[,;]", body)))
        yield from (f"c {kind} {place} {member}" for place, member in enumerate(members))


def offered():
    return {
        line.strip() for line in (*python_names(), *command_flags(), *cmake_options(), *c_names())
    }


@pytest.mark.needs(*SPECS)
def test_nothing_goes_away_and_nothing_is_public_by_accident():
    promised, found = set(PROMISED.read_text().splitlines()), offered()
    assert not promised - found, "these were released, and must stay"
    # A new operator or platform is public by design, and needs no line until its release.
    unreleased = [name for name in SPECS if f"python {name}" not in promised]
    unreleased += [n.upper() for n, p in PLATFORMS.items() if f"cmake {p.option}" not in promised]
    new = {line for line in found - promised if not any(name in line for name in unreleased)}
    assert not new, f"make these private, or add them to {PROMISED.name}"


if __name__ == "__main__":
    print(*sorted(offered()), sep="\n")
