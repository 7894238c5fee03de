"""FP8, MXFP4 and NVFP4 checkpoints, against what their own libraries pack and dequantise."""

import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import opyard
from opyard._references.common.formats import dequantize

from ..edits import drop_tensor, edit_config, edit_quantization, edit_tensor
from ..float_packers import CompressedFloats, TransformersFp8, dequantize_gpt_oss, random_bytes
from .folders import BLOCK, UP, K, Q, read_everything, save, stacks, write

pytestmark = pytest.mark.filterwarnings("error::UserWarning:opyard")
E4M3 = torch.float8_e4m3fn
PACKERS = {
    "fp8-blocks": TransformersFp8([16, 32]),
    "fp8-exponents": TransformersFp8([32, 32], scale_fmt="ue8m0"),
    "fp8-tensor": TransformersFp8(None),
    "compressed-tensor": CompressedFloats("FP8"),
    "compressed-channel": CompressedFloats("FP8_DYNAMIC"),
    "compressed-partial-blocks": CompressedFloats("FP8_BLOCK", block_structure=[40, 64]),
    "mxfp8": CompressedFloats("MXFP8"),
    "mxfp4": CompressedFloats("MXFP4"),
    "nvfp4": CompressedFloats("NVFP4"),
    "mixed": CompressedFloats({"re:.*(down|k)_proj": "FP8_DYNAMIC", "Linear": "NVFP4A16"}),
    "mixed-groups": CompressedFloats({r"re:.*experts\.1": "MXFP8", "Linear": "FP8_DYNAMIC"}),
}
# ModelOpt 0.49.0 exported this random Llama, with each of six formats on some of its layers.
# `dequantised.safetensors` holds what that tool's `QTensor` classes make of them.
MODELOPT = Path(__file__).with_name("modelopt")


def assert_same(found, real):
    """NVFP4's three factors may be multiplied in either order."""
    torch.testing.assert_close(found, real.float(), rtol=3e-7, atol=0)


def weight(folder, name="w"):
    return opyard.Checkpoint(folder).weight(name, dtype=torch.float32)


def save_matrix(folder, settings, **parts):
    save(folder, {f"w.{part}": t for part, t in parts.items()}, quantization_config=settings)


def expert_stacks(keywords):
    """Gate and up, and down, from the keywords of `Experts`."""
    for key, format in zip(("gate_up", "down"), keywords["format"], strict=True):
        plain = keywords[key]
        experts = range(len(plain["qweight"]))
        yield torch.stack([dequantize(format, {k: plain[k][e] for k in plain}) for e in experts])


@pytest.mark.parametrize("name", PACKERS)
def test_every_scheme(name, tmp_path):
    real = write(tmp_path, PACKERS[name])
    checkpoint = opyard.Checkpoint(tmp_path)
    for matrix in Q, K:
        assert_same(checkpoint.weight(matrix, dtype=torch.float32), real[matrix])
    for found, stack in zip(expert_stacks(checkpoint.experts(BLOCK)), stacks(real), strict=True):
        assert_same(found, stack)
    checkpoint.require_all_read()

    assert checkpoint.can_join(Q, K) == (name != "mixed")
    if name != "mixed":
        joined = checkpoint.linear(Q, K)
        assert_same(dequantize(joined["format"], joined["weights"]), torch.cat([real[Q], real[K]]))


def every_e4m3(rows):
    """Each row has all the codes, with zero in the place of NaN."""
    codes = torch.stack([torch.randperm(256) for _ in range(rows)]).to(torch.uint8)
    return codes.where(codes & 0x7F != 0x7F, 0).view(E4M3)


def every_byte(rows, columns):
    return (torch.randperm(rows * columns) % 256).to(torch.uint8).view(rows, columns)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", ["fp8-blocks", "compressed-channel"])
