import shutil
from dataclasses import replace

import pytest

from generate import emit_cmake, emit_docs, emit_formats, emit_platform_docs
from generate.documents import ConfigureError
from generate.emit import emit
from generate.plan import make_plan, select
from generate.platforms import Platform, Sdk

from ..harness import SPECS
from ..targets import PLATFORMS, ROOT


@pytest.fixture
def generate(tmp_path):
    """Generates everything from rms_norm's description, with one edit."""

    def generate(old, new):
        for folder in "ops/rms_norm", "platforms/cpu":
            shutil.copytree(ROOT / folder, tmp_path / folder)
        path = tmp_path / "ops/rms_norm/op.yaml"
        assert old in path.read_text("utf-8")
        path.write_text(path.read_text("utf-8").replace(old, new, 1), "utf-8")
        plan = make_plan(tmp_path, "", {})
        return emit(plan)

    return generate


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("strided", "stridded", "input: unknown key 'stridded'"),
        ("dtype: floats", "dtype: float99", "input: dtype must be one of"),
        ("shape: H", "shape: 2 * W", "weight: 'W' is not a size or an attribute"),
        ("0 <= eps <= 1e38", "system(eps)", "eps: 'system.*' is not part of the rule language"),
        ("0 <= eps <= 1e38", "eps >", "eps: cannot parse"),
        ("0 <= eps <= 1e38", "weight = 1", "eps: 'weight' already has a meaning"),
        ("  weight:", "  w();:", r"w\(\);: 'w\(\);' is not a valid name"),
        ("{type: float", "{type: str", "eps: type must be one of"),
        ("inputs:", "needs: [absent]\ninputs:", "needs 'absent', which is not an operator"),
        ("{type: float", "{default: 1, type: float", "eps: the default 1 is not of type float"),
        ("{type: float", "{since: 2, type: float", "eps: an argument that was added later must"),
        ("{type: float", "{since: 3, default: 0.5, type: float", "since: the revisions must"),
        ("{type: float", "{type: enum", "eps: an enum needs choices"),
        ("{type: float", "{choices: [a, 'b c'], type: enum", "eps: 'b c' is not a valid name"),
        ("{type: float", "{optional: true, type: int", "eps: only a float or an enum can be"),
        ("0 <= eps <= 1e38", "input.stride(9) > 0", "eps: '9' is not the number of an axis"),
        ("batch: rows", "batch: T", "batch: 'T' is not a size"),
        ("in_place_of: input", "in_place_of: [input, eps]", "out: in_place_of must name inputs"),
        ("strided: true", "optional: true", "an operator's first tensor cannot be optional"),
        ("inputs:", "updates:", "an operator with an output needs an input"),
        ("inputs:", "kernel_name: a b\ninputs:", "'a b' is not a valid name"),
        ("inputs:", "inputs: [", "while parsing"),
    ],
)
def test_a_faulty_description_is_named(generate, old, new, message):
    with pytest.raises(ConfigureError, match=f"rms_norm/op.yaml: {message}"):
        generate(old, new)


def test_prose_stays_prose(generate):
    prose = 'a """ b */ c \\n'
    files = generate("Scales", prose)
    assert "b */" not in files["include/opyard/opyard.h"] + files["ops/rms_norm.h"]
    source = files["python/opyard/_operators.py"]
    module = {"Array": int}
    exec(source[source.index("def rms_norm") :], module)
    assert module["rms_norm"].__doc__.startswith(prose)


def test_selection_pulls_in_what_an_operator_needs(tmp_path):
    (tmp_path / "ops.json").write_text('{"fused_experts": [0]}', "utf-8-sig")
    family = ["fused_experts", "pack_experts", "unpack_experts"]
    family += ["quantized_experts", "pack_weights", "unpack_weights"]
    assert select("ops.json", SPECS, tmp_path) == {name: {0} for name in family}
    assert select(" rms_norm, moe_sum;", SPECS, tmp_path).keys() == {"rms_norm", "moe_sum"}


