"""Quantised checkpoints against the models that each format's own library dequantises."""

import json
from pathlib import Path
from pydoc_data.topics import topics

import pytest
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import opyard
from opyard._checkpoints.files import Checkpoint
from opyard._checkpoints.formats import Matrix, format_for
from opyard._cli import DEFAULT_MODEL

from .. import tiny_models
from ..integrations.test_models import NEEDS, edit_config, edit_tensors, logit_error
from ..nn.test_experts import distance
from ..packers import Awq, CompressedTensors, Gptq, convert
from ..weights import random_routes

pytestmark = pytest.mark.needs(*NEEDS)
ASYMMETRIC = dict(num_bits=4, group_size=32, symmetric=False)
FORMATS = {
    "awq": Awq(),
    "gptq": Gptq(sym=False, desc_act=True),
    "compressed": CompressedTensors(all=(["Linear"], ASYMMETRIC)),
}
SCHEMES = {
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
            r"-:.*\.0\..*o_proj": {},
            r"+:.*down_proj|.*\.w2": {"bits": 8},
            r".*experts\.1\.": {"sym": False, "group_size": 64},
        }
    ),
    "compressed-by-layer": CompressedTensors(
        first=(["Linear"], ASYMMETRIC),
        second=([r"re:.*layers\.1\."], dict(num_bits=8, group_size=32)),
        third=(["model.layers.1.self_attn.q_proj"], dict(num_bits=4, strategy="channel")),
    ),
    "compressed-unquantised-experts": CompressedTensors(
        [r"re:.*layers\.0\..*experts"], all=(["Linear"], ASYMMETRIC | {"num_bits": 8})
    ),
}


def make(folder, family, packer, dtype=torch.float16, **options):
    tiny_models.save(folder / "source", family, dtype)
    return convert(folder / "source", folder, packer, **options)


@torch.inference_mode()
def check(packed, real, device="cpu"):
    """Compares each quantised layer, and then the logits. Returns how many there are."""
    model = opyard.load_model(packed, device=device)
    exact = AutoModelForCausalLM.from_pretrained(real, dtype=torch.float32)
    exact.set_experts_implementation("eager")
    limit = 4 * torch.finfo(model.dtype).eps
    kinds = opyard.Linear, opyard.Experts
    layers = {name: m for name, m in model.named_modules() if isinstance(m, kinds)}
    for name, layer in layers.items():
        if isinstance(layer, opyard.Linear):
            x, routes = torch.randn(8, layer.in_features), []
        else:
            x, (weights, ids) = torch.randn(32, 64), random_routes(32, layer.down.experts, 2)
            routes = [ids.long(), weights]
        found = layer(x.to(device, model.dtype), *(t.to(device) for t in routes))
        assert distance(found, exact.get_submodule(name)(x, *routes)) < limit, name
    assert logit_error(model, exact) < 2 * limit
    return len(layers)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("family", [*tiny_models.SIZES, *tiny_models.DENSE])
def test_every_family_in_every_format(family, format, device, tmp_path):
    # Two layers, each with at least four of attention and one more.
    assert check(*make(tmp_path, family, FORMATS[format]), device) >= 10


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_scheme(scheme, device, tmp_path):
    assert check(*make(tmp_path, "mixtral", SCHEMES[scheme]), device) >= 9


@pytest.mark.parametrize("format", ["gptq", "compressed"])  # AutoAWQ cannot pack so few rows
def test_bfloat16_with_quantised_routers_and_head(format, device, tmp_path):
    made = make(tmp_path, "deepseek_v3", FORMATS[format], torch.bfloat16, layers=".*(gate|head)")
    assert check(*made, device) == 1


def test_a_folder_as_auto_gptq_left_it(tmp_path):
    packed, real = make(tmp_path, "qwen3_moe", FORMATS["gptq"])
    edit_config(quantization_config=None)(packed)
    settings = {"bits": 4, "group_size": 32, "desc_act": True, "sym": False}
    (packed / "quantize_config.json").write_text(json.dumps(settings))

    def add_what_it_saved(tensors):
        for name in [name for name in tensors if name.endswith(".scales")]:
            tensors[name.replace("scales", "bias")] = torch.zeros_like(tensors[name][0])
        tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = torch.ones(8)

    edit_tensors(add_what_it_saved)(packed)
    (packed / "model.safetensors").rename(packed / "gptq_model-4bit-32g.safetensors")
    assert check(packed, real) == 12