def test_every_fp8_code_with_odd_scales(name, dtype, tmp_path):
    limits = torch.finfo(dtype)
    odd = torch.tensor([limits.tiny / 8, -limits.tiny, 0, -0.3, 1, 3, limits.max / 512, -7])
    if name == "fp8-blocks":
        parts = {"weight": every_e4m3(16), "weight_scale_inv": odd.to(dtype).view(1, 8)}
    else:
        parts = {"weight": every_e4m3(8), "weight_scale": odd.to(dtype).view(8, 1)}
    save_matrix(tmp_path, PACKERS[name].settings(), **parts)
    assert torch.equal(weight(tmp_path), PACKERS[name].dequantize("w", parts))


def test_every_mxfp4_code_with_every_scale(tmp_path):
    """Above 252, the largest codes overflow float32."""
    codes = torch.arange(0, 256, 17, dtype=torch.uint8).bitwise_xor(0x10).repeat(253, 1)
    parts = {"weight_packed": codes, "weight_scale": torch.arange(253).to(torch.uint8)[:, None]}
    save_matrix(tmp_path, PACKERS["mxfp4"].settings(), **parts)
    assert torch.equal(weight(tmp_path), PACKERS["mxfp4"].dequantize("w", parts))


@pytest.mark.parametrize("overall", [2688.0, -0.37, 1e-30, 1e30])
def test_every_nvfp4_code_with_every_scale(overall, tmp_path):
    parts = {
        "weight_packed": every_byte(4, 256 * 8),
        "weight_scale": every_e4m3(4),
        "weight_global_scale": torch.tensor([overall]),
    }
    save_matrix(tmp_path, PACKERS["nvfp4"].settings(), **parts)
    assert_same(weight(tmp_path), PACKERS["nvfp4"].dequantize("w", parts))


@pytest.mark.parametrize("settings_file", ["config.json", "hf_quant_config.json", "both"])
def test_modelopt(settings_file, tmp_path):
    shutil.copytree(MODELOPT, tmp_path, dirs_exist_ok=True)
    if settings_file == "config.json":
        (tmp_path / "hf_quant_config.json").unlink()
    elif settings_file == "hf_quant_config.json":
        edit_config(quantization_config=None)(tmp_path)
    checkpoint, real = opyard.Checkpoint(tmp_path), load_file(MODELOPT / "dequantised.safetensors")
    quantized = list(filter(checkpoint.is_quantized, checkpoint.matrices))
    assert {f"{name}.weight" for name in quantized} == real.keys()
    for name in quantized:
        assert_same(checkpoint.weight(name, dtype=torch.float32), real[f"{name}.weight"])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("compressed-channel", {"quant_method": "fbgemm_fp8", "activation_scale_ub": 1200.0}),
        ("compressed-tensor", {"quant_method": "fp8", "activation_scheme": "static"}),
        ("mxfp8", {"quant_method": "auto-round", "data_type": "mx_fp", "bits": 8}),
        ("mxfp4", {"quant_method": "auto-round", "data_type": "mx_fp", "bits": 4}),
    ],
)
def test_the_same_tensors_under_the_settings_of_other_tools(name, settings, tmp_path):
    real = write(tmp_path, PACKERS[name])
    if settings["quant_method"] == "auto-round":
        settings = settings | {"packing_format": "auto_round:llm_compressor"}
    edit_config(quantization_config=settings)(tmp_path)
    assert_same(weight(tmp_path, Q), real[Q])
    read_everything(opyard.Checkpoint(tmp_path))


def test_fp8_experts_stored_as_stacks(tmp_path):
    packer, tensors, real = PACKERS["fp8-blocks"], {}, []
    for part, shape in ("gate_up_proj", (3, 64, 96)), ("down_proj", (3, 96, 32)):
        packed, stack = packer.pack(part, torch.randn(shape))
        tensors[f"mlp.experts.{part}"] = packed["weight"]
        tensors[f"mlp.experts.{part}_scale_inv"] = packed["weight_scale_inv"]
        real.append(stack)
    save(tmp_path, tensors, quantization_config=packer.settings())
    assert all(map(torch.equal, expert_stacks(opyard.Checkpoint(tmp_path).experts("mlp")), real))


