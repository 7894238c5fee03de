"""What the stand-ins must catch, and what needs several vendors in one build."""

import sys

import pytest

from ..programs import attempt, build, configure, copy_sources, output, tool
from ..stand_ins import sdk
from ..targets import PLATFORMS, ROOT

BUILT = "metax", "iluvatar", "cambricon", "ascend"
CALL = """
import ctypes, opyard, torch
from tests.stand_ins.plugin import plug_in
plug_in({plugin!r})
x = torch.tensor([1.0, 7.0])
for keywords in {calls}:
    try:
        out = torch.zeros(2)
        opyard.rms_norm(x, 5 * torch.ones(2), 0, out, **keywords)
        print(out.round().tolist())
    except opyard.Error as error:
        print(type(error).__name__, error)
"""


class Tree:
    """A copy of the sources, with all of BUILT in one build. MetaX has the sanitizers."""

    def __init__(self, folder):
        self.source, self.build = copy_sources(folder / "source"), folder / "build"
        for name in BUILT:
            sdk.install(name, folder / name, sanitize=name == "metax")
        self.compiler = folder / "metax/mxgpu_llvm/bin/mxcc"
        self.sdks = {PLATFORMS[name].sdk.variable: str(folder / name) for name in BUILT}
        options = {PLATFORMS[name].option: "ON" for name in BUILT}
        options |= dict(WITH_CPU="OFF", WITH_PYTHON="ON", CMAKE_BUILD_TYPE="None")
        build(self.build, self.source, self.sdks, OPYARD_OPS="rms_norm", **options)

    def python(self, devices, *arguments):
        path = f"{self.build}/generated/python:{ROOT}"
        environment = sdk.sanitizer_environment() | {"STAND_IN_DEVICES": devices}
        return attempt(sys.executable, *arguments, PYTHONPATH=path, **environment)

    def call(self, devices, *calls, plugin="metax", then=""):
        done = self.python(devices, "-c", CALL.format(plugin=plugin, calls=calls) + then)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    def run_the_ordinary_cases(self, name):
        output(tool("cmake"), "--build", self.build, "--target", f"opyard_{name}", **self.sdks)
        cases = ROOT / "tests/ops/test_rms_norm.py"
        return self.python(name, "-m", "pytest", "-xs", "--tb=line", cases)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return Tree(tmp_path_factory.mktemp("vendors"))


@pytest.mark.parametrize(("present", "absent"), [("metax", "iluvatar"), ("ascend", "cambricon")])
def test_the_platform_whose_device_is_present_serves_a_shared_code(tree, present, absent):
    assert tree.call(present, {}, {"platform": absent}, plugin=present) == [
        "[1.0, 7.0]",
        "DeviceError rms_norm: the runtime finds no device",
    ]


def test_with_both_present_the_caller_chooses(tree):
    """Also shows that the runtime's current device is put back."""
    current = f"""
device = ctypes.c_int(-1)
ctypes.CDLL({tree.sdks["MACA_PATH"] + "/lib/libmcruntime.so"!r}).mcGetDevice(ctypes.byref(device))
print(device.value)"""
    assert tree.call("metax,iluvatar", {}, {"platform": "metax"}, then=current) == [
        "ArgumentError rms_norm: platform: is required, since the tensors may belong to "
        "iluvatar or metax",
        "[1.0, 7.0]",
        "0",
    ]


def test_with_neither_present_the_call_fails(tree):
    assert tree.call("", {})[0].startswith("DeviceError rms_norm: none of iluvatar, metax finds")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-x", "maca", "-pthread"], "unknown argument: -pthread"),
        (["-x", "maca", "--offload-arch=sm_80"], "unknown argument: --offload-arch=sm_80"),
        (["--offload-arch=xcore1000"], "needs -x maca"),
        (["-x", "maca"], "needs an architecture"),
    ],
)
def test_the_compiler_checks_its_flags(tree, flags, message):
    common = "-std=c++17", "-fPIC", f"--maca-path={tree.sdks['MACA_PATH']}"
    done = attempt(tree.compiler, *common, *flags, "-c", "a.cu", "-o", "a.o")
    assert done.returncode != 0
    assert message in done.stderr


def test_an_sdk_without_its_runtime_stops_the_configure_step(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/mcc").touch()
    done = configure(tmp_path / "build", environment={"MUSA_HOME": str(tmp_path)}, WITH_MOORE="ON")
    assert f"libmusart.so, which is not under {tmp_path}; set MUSA_HOME" in done.stderr


def test_the_cases_pass_with_no_fault_planted(tree):
    done = tree.run_the_ordinary_cases("metax")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "metax is emulated" in done.stdout


# The file, its sound text, the faulty text, and what the run must then say.
FAULTS = {
    "overrun": (
        "simt/chunk.h",
        "i < present ? from[i]",
        "i <= present ? from[i]",
        "use-after-poison",
    ),
    "barrier": (
        "simt/device.h",
        "__syncthreads();\n  float total",
        "float total",
        "AssertionError",
    ),
    "width": ("simt/device.h", "distance = kWarpSize / 2", "distance = 16", "AssertionError"),
    "bang": ("cambricon/normalize.h", "x, x, padded(count)", "x, x, count", "no multiple of 64"),
    "aclnn": ("ascend/normalize.h", "  shape.back() = 1;\n", "", "aclnn needs rstd->type"),
}


@pytest.mark.parametrize(("file", "sound", "faulty", "sign"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_caught(tree, file, sound, faulty, sign):
    path = tree.source / "platforms" / file
    text = path.read_text()
    assert text.count(sound) == 1
    path.write_text(text.replace(sound, faulty))
    done = tree.run_the_ordinary_cases(path.parent.name.replace("simt", "metax"))
    path.write_text(text)
    assert done.returncode != 0
    assert sign in done.stdout + done.stderr
