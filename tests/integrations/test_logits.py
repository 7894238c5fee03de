"""The check that the model tests rest on must itself notice what goes wrong."""

from copy import deepcopy

import pytest
import torch

from .. import tiny_models
from ..logits import logit_error


@pytest.fixture
def models():
    exact = tiny_models.build("mixtral", torch.float32)
    return deepcopy(exact), exact


@pytest.mark.parametrize("place", [1, (0, 7)], ids=["a sequence", "one token"])
@pytest.mark.parametrize("garbage", [torch.randn_like, lambda logits: logits * torch.nan])
def test_garbage_fails(place, garbage, models):
    def spoil(module, arguments, logits):
        logits[place] = garbage(logits[place])

    assert logit_error(*models) == 0
    models[0].lm_head.register_forward_hook(spoil)
    assert not logit_error(*models) < 0.5


def reroute(model, tokens):
    def change(module, arguments):
        arguments[1][tokens] = (arguments[1][tokens] + 1) % 4

    model.model.layers[0].mlp.experts.register_forward_pre_hook(change)


def test_a_token_may_change_its_experts(models):
    reroute(models[0], 3)
    assert logit_error(*models) == 0


def test_a_wrong_router_fails(models):
    reroute(models[0], slice(20))
    with pytest.raises(AssertionError, match="too many routes changed"):
        logit_error(*models)
