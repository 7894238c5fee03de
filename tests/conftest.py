import os

# Spinning OpenMP workers stall for milliseconds whenever another job holds a core.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has one core, and so have its subprocesses
    os.environ.setdefault("OMP_NUM_THREADS", "1")

import gc
from contextlib import contextmanager
from functools import cache

import pytest
import torch

import opyard
from opyard import _native
from opyard._nn.devices import resolve
from opyard._runtime import user_kernels

from .harness import forget_the_case
from .stand_ins.plugin import plug_in
from .targets import EMULATED, INT8_LEVELS, LEVELS, PLATFORMS, Target

SEEDS_IN_A_TEST = 12  # its draws and their references stay in memory for all its targets


def pytest_addoption(parser):
    parser.addoption(
        "--devices", help="platforms to test, with commas between (default: all that are here)"
    )
    parser.addoption("--slot", type=int, help="the one slot to run the operators' cases on")
    parser.addoption("--examples", type=int, default=12, help="to draw for each property")


def pytest_configure(config):
    # torch and transformers make so many objects that frequent collections are slow.
    gc.set_threshold(100_000)
    named = config.getoption("--devices")
    config.platforms = {}
    if EMULATED:
        if named not in (None, EMULATED):
            raise pytest.UsageError(f"--devices: STAND_IN_DEVICES leaves only {EMULATED}")
        plug_in(EMULATED)
        config.platforms[EMULATED] = torch.device("cpu")
        return
    for platform in named.split(",") if named else opyard.platforms():
        try:
            config.platforms[platform] = resolve("--devices", platform)
        except opyard.Error as error:
            if named:
                raise pytest.UsageError(str(error)) from None
            config.platforms[platform] = str(error)


def pytest_sessionstart(session):
    """A slot that no operator has, as when a user's kernels did not load, would pass as skipped."""
    slot, platforms = session.config.option.slot, session.config.platforms
    places = [(operator, platform) for operator in opyard.operators() for platform in platforms]
    if slot is not None and not any(slot in opyard.slots(*place) for place in places):
        raise pytest.UsageError(f"--slot: no operator has slot {slot} on {' or '.join(platforms)}")


def pytest_ignore_collect(collection_path, config):
    """`-m smoke` leaves the model tests unimported: a vendor's torch may predate their packages."""
    if config.option.markexpr != "smoke":
        return None
    files = collection_path.rglob("test_*.py") if collection_path.is_dir() else [collection_path]
    if any(b"mark.smoke" in file.read_bytes() for file in files):
        return None
    return True


def _cases(config, variants):
    for platform, device in config.platforms.items():
        if isinstance(device, str):
            yield pytest.param(None, id=platform, marks=pytest.mark.skip(reason=device))
        else:
            yield from variants(platform, device)


def _is_wanted(config, slot):
    """Whatever kernels are installed beside us are tested only when they are asked for."""
    if config.option.slot is None:
        return slot not in user_kernels.USER_SLOTS
    return slot == config.option.slot


def pytest_generate_tests(metafunc):
    own = getattr(metafunc.module, "OPERATOR", None)
    mark = metafunc.definition.get_closest_marker("operators")
    operators = [own] if own else mark.args if mark else opyard.operators()

    def targets(platform, device):
        levels = LEVELS.get(platform, [""])
        if getattr(metafunc.module, "EVERY_LEVEL", False):
            levels = levels + INT8_LEVELS.get(platform, [])
        for operator in operators:
            for slot in opyard.slots(operator, platform):
                if not _is_wanted(metafunc.config, slot):
                    continue
                for level in levels if slot == 0 else [""]:
                    parts = platform, str(slot), level, "" if own else operator
                    target = Target(operator, platform, device, slot, level)
                    yield pytest.param(target, id="-".join(filter(None, parts)))

    if "seeds" in metafunc.fixturenames:
        seeds = range(metafunc.config.option.examples)
        parts = [seeds[first:][:SEEDS_IN_A_TEST] for first in seeds[::SEEDS_IN_A_TEST]]
        metafunc.parametrize("seeds", parts, ids=lambda part: f"from-{part[0]}")

    def devices(platform, device):
        yield pytest.param(device, id=platform)

    for name, variants in ("target", targets), ("device", devices):
        if name in metafunc.fixturenames:
            reason = f"this build has no such slot of {' or '.join(operators)} on these platforms"
            absent = pytest.param(None, id="none", marks=pytest.mark.skip(reason=reason))
            cases = list(_cases(metafunc.config, variants)) or [absent]
            metafunc.parametrize(name, cases, indirect=name == "target")