def test_gpt_oss_has_gate_and_up_in_alternate_rows(tmp_path):
    tensors, real = {}, []
    for part, rows, groups in ("gate_up_proj", 64, 2), ("down_proj", 64, 1):
        blocks, scales = random_bytes(3, rows, groups, 16), random_bytes(3, rows, groups, high=253)
        parts = {"blocks": blocks, "scales": scales, "bias": torch.randn(3, rows).half()}
        tensors |= {f"mlp.experts.{part}_{key}": tensor for key, tensor in parts.items()}
        real.append(dequantize_gpt_oss(blocks, scales).mT)
    save(tmp_path, tensors, model_type="gpt_oss", quantization_config={"quant_method": "mxfp4"})
    keywords = opyard.Checkpoint(tmp_path).experts("mlp", (3, 64, 32), local_experts=[2, 0])
    gate_up, down = expert_stacks(keywords)
    rows = [*range(0, 64, 2), *range(1, 64, 2)]
    assert torch.equal(gate_up, real[0][[2, 0]][:, rows])
    assert torch.equal(down, real[1][[2, 0]])
    bias = tensors["mlp.experts.gate_up_proj_bias"]
    assert torch.equal(keywords["gate_up_bias"], bias[[2, 0]][:, rows])


def test_the_size_of_a_block_is_not_guessed_from_the_shapes(tmp_path):
    """DeepSeek's `kv_a_proj_with_mqa` has 576 rows."""
    parts = {"weight": torch.ones(576, 128).to(E4M3), "weight_scale_inv": torch.arange(1.0, 6)}
    save_matrix(tmp_path, {"quant_method": "fp8", "weight_block_size": [128, 128]}, **parts)
    assert weight(tmp_path)[[127, 128, 575], 0].tolist() == [1, 2, 5]


def test_a_scale_stored_as_a_byte_is_an_exponent(tmp_path):
    parts = {"weight": torch.ones(1, 32).to(E4M3), "weight_scale_inv": torch.tensor([[126]]).byte()}
    save_matrix(tmp_path, {"quant_method": "fp8", "weight_block_size": [128, 128]}, **parts)
    assert weight(tmp_path).unique().tolist() == [0.5]


def test_the_even_channel_is_in_the_low_half_of_a_byte(tmp_path):
    codes, scales = torch.zeros(2, 16).byte(), torch.tensor([[127], [0]]).byte()
    codes[:, 0] = 0x21
    save_matrix(tmp_path, PACKERS["mxfp4"].settings(), weight_packed=codes, weight_scale=scales)
    assert weight(tmp_path)[:, :3].tolist() == [[0.5, 1, 0], [2**-128, 2**-127, 0]]


@pytest.mark.parametrize(("tool", "expected"), [("modelopt", [8, 32]), ("compressed", [128, 32])])
def test_gate_and_up_keep_their_own_global_scales(tool, expected, device, tmp_path):
    """ModelOpt's multiplies the weights, and that of compressed-tensors divides them."""
    codes, overall, settings = "weight_packed", "weight_global_scale", PACKERS["nvfp4"].settings()
    if tool == "modelopt":
        codes, overall, settings = "weight", "weight_scale_2", {"quant_algo": "NVFP4"}
    tensors = {}
    for name, scale in ("gate", 0.25), ("up", 1.0):
        tensors[f"{name}.{codes}"] = torch.full([1, 16], 0x22).byte()  # ones
        tensors[f"{name}.weight_scale"] = torch.ones(1, 2).to(E4M3)
        tensors[f"{name}.{overall}"] = torch.tensor(scale)
    save(tmp_path, tensors, quantization_config=settings)
    linear = opyard.Linear(**opyard.Checkpoint(tmp_path, device).linear("gate", "up"))
    assert linear(torch.ones(1, 32, device=device).half()).tolist() == [expected]


