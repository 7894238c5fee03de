"""The experts implementation named `opyard`."""

import pytest
import torch

import opyard

from .. import tiny_models
from ..logits import logit_error

pytestmark = pytest.mark.needs("fused_experts")
TOKENS = torch.tensor([[1, 2, 3]])


def switched(family="olmoe", dtype=torch.float16, bit=8, **sizes):
    opyard.register_experts(bit, 32)
    model = tiny_models.build(family, dtype, **sizes)
    model.set_experts_implementation("opyard")
    return model


@pytest.mark.parametrize("family", ["deepseek_v3", "gpt_oss", "granitemoe", "qwen2_moe"])
def test_it_follows_the_model_and_can_be_undone(family, device):
    torch.manual_seed(1)
    exact = tiny_models.build(family, torch.float16).to(device)
    torch.manual_seed(1)
    model = switched(family).to(device)
    assert 0 < logit_error(model, exact) < 0.02
    assert model.state_dict().keys() == exact.state_dict().keys()
    model.set_experts_implementation(exact.config._experts_implementation)
    assert logit_error(model, exact) == 0


@torch.no_grad()
def test_weights_are_rounded_once_and_again_when_they_change():
    model = switched()
    experts = model.model.layers[0].mlp.experts
    call = torch.randn(3, 64).half(), torch.tensor([[0], [1], [2]]), torch.ones(3, 1)
    first, held = experts(*call), experts._opyard
    assert torch.equal(experts(*call), first) and experts._opyard is held
    experts.down_proj *= 2
    torch.testing.assert_close(experts(*call), 2 * first)
    opyard.register_experts(4, 32)
    assert not torch.allclose(experts(*call), 2 * first, rtol=0.01)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_refresh_follows_changes_that_torch_does_not_count(mode):
    with mode():
        model = switched()
        experts = model.model.layers[0].mlp.experts
        call = torch.randn(3, 64).half(), torch.tensor([[0], [1], [2]]), torch.ones(3, 1)
        first = experts(*call)
        experts.down_proj.data.mul_(2)
        opyard.refresh_experts(model)
        torch.testing.assert_close(experts(*call), 2 * first)


@torch.no_grad()
def test_it_compiles_after_a_first_call():
    model = switched()
    expected = model(TOKENS).logits
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(TOKENS).logits, expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: switched(hidden_act="relu"), "OlmoeExperts: its activation must be plain SwiGLU"),
        (lambda: switched(dtype=torch.float32), "must be float16 or bfloat16, not torch.float32"),
        (lambda: switched(intermediate_size=48), "group_size: .* the 48 inputs of down"),
        (lambda: switched().train(), "no gradient"),
        (lambda: opyard.refresh_experts("model"), "refresh_experts: model: expected a module"),
        (lambda: switched(bit=3), "register_experts: bit: must be 4 or 8"),
    ],
)
def test_what_it_refuses(make, message):
    with pytest.raises(opyard.Error, match=message):
        make()(TOKENS)