def _case_of(item):
    """What a test shares with its runs on other targets, or None if it takes no target."""
    parameters = dict(item.callspec.params) if hasattr(item, "callspec") else {}
    target = parameters.pop("target", None)
    if not isinstance(target, Target):
        return None
    return item.function, target.operator, *map(id, parameters.values())


@cache
def _has_a_kernel(operator):
    return PLATFORMS["cpu"].kernel(operator) is not None


def _spare_cases_of_slot_31(items):
    """Slot 31 is the reference itself, so it gets only a test's first and last case."""
    cases_by_test = {}
    for item in filter(_case_of, items):
        target = item.callspec.params["target"]
        if target.slot == 31 and _has_a_kernel(target.operator):
            cases_by_test.setdefault((item.function, target), []).append(item)
    return {item for cases in cases_by_test.values() for item in cases[1:-1]}


@contextmanager
def _at_level(platform, level):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(f"OPYARD_{platform.upper()}_LEVEL", level)
            assert _native.open_platform(platform) == level
            yield
    finally:
        _native.open_platform(platform)


@cache
def _why_absent(platform, level):
    """None if this machine can run the level."""
    try:
        with _at_level(platform, level):
            return None
    except opyard.UnsupportedError as error:
        return str(error)


def _spare_cases_of_absent_levels(items):
    """Of a level that this machine lacks, one case stays to be skipped and to say why."""
    cases_by_level = {}
    for item in filter(_case_of, items):
        target = item.callspec.params["target"]
        if target.level and _why_absent(target.platform, target.level):
            cases_by_level.setdefault((target.platform, target.level), []).append(item)
    return {item for cases in cases_by_level.values() for item in cases[1:]}


@pytest.hookimpl(trylast=True)  # after -k and -m have chosen
def pytest_collection_modifyitems(config, items):
    spare = _spare_cases_of_absent_levels(items)
    if config.option.slot != 31:
        spare |= _spare_cases_of_slot_31(items)
    config.hook.pytest_deselected(items=list(spare))
    # A case's runs follow each other, since they share its reference.
    runs_by_case = {}
    for item in items:
        if item not in spare:
            runs_by_case.setdefault(_case_of(item) or item, []).append(item)
    items[:] = [item for runs in runs_by_case.values() for item in runs]


def pytest_collection_finish():
    gc.freeze()  # what has been imported will never be garbage


def pytest_runtest_teardown(item, nextitem):
    case = _case_of(item)
    if case is None or _case_of(nextitem) != case:
        forget_the_case()


def pytest_report_header():
    return [f"{EMULATED} is emulated, on a stand-in for its SDK"] if EMULATED else []


@pytest.fixture
def target(request):
    """Each platform, slot and level that serves the test's `operators`, or else OPERATOR."""
    target = request.param.as_declared()
    if not target.level:
        yield target
        return
    if reason := _why_absent(target.platform, target.level):
        pytest.skip(reason)
    with _at_level(target.platform, target.level):
        yield target


@pytest.fixture
def empty_slots(monkeypatch):
    """No user's kernel is registered when the test starts, and none of its own stays after it."""
    opyard.slots("rms_norm", "cpu")  # installed packages register theirs now
    monkeypatch.setattr(user_kernels, "_kernels", {})


@pytest.fixture
def for_all(request):
    """Checks a claim on `times` as many draws as --examples says, the same ones on every run."""
    from hypothesis import HealthCheck, given, settings  # `-m smoke` runs without it

    def check(strategy, claim, times=1, **more):
        count = times * request.config.option.examples
        quiet = {"deadline": None, "suppress_health_check": list(HealthCheck)}
        settings(max_examples=count, derandomize=True, **quiet, **more)(given(strategy)(claim))()

    return check


@pytest.fixture(autouse=True)
def _seed():
    if torch.accelerator.is_available():
        torch.manual_seed(0)
    else:
        torch.default_generator.manual_seed(0)  # a hundred times as quick


def pytest_runtest_setup(item):
    for name, cost in ("slow", "minutes"), ("large", "gigabytes"):
        if item.get_closest_marker(name) and name not in item.config.option.markexpr:
            pytest.skip(f"it takes {cost}; ask with -m {name}")
    for mark in item.iter_markers("needs"):
        if missing := set(mark.args) - set(opyard.operators()):
            pytest.skip(f"OPYARD_OPS left out {', '.join(sorted(missing))}")