def part(name, change):
    return edit_tensor(f"{UP}.{name}", change)


def last_byte(name, value):
    def change(tensor):
        tensor.view(torch.uint8).view(-1)[-1] = value
        return tensor

    return part(name, change)


def presets(**others):
    """Writes the checkpoint again, in FP8 but for the matrices whose names end in these keys."""
    targets = {f"re:.*{end}$": preset for end, preset in others.items()} | {"Linear": "FP8"}
    return lambda folder: write(folder, CompressedFloats(targets))


def settings(**values):
    return edit_config(quantization_config=values)


setting, WEIGHTS = edit_quantization, ("config_groups", "group_0", "weights")


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("fp8-blocks", last_byte("weight", 0x7F), f"{UP}.weight holds .* not finite"),
        ("fp8-blocks", last_byte("weight", 0xFF), f"{UP}.weight holds .* not finite"),
        ("fp8-blocks", part("weight_scale_inv", lambda t: t / 0), "scale_inv holds .* not finite"),
        ("fp8-blocks", drop_tensor(f"{UP}.weight_scale_inv"), f"lacks {UP}.weight_scale_inv"),
        ("fp8-blocks", part("weight", lambda t: t.to(torch.float8_e5m2)), "beside it is not"),
        ("fp8-blocks", setting(weight_block_size=[32, 32]), r"\[4, 2\], but .* imply \[2, 2\]"),
        ("fp8-blocks", setting(weight_block_size=None), r"\[4, 2\], but .* imply \[64, 1\]"),
        ("fp8-blocks", setting(weight_block_size=[16, 0]), "not two positive integers"),
        ("fp8-blocks", setting(weight_block_size=[16, 16]), "16 inputs, which is no multiple"),
        ("fp8-blocks", setting(fmt="e5m2"), "fmt is 'e5m2'"),
        ("fp8-blocks", setting(expert_dtype="fp4"), "expert_dtype is 'fp4'"),
        ("fp8-blocks", edit_config(quantization_config=None), "q_proj.weight is F8_E4M3, not"),
        ("fp8-exponents", last_byte("weight_scale_inv", 255), "scale_inv holds .* not finite"),
        ("mxfp4", last_byte("weight_scale", 255), f"{UP}.weight_scale holds .* not finite"),
        ("mxfp4", part("weight_scale", torch.Tensor.float), "weight_scale is F32, not U8"),
        ("mxfp4", setting(*WEIGHTS, group_size=16), "format is 'mxfp4-pack-quantized'"),
        ("mxfp4", setting(*WEIGHTS, num_bits=6), "num_bits is 6"),
        ("mxfp4", setting(*WEIGHTS, symmetric=False), "symmetric is False"),
        ("mxfp4", setting(transform_config={"type": "hadamard"}), "transform_config is"),
        ("nvfp4", last_byte("weight_scale", 0x7F), f"{UP}.weight_scale holds .* not finite"),
        ("nvfp4", part("weight_global_scale", torch.zeros_like), "reciprocal of .* not finite"),
        ("nvfp4", part("weight_global_scale", lambda t: t / 0), "global_scale holds .* not finite"),
        ("nvfp4", part("pre_quant_scale", lambda _: torch.ones(64)), "no place for .*pre_quant"),
        ("nvfp4", settings(quant_method="modelopt", quant_algo="NVFP4_AWQ"), "is 'nvfp4_awq'"),
        ("nvfp4", presets(up_proj="NVFP4"), "gate_proj and .*up_proj .* cannot be joined"),
    ],
)
def test_what_is_refused(name, damage, message, tmp_path):
    write(tmp_path, PACKERS[name])
    damage(tmp_path)
    with pytest.raises(opyard.Error, match=message):
        read_everything(opyard.Checkpoint(tmp_path))