@pytest.mark.parametrize("text", ["", "{}", '["rms_norm"]', '{"rms_norm": 0}', '{"rms_norm": [7]}'])
def test_a_faulty_selection_file(text, tmp_path):
    (tmp_path / "ops.json").write_text(text)
    with pytest.raises(ConfigureError, match=r"ops\.json: .*[Ee]xpect"):
        select("ops.json", SPECS, tmp_path)


@pytest.mark.parametrize(
    ("switches", "compiler", "expected"),
    [
        ({}, "nvcc", ["cpu"]),
        ({"AUTO_DETECT_DEVICES": True}, "nvcc", ["cpu", "nvidia"]),
        ({"AUTO_DETECT_DEVICES": True}, None, ["cpu"]),
        ({"AUTO_DETECT_DEVICES": True, "WITH_NVIDIA": False}, "nvcc", ["cpu"]),
    ],
)
def test_detection(switches, compiler, expected, monkeypatch):
    monkeypatch.setattr(Platform, "has_device", lambda platform: platform.name == "nvidia")
    monkeypatch.setattr(Sdk, "find", lambda sdk: compiler)
    assert [platform.name for platform in make_plan(ROOT, "", switches).platforms] == expected


@pytest.mark.parametrize("name", sorted(PLATFORMS.keys() - {"cpu"}))
def test_a_platform_without_its_sdk_says_where_it_looked(name, tmp_path, monkeypatch):
    sdk = PLATFORMS[name].sdk
    monkeypatch.setenv(sdk.variable, str(tmp_path))
    with pytest.raises(ConfigureError) as error:
        emit_cmake.emit(make_plan(ROOT, "", {f"WITH_{name.upper()}": True}))
    assert f"is on, but {sdk.file} is not in {tmp_path}; set {sdk.variable} " in str(error.value)


def test_a_platform_serves_the_formats_whose_decoders_it_has(tmp_path):
    for folder in "ops", "platforms/cpu":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "platforms/cpu/formats/int8.h").unlink()
    plan = make_plan(tmp_path, "", {})
    assert "int8" not in [format.name for format in plan.formats_of(plan.platforms[0])]
    decoders = emit_formats.emit(plan)["decoders/cpu.h"]
    assert "Int4" in decoders and "Int8" not in decoders
    with pytest.raises(ConfigureError, match="OPYARD_FORMATS: 'int3' is not one of the formats"):
        make_plan(tmp_path, "", {}, formats="int4, int3")


def test_a_device_is_found_by_its_file(tmp_path):
    platform = replace(PLATFORMS["moore"], devices=[f"{tmp_path}/mtgpu*"])
    assert not platform.has_device()
    (tmp_path / "mtgpu.0").touch()
    assert platform.has_device()


@pytest.mark.parametrize("name", ["iluvatar", "metax", "moore", "hygon"])
def test_the_cuda_like_platforms_have_all_of_nvidias_kernels(name):
    plan = make_plan(ROOT, "", {})
    assert plan.native(PLATFORMS[name]) == plan.native(PLATFORMS["nvidia"])


@pytest.mark.parametrize(
    ("name", "page"),
    [
        ("operators.md", emit_docs.reference_page),
        ("operators-by-platform.md", emit_platform_docs.platform_page),
    ],
)
def test_the_generated_pages_are_current(name, page):
    assert (ROOT / "docs" / name).read_text("utf-8") == page(ROOT), "run `make docs`"


def test_the_table_of_platforms_follows_the_kernels_and_their_limits(tmp_path):
    for folder in "ops", "platforms/cpu":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "platforms/cpu/kernels/relu.cpp").unlink()
    with (tmp_path / "platforms/cpu/platform.yaml").open("a") as file:
        file.write("  add: &dense {contiguous: [input], tolerance: 3}\n  mul: *dense\n")
    page = emit_platform_docs.platform_page(tmp_path)
    for operator, cell in {"relu": "31", "silu": "0", "add": r"0\*", "rms_norm": "0, 16"}.items():
        assert f"(operators.md#{operator}) | {cell} |" in page
    assert "| `add`, `mul` | Needs `input` contiguous. Its error may reach 3 units" in page
