"""The resolver and the adapter, against PyTorch's own kernels and small real libraries."""

import functools
import shutil
from pathlib import Path

import pytest
import torch
import yaml

from ..build.fork import CONTRACT, SCHEMA, SWAPPED
from ..programs import attempt, build, compile_against, configure, in_build, output, tool
from ..targets import ROOT


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """Installs the distribution `fork` in a folder, built with the given macros."""

    @functools.cache
    def library(*macros):
        path, home = tmp_path_factory.mktemp("library") / "_C.so", Path(torch.__file__).parent
        flags = (
            f"-I{home / 'include'}",
            f"-L{home / 'lib'}",
            "-ltorch_cpu",
            *(f"-D{m}" for m in macros),
        )
        output(
            tool("c++"),
            "-std=c++20",
            "-shared",
            "-fPIC",
            ROOT / "tests/matrix/provider.cpp",
            *flags,
            "-o",
            path,
        )
        return path

    def install(site, *macros, names=("_C.so",)):
        shutil.rmtree(site, ignore_errors=True)
        info = site / "fork-1.2.dist-info"
        info.mkdir(parents=True)
        (site / "fork").mkdir()
        (site / "fork/__init__.py").write_text("raise SystemExit('never import the provider')")
        (info / "METADATA").write_text("Name: fork\nVersion: 1.2\n")
        (info / "RECORD").write_text("".join(f"fork/{name},,\n" for name in names))
        for name in names:
            shutil.copy2(library(*macros), site / "fork" / name)

    return install


def contracts(folder, **contracts):
    (folder := folder / "my contracts").mkdir()
    for name, changes in contracts.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(CONTRACT | changes))
    return {"WITH_LINKED": "ON", "OPYARD_PROVIDER_PATH": folder}


ONE_CHARACTER_OFF = SCHEMA.replace("Tensor weight", "Tensor? weight")


@pytest.mark.parametrize(
    ("macros", "names", "changes", "cause", "cure"),
    [
        ([], None, {}, "fork is not installed", "OPYARD_PROVIDER_PYTHON"),
        ([], ["other.so"], {}, "fork 1.2 has no library like fork/_C*.so", "install a build"),
        ([], ["_C.so", "_C2.so"], {}, "ambiguous in fork 1.2: it matches _C.so, _C2.so", "narrow"),
        (["UNRESOLVED"], ["_C.so"], {}, "undefined symbol: symbol_of_another", "install the torch"),
        (["EMPTY"], ["_C.so"], {}, "does not register fork::norm", "install a version"),
        (
            [],
            ["_C.so"],
            {"schemas": [{"schema": ONE_CHARACTER_OFF}]},
            f"found: {SCHEMA} known: {ONE_CHARACTER_OFF}",
            "add it to the contract",
        ),
        ([], ["_C.so"], {"dispatch_key": "CUDA"}, "has no CUDA kernel", "a build for this device"),
    ],
)
def test_a_mismatch_stops_the_configure_step(
    macros, names, changes, cause, cure, install, tmp_path
):
    if names:
        install(tmp_path / "site", *macros, names=names)
    options = contracts(tmp_path, norm=changes | {"slot": 16}) | {"OPYARD_OPS": "rms_norm"}
    done = configure(
        tmp_path / "build", environment={"PYTHONPATH": str(tmp_path / "site")}, **options
    )
    message = " ".join(done.stderr.split())
    assert done.returncode != 0
    assert "cannot link rms_norm on cpu" in message and cause in message and cure in message
    assert not (tmp_path / "build/build.ninja").exists()


def test_only_selected_operators_are_resolved(tmp_path):
    done = configure(tmp_path / "build", OPYARD_OPS="moe_sum", **contracts(tmp_path, norm={}))
    assert "moe_sum 0 16 31" in " ".join(done.stdout.split()), done.stderr


def on_aten(slot, schema, /, **arguments):
    """A contract for moe_sum's arguments, whatever the schema computes."""
    return dict(
        platform="cpu",
        implements="moe_sum",
        slot=slot,
        library={"distribution": "torch", "patterns": ["torch/lib/libtorch_cpu.so"]},
        operator=schema.split("(")[0],
        dispatch_key="CompositeExplicitAutograd",
        arguments=arguments,
        requires={"topk_ids": ["topk_ids is None"], "expert_map": ["expert_map is None"]},
        returns=[{"copy_to": "output"}],
        schemas=[{"schema": schema}],
    )


UNBIND = "aten::unbind.int(Tensor(a -> *) self, int dim=0) -> Tensor(a)[]"
GELU = 'aten::gelu(Tensor self, *, str approximate="none") -> Tensor'
ON_ATEN = {
    "second_route": on_aten(17, UNBIND, self="input[:, 1:top_k]", dim=1),
    "new_axis": on_aten(18, UNBIND, self="view(input, M, top_k * H)[:, None, 0:H]", dim=1),
    "gelu": on_aten(19, GELU, self="view(input, M, top_k * H)[:, 0:H]", approximate="'tanh'")
    | {"dispatch_key": "CPU"},
}


