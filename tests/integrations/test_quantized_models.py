"""`load_model` on quantised checkpoints, against the models that the packers dequantise.

The methods' own variety is tested without a model, in checkpoints/test_methods.py.
"""

from pathlib import Path
from pydoc_data.topics import topics

import pytest
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

import opyard
from opyard._cli import DEFAULT_MODEL

from .. import tiny_models
from ..checkpoints.folders import ASYMMETRIC, METHODS
from ..edits import edit_tensor, edit_tensors
from ..logits import logit_error
from ..packers import Awq, CompressedTensors, Gptq, convert
from .test_models import MORE, NEEDS, count

pytestmark = pytest.mark.needs(*NEEDS)


def make(folder, family, packer, dtype=torch.float16, **options):
    tiny_models.save(folder / "source", family, dtype, **MORE.get(family, {}))
    return convert(folder / "source", folder, packer, **options)


def check(packed, real, device="cpu"):
    """Compares the logits, and returns how many `Experts` and `Linear` there are."""
    model = opyard.load_model(packed, device=device)
    exact = AutoModelForCausalLM.from_pretrained(real, dtype=torch.float32)
    assert logit_error(model, exact) < 8 * torch.finfo(model.dtype).eps
    return count(model, opyard.Experts), count(model, opyard.Linear)


@pytest.mark.parametrize(
    ("family", "method", "counts"),
    [
        ("mixtral", "awq", (2, 8)),
        ("granitemoe", "awq", (2, 8)),
        ("granitemoe", "gptq", (2, 8)),
        ("qwen2_moe", "gptq", (2, 14)),
        ("deepseek_v3", "compressed", (1, 16)),
        ("llama", "gptq", (0, 14)),
        ("gemma2", "compressed", (0, 14)),
        ("phi3", "awq", (0, 8)),
    ],
)
def test_logits_follow_transformers(family, method, counts, device, tmp_path):
    assert check(*make(tmp_path, family, METHODS[method]), device) == counts


@pytest.mark.parametrize(
    ("family", "packer", "counts"),
    [
        ("glm4_moe", Gptq(dynamic={"-:.*shared_experts": {}}), (1, 11)),
        ("qwen3_next", CompressedTensors(["re:.*attn"], all=(["Linear"], ASYMMETRIC)), (2, 6)),
        ("olmoe", CompressedTensors([r"re:.*s\.0\.mlp"], all=(["Linear"], ASYMMETRIC)), (1, 8)),
    ],
)
def test_layers_that_were_left_whole(family, packer, counts, device, tmp_path):
    assert check(*make(tmp_path, family, packer), device) == counts


def test_bfloat16_with_quantised_routers_and_head(device, tmp_path):
    made = make(tmp_path, "deepseek_v3", METHODS["gptq"], torch.bfloat16, layers=".*(gate|head)")
    assert check(*made, device) == (0, 1)


def test_a_layer_whose_weight_the_model_reads_is_dequantised(tmp_path):
    made = make(tmp_path, "falcon", METHODS["compressed"], layers=".*dense")
    with pytest.warns(UserWarning, match="2 linear layers, such as .*dense, are dequantised"):
        assert check(*made) == (0, 0)


def test_a_matrix_that_transformers_rearranges_is_dequantised(tmp_path):
    made = make(tmp_path, "hrm_text", METHODS["compressed"], layers=".*(gate_up|down)_proj")
    with pytest.warns(UserWarning, match="linear layers, such as .*gate_up_proj, are dequantised"):
        assert check(*made) == (0, 4)


def test_gpt2_keeps_its_matrices_transposed(tmp_path):
    class Transposing(Gptq):
        def pack(self, name, weight):
            tensors, real = super().pack(name, weight.T)
            return tensors, real.T

    assert check(*make(tmp_path, "gpt2", Transposing(), layers=r".*\.c_\w+")) == (0, 8)


def test_the_extra_tensors_that_auto_gptq_saved(tmp_path):
    packed, real = make(tmp_path, "qwen3_moe", METHODS["gptq"])

    def add_them(tensors):
        for name in [name for name in tensors if name.endswith(".scales")]:
            tensors[name.replace("scales", "bias")] = torch.zeros_like(tensors[name][0])
        tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = torch.ones(8)

    edit_tensors(add_them)(packed)
    assert check(packed, real) == (1, 11)
    edit_tensor("model.layers.0.self_attn.q_proj.bias", torch.ones_like)(packed)
    with pytest.raises(opyard.ArgumentError, match=r"no place for .*q_proj\.bias"):
        opyard.load_model(packed)


def test_half_of_an_expert_is_not_rounded_unasked(tmp_path):
    packed, _ = make(tmp_path, "olmoe", METHODS["awq"], layers=".*(gate|up)_proj")
    with pytest.raises(opyard.UnsupportedError, match="down_proj was expected to be stored quant"):
        opyard.load_model(packed)


@pytest.mark.slow
@pytest.mark.parametrize(
    "packer",
    [
        Awq(128),
        Gptq(group_size=128, sym=False, desc_act=True),
        CompressedTensors(all=(["Linear"], ASYMMETRIC | {"group_size": 128})),
    ],
    ids=METHODS,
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