def test_compressed_tensors_with_groups_in_any_order(tmp_path):
    """Its packer no longer writes these, so the groups are shuffled here, whole words at a time."""
    packed, real = make(tmp_path, "llama", FORMATS["compressed"])
    name, words = "model.layers.0.mlp.down_proj.weight", torch.randperm(96 // 8)
    channels = (8 * words[:, None] + torch.arange(8)).flatten()
    shuffled = lambda t: {  # noqa: E731
        f"{name}_packed": t[f"{name}_packed"][:, words],
        f"{name}_g_idx": channels.int() // 32,
    }
    edit_tensors(lambda t: t.update(shuffled(t)))(packed)
    edit_tensors(lambda t: t.update({name: t[name][:, channels]}))(real)
    assert check(packed, real) == 14


def test_shards_and_layers_for_speculation(tmp_path):
    packed, real = make(tmp_path, "deepseek_v3", FORMATS["awq"])
    edit_config(num_nextn_predict_layers=1)(packed)

    def shard(tensors):
        tensors["model.layers.2.eh_proj.weight"] = torch.ones(1)
        files = {name: f"model-{number % 3}.safetensors" for number, name in enumerate(tensors)}
        for file in set(files.values()):
            save_file(
                {name: t for name, t in tensors.items() if files[name] == file}, packed / file
            )
        (packed / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))

    edit_tensors(shard)(packed)
    (packed / "model.safetensors").unlink()
    assert check(packed, real) == 17
    (packed / "model-1.safetensors").unlink()
    with pytest.raises(opyard.ArgumentError, match=r"cannot read .*model-1\.safetensors"):
        opyard.load_model(packed)


UP, GROUP = "model.layers.0.mlp.experts.3.up_proj", ("config_groups", "all")


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    def folder(format, made={}):  # noqa: B006
        if format not in made:
            made[format] = make(tmp_path_factory.mktemp(format), "qwen3_moe", FORMATS[format])[0]
        return made[format]

    return folder


def setting(*path, **changes):
    def edit(folder):
        config = json.loads((folder / "config.json").read_bytes())
        place = config["quantization_config"]
        for key in path:
            place = place[key]
        place |= changes
        edit_config(**config)(folder)

    return edit


def tensor(part, change=None):
    name = f"{UP}.{part}"
    if change is None:
        return edit_tensors(lambda t: t.pop(name))
    return edit_tensors(lambda t: t.update({name: change(t.get(name))}))


