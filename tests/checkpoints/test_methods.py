"""Each quantisation method, against what its own library packs and dequantises."""

import json
import shutil
from functools import cache

import pytest
import torch

import opyard
from opyard._references.common.wna16 import Weights, unpack

from ..edits import drop_tensor, edit_config, edit_quantization, edit_tensor, edit_tensors
from ..packers import Awq, CompressedTensors, Gptq
from .folders import ASYMMETRIC, BLOCK, METHODS, UP, K, Q, read_everything, save, stacks, write

pytestmark = pytest.mark.filterwarnings("error::UserWarning:opyard")
SYMMETRIC = CompressedTensors(all=(["Linear"], dict(num_bits=4, group_size=32)))
SCHEMES = METHODS | {
    "awq-by-row": Awq(-1),
    **{
        f"{format}-{bits}-{'sym' if sym else 'asym'}": Gptq(format=format, bits=bits, sym=sym)
        for format in ("gptq", "gptq_v2")
        for bits in (4, 8)
        for sym in (True, False)
    },
    "gptq-by-row": Gptq(group_size=-1, sym=False, desc_act=True),
    "gptq-short-last-group": Gptq(group_size=64, bits=8, sym=False, desc_act=True),
    "gptq-dynamic": Gptq(
        dynamic={
            r"+:.*down_proj|.*k_proj": {"bits": 8},
            r".*experts\.1\.": {"sym": False, "group_size": 64},
        }
    ),
    "compressed-symmetric": SYMMETRIC,
    "compressed-by-layer": CompressedTensors(
        first=(["Linear"], ASYMMETRIC),
        second=([r"re:.*experts\.1\."], dict(num_bits=8, group_size=32)),
        third=([Q], dict(num_bits=4, strategy="channel")),
    ),
}


def assert_same(found, real):
    """The libraries round their result to float16."""
    torch.testing.assert_close(found.float(), real.float(), rtol=1e-3, atol=1e-6)


def assert_reads_as(folder, real):
    checkpoint = opyard.Checkpoint(folder)
    for name in Q, K:
        assert checkpoint.is_quantized(name)
        assert_same(checkpoint.weight(name), real[name])
    keywords = checkpoint.experts(BLOCK)
    for key, stack in zip(("gate_up", "down"), stacks(real), strict=True):
        weights, order = Weights(*keywords[key]), keywords[f"{key}_order"]
        for expert, matrix in enumerate(stack):
            assert_same(weights.dequantize(expert, keywords["bit"], torch.float32, order), matrix)
    checkpoint.require_all_read()


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    @cache
    def once(scheme):
        folder = tmp_path_factory.mktemp(scheme)
        return folder, write(folder, SCHEMES[scheme])

    return once


@pytest.fixture
def copy_of(written, tmp_path):
    """Puts a checkpoint of this scheme into `tmp_path`, and returns its real weights."""

    def copy(scheme):
        folder, real = written(scheme)
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
        return real

    return copy


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_scheme(scheme, written):
    assert_reads_as(*written(scheme))


def auto_round(**changes):
    settings = {"quant_method": "auto-round", "bits": 4, "group_size": 32, "data_type": "int"}
    return {"quantization_config": settings | changes}


def compressed(method="compressed-tensors", **changes):
    groups = {"0": {"targets": ["Linear"], "weights": ASYMMETRIC | changes}}
    return {"quant_method": method, "format": "pack-quantized", "config_groups": groups}


OLD_AWQ = {"zero_point": True, "q_group_size": 32, "w_bit": 4, "version": "GEMM"}
FP8_CACHE = {"kv_cache_scheme": {"type": "float", "num_bits": 8}}
MIXED = {
    K: {"bits": 8, "group_size": None},
    r".*experts\.1\.(gate|up)_proj": {"sym": False, "group_size": 64},
    r".*down_proj": {"bits": 8},
    "lm_head": {"bits": 16, "data_type": "fp"},
}


@pytest.mark.parametrize(
    ("scheme", "config"),
    [
        ("awq", {"quantization_config": OLD_AWQ | {"quant_method": "AWQ"}}),
        ("awq", auto_round(packing_format="auto_round:auto_awq")),
        ("gptq-4-sym", auto_round(packing_format="auto_round:auto_gptq", sym=True)),
        ("gptq-4-asym", auto_round(quant_method="intel/auto-round", backend="gptq:exllamav2")),
        ("gptq_v2-4-asym", auto_round(packing_format="auto_round", sym=False)),
        ("gptq_v2-4-asym", auto_round(packing_format="auto_round:gptqmodel", sym=False)),
        ("gptq-dynamic", auto_round(sym=True, extra_config=MIXED)),
        ("gptq-4-asym", {"quantization_config": {"method": "gptq", "wbits": 4, "group_size": 32}}),
        ("compressed", {"compression_config": compressed()}),
        (
            "compressed",
            {"quantization_config": compressed() | FP8_CACHE},
        ),
        ("compressed", {"compression_config": {"quantization_config": compressed("sparseml")}}),
        ("compressed", {"quantization_config": compressed(actorder="static", strategy="GROUP")}),
    ],
)
def test_settings_as_other_tools_and_releases_wrote_them(scheme, config, copy_of, tmp_path):
    real = copy_of(scheme)
    edit_config(**{"quantization_config": None} | config)(tmp_path)
    assert_reads_as(tmp_path, real)