@pytest.fixture(scope="module")
def linked(tmp_path_factory, install):
    """A build with aten at slot 16 and `fork` at 17 and 18. Gives its folder and fork's."""
    folder = tmp_path_factory.mktemp("linked")
    install(folder / "site")
    copied = {"slot": 18, "returns": [{"copy_to": "out"}]}
    options = contracts(folder, norm={}, copied=copied) | {"OPYARD_OPS": "rms_norm;moe_sum"}
    for name, contract in ON_ATEN.items():
        (options["OPYARD_PROVIDER_PATH"] / f"{name}.yaml").write_text(yaml.safe_dump(contract))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder / "site"))
        build(folder / "build", CMAKE_BUILD_TYPE="None", **options)
    return folder / "build", folder / "site"


CALLS = """
import opyard, torch
for slot, eps, width in %s:
    out = torch.zeros(2, width)
    try:
        opyard.rms_norm(torch.ones(2, width), torch.ones(width), eps, out, slot=slot)
        print(out.unique().item())
    except opyard.Error as error:
        print(type(error).__name__, error)
"""


def test_the_case_lists_pass_on_aten(linked):
    tests = [str(ROOT / f"tests/ops/test_{name}.py") for name in ("rms_norm", "moe_sum")]
    done = in_build(linked[0], f"import pytest; exit(pytest.main(['-vk', 'cpu-16', *{tests}]))")
    assert done.returncode == 0, done.stdout
    for name in "rms_norm", "moe_sum":
        assert f"test_{name}.py::test_known_values[cpu-16] PASSED" in done.stdout


ROUTES = """
import opyard, torch
routes, out = torch.randn(2, 3, 4), torch.empty(2, 4)
tanh_gelu = torch.nn.functional.gelu(routes[:, 0], approximate="tanh")
for slot, expected in (17, routes[:, 1]), (18, routes[:, 0]), (19, tanh_gelu):
    opyard.moe_sum(routes, None, None, out, slot=slot)
    print(torch.equal(out, expected))
try:
    opyard.moe_sum(routes[:, :1].contiguous(), None, None, out, slot=17)
except opyard.DeviceError as error:
    print(error)
"""


def test_slices_and_strings_reach_a_provider_and_a_list_comes_back(linked):
    done = in_build(linked[0], ROUTES)
    empty_list = "moe_sum: aten::unbind returned no tensor"
    assert done.stdout.splitlines() == ["True", "True", "True", empty_list], done.stderr


def test_a_providers_faults_become_errors_of_that_call(linked):
    calls = [(17, 1, 4), (17, 2, 4), (18, 3, 4), (17, 7, 101), (17, 7, 4), (None, 0, 4)]
    thrown, *others = in_build(linked[0], CALLS % calls, linked[1]).stdout.splitlines()
    assert thrown.startswith("DeviceError rms_norm: fork::norm failed: ")
    assert "the provider's own words" in thrown or torch.__version__ < "2.13"
    assert others == [
        "DeviceError rms_norm: fork::norm returned a tensor other than out",
        "DeviceError rms_norm: fork::norm returned a shape other than that of out",
        "UnsupportedError rms_norm: input: needs H <= 100, got H = 101 "
        "(slot 17 cannot serve this call; slot 0 can)",
        "7.0",
        "1.0",
    ]


def test_python_follows_an_upgrade_without_a_rebuild(linked, install, tmp_path):
    install(tmp_path, "SWAPPED")
    assert in_build(linked[0], CALLS % [(17, 7, 4)], tmp_path).stdout == "7.0\n"
    report = in_build(linked[0], "from opyard._cli import main; main(['resolve'])", tmp_path).stdout
    library = tmp_path / "fork/_C.so"
    assert f"slot 17\n  version: fork 1.2\n  library: {library}\n  schema: {SWAPPED}\n" in report


def test_a_provider_that_has_gone_harms_only_its_slot(linked):
    native, gone = in_build(linked[0], CALLS % [(0, 0, 4), (17, 7, 4)]).stdout.splitlines()
    assert native == "1.0"
    assert gone.startswith("UnsupportedError rms_norm: fork is not installed")
    report = in_build(linked[0], "from opyard._cli import main; main(['resolve'])")
    assert report.returncode == 1
    assert "slot 17\n  no match: fork is not installed" in report.stdout


def test_c_loads_the_resolved_provider_and_refuses_another(linked, install, tmp_path):
    folder, site = linked
    output(tool("cmake"), "--install", folder, "--prefix", tmp_path)
    program = compile_against(tmp_path, "tests/matrix/linked_call.c", "cc", tmp_path)
    assert output(program) == "7\n"
    install(site, "SWAPPED")
    changed = attempt(program).stdout
    install(site)
    assert "_C.so has changed since Opyard was configured" in changed
