"""`load_model` on FP8, MXFP4 and NVFP4 checkpoints, and on experts that are not plain SwiGLU."""

import pytest
import torch

import opyard

from .. import tiny_models
from ..checkpoints.test_floats import MODELOPT, PACKERS
from ..float_packers import save_gpt_oss
from ..logits import logit_error
from ..models.test_floats import dequantised_modelopt
from .test_models import NEEDS, count
from .test_quantized_models import check, make

pytestmark = pytest.mark.needs(*NEEDS)


@pytest.mark.parametrize(
    ("family", "name", "counts"),
    [
        ("deepseek_v3", "compressed-partial-blocks", (1, 16)),
        ("qwen3_moe", "fp8-blocks", (1, 11)),
        ("granitemoe", "mxfp4", (2, 8)),
        ("qwen2_moe", "mixed", (2, 14)),
    ],
)
def test_logits_follow_transformers(family, name, counts, device, tmp_path):
    assert check(*make(tmp_path, family, PACKERS[name]), device) == counts


def test_modelopt(device):
    model = opyard.load_model(MODELOPT, device=device)
    assert count(model, opyard.Linear) == 9
    assert logit_error(model, dequantised_modelopt()) < 0.03


def test_gpt_oss(device, tmp_path):
    exact = save_gpt_oss(tmp_path)
    model = opyard.load_model(tmp_path, device=device)
    assert count(model, opyard.Experts) == 2
    assert logit_error(model, exact) < 0.008


def test_gpt_oss_with_whole_experts_among_quantised_layers(tmp_path):
    assert check(*make(tmp_path, "gpt_oss", PACKERS["compressed-channel"])) == (0, 8)


@pytest.mark.parametrize(("name", "ours"), [("gelu", "gelu"), ("gelu_new", "gelu_tanh")])
def test_gelu_experts(name, ours, tmp_path):
    exact = tiny_models.save(tmp_path, "olmoe", torch.float16, hidden_act=name).float()
    model = opyard.load_model(tmp_path, 8, 32)
    assert logit_error(model, exact) < 0.025
    # The two kinds of GELU differ by less than the rounding does.
    assert model.model.layers[0].mlp.experts.hidden_act == ours