@pytest.mark.parametrize(
    ("scheme", "file", "settings"),
    [
        ("gptq", "quantize_config.json", {"bits": 4, "group_size": 32, "desc_act": True}),
        ("awq", "quant_config.json", OLD_AWQ),
    ],
)
def test_settings_in_a_file_of_their_own(scheme, file, settings, copy_of, tmp_path):
    real = copy_of(scheme)
    edit_config(quantization_config=None)(tmp_path)
    (tmp_path / file).write_text(json.dumps(settings))
    assert_reads_as(tmp_path, real)


@pytest.mark.parametrize("scheme", ["compressed", "compressed-symmetric"])
def test_tensors_as_early_compressed_tensors_wrote_them(scheme, copy_of, tmp_path):
    def to_signed_bytes(words):
        if words is None:
            return torch.zeros(64, 2, dtype=torch.int8)
        return unpack(words.T.contiguous().view(torch.uint8), 4).T.to(torch.int8) - 8

    real = copy_of(scheme)
    edit_tensor(f"{Q}.weight_zero_point", to_signed_bytes)(tmp_path)
    edit_tensor(f"{Q}.weight_g_idx", lambda _: torch.full([64], -1))(tmp_path)
    assert_reads_as(tmp_path, real)


def test_compressed_tensors_with_groups_in_any_order(copy_of, tmp_path):
    """Its packer no longer writes these, so the groups are shuffled here, whole words at a time."""
    real, words = copy_of("compressed"), torch.randperm(64 // 8)
    channels = (8 * words[:, None] + torch.arange(8)).flatten()
    edit_tensor(f"{Q}.weight_packed", lambda packed: packed[:, words])(tmp_path)
    edit_tensor(f"{Q}.weight_g_idx", lambda _: channels.int() // 32)(tmp_path)
    assert_reads_as(tmp_path, real | {Q: real[Q][:, channels]})


GROUP = "config_groups", "all"


@pytest.mark.parametrize(
    ("scheme", "claim"),
    [
        ("gptq-4-asym", edit_quantization(sym=True)),
        ("gptq_v2-8-asym", edit_quantization(sym=True)),
        ("compressed", edit_quantization(*GROUP, "weights", symmetric=True)),
    ],
)
def test_stored_zero_points_outrank_a_claim_of_symmetry(scheme, claim, copy_of, tmp_path):
    real = copy_of(scheme)
    claim(tmp_path)
    with pytest.warns(UserWarning, match="is true, but the stored zero points are not symmetric"):
        assert_reads_as(tmp_path, real)


@pytest.mark.parametrize(("true", "claimed"), [("gptq", "gptq_v2"), ("gptq_v2", "gptq")])
def test_a_wrong_gptq_version_is_noticed(true, claimed, copy_of, tmp_path):
    copy_of(f"{true}-4-asym")
    edit_quantization(format=claimed, checkpoint_format=claimed)(tmp_path)
    with pytest.warns(UserWarning, match=f"off by one; check .* is really '{claimed}'"):
        opyard.Checkpoint(tmp_path).weight(Q)


@pytest.mark.parametrize(
    ("word", "writer", "warns"),
    [
        (0xFFFFF777, {}, True),
        (0xF7777777, {}, False),  # the last zero point has no neighbour to overwrite
        (0xFFFFF777, {"meta": {"quantizer": ["gptqmodel:1.0.0"]}}, False),
    ],
)
def test_zero_points_that_autogptq_overwrote_are_noticed(word, writer, warns, tmp_path, recwarn):
    tensors = {
        "w.qweight": torch.full([4, 8], 0x99999999).int(),
        "w.qzeros": torch.full([1, 1], word).int(),
        "w.scales": torch.ones(1, 8),
    }
    settings = {"format": "gptq", "bits": 4, "group_size": 32, "sym": False}
    save(tmp_path, tensors, quantization_config=settings | writer)
    opyard.Checkpoint(tmp_path).weight("w")
    assert any("zero points seem to be lost" in str(w.message) for w in recwarn) == warns


@pytest.mark.parametrize(
    ("version", "sym", "word", "first_zero"),
    [
        ("gptq", False, 0x77777777, 8),
        ("gptq_v2", False, 0x88888888, 8),
        ("gptq", True, 0x88888888, 8),
        ("gptq_v2", True, 0x77777777, 8),
        ("gptq", False, 0x7777776F, 0),
    ],
)
def test_gptq_zero_points_are_not_off_by_one(version, sym, word, first_zero, tmp_path):
    tensors = {
        "w.qweight": torch.full([4, 8], 0x99999999).int(),
        "w.qzeros": torch.full([1, 1], word).int(),
        "w.scales": torch.ones(1, 8),
    }
    settings = {"format": version, "bits": 4, "group_size": 32, "sym": sym}
    save(tmp_path, tensors, quantization_config=settings)
    zeros = first_zero, *[8] * 7
    assert opyard.Checkpoint(tmp_path).weight("w").tolist() == [[9 - zero] * 32 for zero in zeros]


def test_a_group_larger_than_any_row(copy_of, tmp_path):
    real = copy_of("gptq-by-row")
    edit_quantization(group_size=2**70)(tmp_path)
    assert_reads_as(tmp_path, real)


def part(name, change):
    return edit_tensor(f"{UP}.{name}", change)


def unquantise_up(tensors):
    for name in "qweight", "qzeros", "scales":
        del tensors[f"{UP}.{name}"]
    tensors[f"{UP}.weight"] = torch.ones(96, 64)


setting = edit_quantization


@pytest.mark.parametrize(
    ("scheme", "damage", "message"),
    [
        ("awq", setting(quant_method="hqq"), "quant_method is 'hqq', but must be 'awq' or"),
        ("awq", setting(version="gemv"), "version is 'gemv', but must be 'gemm'"),
        ("awq", setting(backend="llm-awq"), "backend is 'llm-awq'"),
        ("awq", setting(bits=8), "bits is 8, but must be 4"),
        ("awq", setting(group_size=24), "group_size: must be -1 or a multiple of 32, got 24"),
        ("awq", setting(group_size=None), "settings in .*: it lacks 'group_size'"),
        ("awq", setting(group_size=64), r"qzeros has shape \[2, 8\], but .* imply \[1, 8\]"),
        ("awq", setting(group_size=2**70), r"qzeros has shape \[2, 8\], but .* imply \[1, 8\]"),
        ("awq", drop_tensor(f"{UP}.qzeros"), f"lacks {UP}.qzeros"),
        ("awq", part("qweight", torch.Tensor.float), f"{UP}.qweight is F32, not I32"),
        ("awq", part("scales", lambda t: t / 0), f"scales of {UP} holds .* not finite"),
        ("awq", part("scales", lambda t: t.float() * 1e9), "too large for torch.float16"),
        ("awq", part("scales", lambda t: t.float() * 1e-9), "too small for torch.float16"),
        ("awq", part("weight", lambda _: torch.ones(96, 64)), f"no place for {UP}.weight"),
        ("awq", edit_tensors(unquantise_up), f"is quantised, but {UP} beside it is not"),
        ("awq", edit_config(quantization_config=None), "is quantised, but there are no settings"),
        ("awq", edit_config(quantization_config=compressed()), "settings name another method"),
        ("awq", edit_config(**auto_round(data_type="fp")), "data_type is 'fp'"),
        ("awq", edit_config(**auto_round(act_bits=8)), "act_bits is 8"),
        ("awq", edit_config(**auto_round(packing_format="auto_round:fp8")), "packing_format is"),
        ("gptq", setting(bits=3), "bits is 3, but must be 4 or 8"),
        ("gptq", setting(bits=8), r"q_proj has shape \[64, 32\], but .* imply \[64, 64\]"),
        ("gptq", setting(sym="false"), "sym is 'false', but must be True or False"),
        ("gptq", setting(checkpoint_format="marlin"), "checkpoint_format is 'marlin'"),
        ("gptq", setting(format="gptq_v2"), "format and checkpoint_format disagree"),
        ("gptq", setting(pack_dtype="int16"), "pack_dtype is 'int16'"),
        ("gptq", setting(rotation="hadamard"), "rotation is 'hadamard', but must be unset"),
        ("gptq", setting(dynamic={"+:(": {}}), r"pattern '\(': missing \)"),
        ("gptq", setting(dynamic={".*": {"bits": 2}}), "bits is 2"),
        ("gptq", drop_tensor(f"{UP}.g_idx"), f"lacks {UP}.g_idx"),
        ("gptq", part("g_idx", lambda t: t * 2), f"{UP}: its g_idx does not make groups of 32"),
        ("gptq", part("g_idx", lambda t: 1 - t), f"{UP} and .*gate_proj differ in their g_idx"),
        ("compressed", setting(format="nvfp4-pack-quantized"), "format is 'nvfp4"),
        ("compressed", setting(*GROUP, input_activations={"num_bits": 8}), "input_activations is"),
        ("compressed", setting(*GROUP, targets=["re:.*attn"]), "no entry of config_groups targets"),
        ("compressed", setting(*GROUP, "weights", type="lut"), "type is 'lut'"),
        ("compressed", setting(*GROUP, "weights", strategy="block"), "strategy is 'block'"),
        ("compressed", setting(*GROUP, "weights", actorder="group"), "lacks .*weight_g_idx"),
        ("compressed", drop_tensor(f"{UP}.weight_zero_point"), f"lacks {UP}.weight_zero_point"),
        ("compressed", part("weight_shape", lambda t: t - 1), r"weight_shape says \[95, 63\]"),
    ],
)
def test_what_is_refused(scheme, damage, message, copy_of, tmp_path):
    copy_of(scheme)
    damage(tmp_path)
    with pytest.raises(opyard.Error, match=message):
        read_everything(opyard.Checkpoint(tmp_path))
