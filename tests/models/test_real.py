"""Real models from the hub, with the runner's defaults."""

from pydoc_data.topics import topics

import pytest
import torch
from transformers import AutoModelForCausalLM

import opyard

pytestmark = pytest.mark.slow
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@torch.no_grad()
def bfloat16_logits(name, token_ids, monkeypatch):
    """Products are widened and rounded back, since most CPUs are very slow at bfloat16's own."""
    linear = torch.nn.functional.linear

    def widened(x, weight, bias=None):
        return linear(x.float(), weight.float(), bias).to(x.dtype)

    monkeypatch.setattr(torch.nn.functional, "linear", widened)
    model = AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.bfloat16, experts_implementation="eager"
    )
    return model(torch.tensor([token_ids])).logits[0].float()


def mean_kl(found, exact):
    found, exact = found.cpu().log_softmax(-1), exact.log_softmax(-1)
    return (exact.exp() * (exact - found)).sum(-1).mean().item()


def test_granite_is_small_and_close_to_bfloat16(device, monkeypatch):
    llm = opyard.LLM(GRANITE, device)
    token_ids = llm.tokenizer.encode(topics["execmodel"])[:512]
    exact = bfloat16_logits(GRANITE, token_ids, monkeypatch)
    divergence = mean_kl(llm.logits(token_ids), exact)
    print(f"mean KL divergence {divergence:.4f}, in {llm.weight_bytes / 1e6:.1f} MB")
    assert divergence <= 0.09 and llm.weight_bytes <= 800e6

    from_weights = mean_kl(opyard.LLM(GRANITE, device, activations=None).logits(token_ids), exact)
    print(f"{from_weights:.4f} of that is from the weights")
    assert divergence - from_weights <= 0.005


def test_a_dense_model_answers_with_no_flag(device, monkeypatch):
    llm = opyard.LLM(SMOL, device)
    answer = llm.chat(
        [{"role": "user", "content": "What is the capital of France?"}], max_tokens=12
    )
    assert "Paris" in answer.text

    token_ids = llm.tokenizer.encode(topics["execmodel"])[:512]
    exact = bfloat16_logits(SMOL, token_ids, monkeypatch)
    rounded = mean_kl(llm.logits(token_ids), exact)
    whole = mean_kl(opyard.LLM(SMOL, device, bit=None).logits(token_ids), exact)
    print(f"mean KL divergence {rounded:.4f} by default, and {whole:.4f} with bit=None")
    assert whole < 0.005