@pytest.mark.parametrize(
    ("format", "damage", "message"),
    [
        ("awq", setting(quant_method="fp8"), "quant_method is 'fp8', but must be 'awq' or"),
        ("awq", setting(version="gemv"), "version is 'gemv', but must be 'gemm'"),
        ("awq", setting(bits=8), "bits is 8, but must be 4"),
        ("awq", setting(group_size=16), "group_size: must be -1 or a multiple of 32, got 16"),
        ("awq", setting(group_size=None), "settings in .*: it lacks 'group_size'"),
        ("awq", setting(group_size=64), r"qzeros has shape \[2, 4\], but .* imply \[1, 4\]"),
        ("awq", tensor("qzeros"), f"lacks {UP}.qzeros"),
        ("awq", tensor("qweight", torch.Tensor.float), f"{UP}.qweight is F32, not I32"),
        ("awq", tensor("scales", lambda t: t / 0), f"{UP} has scales that are not finite"),
        ("awq", tensor("bias", lambda _: torch.ones(32)), f"no place for {UP}.bias"),
        ("awq", tensor("weight", lambda _: torch.ones(32, 64)), f"no place for {UP}.weight"),
        ("awq", edit_config(quantization_config=None), "lacks .*experts.0.gate_proj.weight"),
        ("gptq", setting(bits=3), "bits is 3, but must be 4 or 8"),
        ("gptq", setting(sym="false"), "sym is 'false', but must be True or False"),
        ("gptq", setting(checkpoint_format="marlin"), "checkpoint_format is 'marlin'"),
        ("gptq", setting(format="gptq_v2"), "format and checkpoint_format disagree"),
        ("gptq", setting(pack_dtype="int16"), "pack_dtype is 'int16'"),
        ("gptq", setting(rotation="hadamard"), "rotation is 'hadamard', but must be unset"),
        ("gptq", setting(dynamic={"+:(": {}}), r"pattern '\(': missing \)"),
        ("gptq", setting(dynamic={".*": {"bits": 2}}), "bits is 2"),
        ("gptq", tensor("g_idx"), f"lacks {UP}.g_idx"),
        ("gptq", tensor("g_idx", lambda t: t * 2), f"{UP}: its g_idx does not make groups of 32"),
        ("gptq", tensor("g_idx", lambda t: 1 - t), f"{UP} and .*gate_proj differ in their g_idx"),
        ("compressed", setting(format="nvfp4-pack-quantized"), "format is 'nvfp4"),
        ("compressed", setting(kv_cache_scheme={"num_bits": 8}), "kv_cache_scheme is "),
        ("compressed", setting(*GROUP, input_activations={"num_bits": 8}), "input_activations is"),
        ("compressed", setting(*GROUP, targets=["re:.*attn"]), "no entry of config_groups targets"),
        ("compressed", setting(*GROUP, "weights", type="float"), "type is 'float'"),
        ("compressed", setting(*GROUP, "weights", strategy="block"), "strategy is 'block'"),
        ("compressed", setting(*GROUP, "weights", actorder="group"), "lacks .*weight_g_idx"),
        ("compressed", setting(*GROUP, "weights", symmetric=True), "no place for .*zero_point, or"),
        ("compressed", tensor("weight_zero_point"), f"lacks {UP}.weight_zero_point"),
        ("compressed", tensor("weight_shape", lambda t: t - 1), r"weight_shape says \[31, 63\]"),
    ],
)
def test_a_checkpoint_that_cannot_be_served(format, damage, message, checkpoints, tmp_path):
    for path in checkpoints(format).iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    damage(tmp_path)
    with pytest.raises(opyard.Error, match=f"^load_model: .*{message}"):
        opyard.load_model(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "packer",
    [
        Awq(128),
        Gptq(group_size=128, sym=False, desc_act=True),
        CompressedTensors(all=(["Linear"], ASYMMETRIC | {"group_size": 128})),
    ],
    ids=FORMATS,
)
@torch.no_grad()
def test_real_granite(packer, device, tmp_path):
    source = Path(snapshot_download(DEFAULT_MODEL, allow_patterns=["*.json", "*.safetensors"]))
    packed, real = convert(source, tmp_path, packer)
    tokenizer = AutoTokenizer.from_pretrained(packed)
    text = tokenizer(topics["execmodel"], return_tensors="pt").input_ids[:, :512]
    exact = AutoModelForCausalLM.from_pretrained(real, dtype=torch.float32)(text).logits
    found = opyard.load_model(packed, device=device)(text.to(device)).logits.cpu()
    exact, found = (logits[0].float().log_softmax(-1) for logits in (exact, found))
    divergence = (exact.exp() * (exact - found)).sum(-1).mean()
    print(f"mean KL divergence {divergence:.4f}")
    # What remains is bfloat16's rounding, which changes a few tokens' experts.
    assert divergence < 0.005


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
        "w.qweight": torch.full([4, 8], 0x88888888).int(),
        "w.qzeros": torch.full([1, 1], word).int(),
        "w.scales": torch.ones(1, 8),
    }
    save_file(tensors, tmp_path / "model.safetensors")
    gptq = format_for({"format": version, "bits": 4, "group_size": 32, "sym": sym})
    matrix = Matrix(Checkpoint(tmp_path), "w", 8, 32, torch.device("cpu"))
    real = gptq.read(matrix, gptq.scheme("w"))[0].dequantize(0, 4, torch.float32)
    assert real.tolist() == [[8 - zero] * 32 for zero in (first_zero, *[8] * 7)]
