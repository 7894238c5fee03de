"""Builds and tests rows of ci/matrix.yaml, on hardware where there is some."""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from threading import current_thread

import yaml

ROOT = Path(__file__).resolve().parents[1]
sys.path[:1] = [str(ROOT), str(ROOT / "cmake")]

from ci import needs  # noqa: E402
from generate.platforms import load_platforms  # noqa: E402
from tests.stand_ins import sdk as stand_ins  # noqa: E402

WORK = ROOT / "build-ci"
# The parts of a row's tests, and what chooses each in pytest.
PARTS = {"whole": [], "slot-0": ["--slot=0"], "smoke": ["-m", "smoke"]}
# Rows that run side by side have one core each.
ONE_CORE = {"CMAKE_BUILD_PARALLEL_LEVEL": "1", "OMP_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Row:
    name: str
    platform: str = ""
    sdk: str = ""
    emulated: bool = False
    clang: str = ""
    sanitize: bool = False
    options: dict[str, str] = field(default_factory=dict)
    tests: list[str] = field(default_factory=list)
    quick: str = ""
    apt: list[str] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    wheels: list[str] = field(default_factory=list)
    venv: list[str] = field(default_factory=list)
    vllm: str = ""
    driver: str = ""

    @property
    def folder(self) -> Path:
        return WORK / self.name

    @property
    def wheel_folder(self) -> Path:
        return WORK / "wheels" / "+".join(self.wheels)


def install(row: Row) -> None:
    needs.development_packages()
    needs.tools(row.tools)
    if row.apt:
        needs.apt(row.apt)
    if row.conda:
        needs.conda(row.conda, row.folder / "conda")
    if row.wheels:
        needs.wheels(row.wheels, row.wheel_folder)
        os.environ["STAND_IN_WHEELS"] = str(row.wheel_folder)


def set_up_sdk(row: Row) -> str:
    """Sets up the row's SDK. Returns where its tests can run: "hardware", "emulated" or nowhere."""
    platform = next(p for p in load_platforms(ROOT) if p.name == row.platform)
    assert platform.sdk, "a row for the CPU names no platform"
    if row.sdk:
        os.environ[platform.sdk.variable] = row.sdk
    elif platform.has_device() and not (row.emulated or row.clang):
        return "hardware"
    elif row.platform in stand_ins.SDKS:
        stand_ins.install(row.platform, row.folder / "sdk", row.sanitize, row.clang)
        os.environ[platform.sdk.variable] = str(row.folder / "sdk")
        return "" if row.clang else "emulated"
    elif row.driver:
        needs.stub_driver(row.driver, row.folder / "driver")
    return ""


def build(row: Row, folder: Path, python: Path, with_tests: bool) -> None:
    options = {"Python_EXECUTABLE": python, "WITH_TORCH": with_tests, **row.options}
    if row.platform:
        options |= {"WITH_CPU": False, f"WITH_{row.platform.upper()}": True}
    elif row.sanitize:
        options["CMAKE_CXX_FLAGS"] = " ".join(stand_ins.SANITIZERS)
    defines = (f"-D{name}={value}" for name, value in options.items())
    needs.run("cmake", "--fresh", "-GNinja", "-S", ROOT, "-B", folder, *defines)
    needs.run("cmake", "--build", folder)
    needs.prepend("PYTHONPATH", folder / "generated/python")


def run_row(row: Row, folder: Path, part: str) -> str:
    install(row)
    python = Path(sys.executable)
    if row.venv:
        python = needs.venv(row.venv, row.folder / "venv")
        needs.prepend("PYTHONPATH", row.wheel_folder)
    where = set_up_sdk(row) if row.platform else "hardware"
    if row.platform or row.options:
        build(row, folder, python, bool(where))
    elif not find_spec("opyard"):
        sys.exit("this row needs opyard installed: run `pip install .`")
    if row.vllm:
        os.environ["PYTHON_WITH_VLLM"] = str(needs.vllm(row.vllm, row.folder / "vllm"))
    if not where:
        return "built, not run"
    if row.sanitize:
        os.environ |= stand_ins.sanitizer_environment()
    if where == "emulated":
        os.environ["STAND_IN_DEVICES"] = row.platform
    # A sanitizer's report must reach the terminal, though it ends the process.
    pytest = "-m", "pytest", "-q", "-rfE", "--capture=sys", f"--devices={row.platform or 'cpu'}"
    needs.run(python, *pytest, *row.tests, *PARTS[part])
    return "passed, emulated" if where == "emulated" else "passed"


def run_side_by_side(rows: list[Row]) -> list[str]:
    """Returns the rows that failed. Each changes its environment, so it has its own process."""
    for row in rows:
        install(row)  # package managers take turns

    def passes(row: Row) -> bool:
        # A thread's rows share a folder, so what they have in common is compiled once.
        folder = WORK / current_thread().name
        command = [sys.executable, str(ROOT / "ci/run.py"), row.name, f"--build={folder}"]
        done = subprocess.run(
            [*command, f"--part={row.quick}"],
            env=os.environ | ONE_CORE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(done.stdout, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0)), "build") as pool:
        return [row.name for row, ok in zip(rows, pool.map(passes, rows), strict=True) if not ok]


def main() -> None:
    document = yaml.safe_load((ROOT / "ci/matrix.yaml").read_bytes())
    rows = {name: Row(name, **keys) for name, keys in document.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("row", nargs="?", choices=rows)
    choice.add_argument("--quick", action="store_true", help="run every row that is marked quick")
    choice.add_argument("--list", action="store_true", help="print the rows' names as JSON")
    parser.add_argument("--build", type=Path, default=WORK / "build", help="the folder to build in")
    parser.add_argument("--part", choices=PARTS, default="whole", help="which of its tests to run")
    arguments = parser.parse_args()
    os.chdir(ROOT)
    if arguments.list:
        print(json.dumps(list(rows)))
    elif arguments.quick:
        if failed := run_side_by_side([row for row in rows.values() if row.quick]):
            sys.exit(f"failed: {', '.join(failed)}")
    else:
        start = time.monotonic()
        outcome = run_row(rows[arguments.row], arguments.build.absolute(), arguments.part)
        print(f"{arguments.row}: {outcome} ({time.monotonic() - start:.0f} s)")


if __name__ == "__main__":
    main()
