"""The runner on every platform, the emulated ones too.

The models are those that release 0.1.0 stored with their logits, so this needs no transformers.
"""

import pytest
import torch

import opyard

from ..logits import largest_error
from ..released.files import STORED, load
from ..targets import EMULATED, default_target
from ..weights import random_plain

LIMIT = 0.03  # of a position's norm: a few roundings in bfloat16
NEW_TOKENS = 20  # which reach a second page
ATTENTION = "fused_qk_norm_rope_cache", "paged_attention"
# The operators whose kernels each model's tokens depend on most.
MODELS = {
    "moe": ("quantized_experts", "linear", *ATTENTION),
    "moe_all_layers_int8": ("quantized_experts", "quantized_linear", *ATTENTION),
}


@pytest.fixture
def open_llm(device, monkeypatch):
    for package in "safetensors", "tokenizers":
        pytest.importorskip(package)
    if EMULATED:  # its tensors lie in host memory, and the build has no CPU platform
        for module in "_engine.llm", "_checkpoints.checkpoint":
            monkeypatch.setattr(f"opyard.{module}.resolve", lambda caller, name: device)
        for module in "llm", "engine", "activations":
            monkeypatch.setattr(f"opyard._engine.{module}.platform_of", lambda device: EMULATED)

    def open_llm(name, **keywords):
        folder = STORED / "0.1.0/folders" / name
        llm = opyard.LLM(folder, device, activations=None, cache_tokens=256, **keywords)
        if EMULATED:
            llm._engine.graphs = None  # as on the real chip
        return llm

    return open_llm


@pytest.mark.smoke
@pytest.mark.needs(*MODELS["moe"], "quantized_linear", "fused_norm_router", "sample")
@pytest.mark.parametrize("name", MODELS)
def test_a_quantised_mixture_of_experts_gives_the_right_tokens(open_llm, device, name):
    assert all(default_target(operator, device).slot == 0 for operator in MODELS[name])
    llm, stored = open_llm(name), load(f"0.1.0/folders/{name}.result.pt")
    [tokens] = stored["tokens"].tolist()
    assert largest_error(llm.logits(tokens), stored["logits"][0]) < LIMIT

    # Two prompts of unequal lengths decode together. The references then score each whole text.
    prompts = [tokens, tokens[-3:]]
    results = llm.generate(prompts, max_tokens=NEW_TOKENS)
    references = open_llm(name, slots=dict.fromkeys(MODELS[name], 31))
    for prompt, result in zip(prompts, results, strict=True):
        assert len(result.token_ids) == NEW_TOKENS
        logits = references.logits(prompt + result.token_ids)[len(prompt) - 1 : -1].cpu()
        chosen = logits[torch.arange(NEW_TOKENS), result.token_ids]
        # Rounding may decide between two tokens that nearly tie.
        assert (logits.amax(-1) - chosen <= LIMIT * logits.std(-1)).all()


@pytest.mark.smoke
@pytest.mark.needs("quantized_linear")
def test_a_format_that_slot_0_lacks_is_refused_with_the_remedy(device):
    lacking = set(opyard.formats()) - set(default_target("pack_weights", device).formats)
    if "fp8" not in lacking:
        pytest.skip("this build has no fp8 that slot 0 lacks")
    weights = random_plain(1, 64, 128, 128, "fp8", torch.bfloat16)
    weights = {
        name: (t[0] & 63 if name == "qweight" else t[0]).to(device) for name, t in weights.items()
    }
    with pytest.raises(opyard.UnsupportedError, match=r"^Linear: .*no decoder .*fp8.*slot=31"):
        opyard.Linear(weights, format="fp8")
    x = torch.ones(1, 128, dtype=torch.bfloat16, device=device)
    assert opyard.Linear(weights, format="fp8", slot=31)(x).any()
