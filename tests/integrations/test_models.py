"""`load_model` on unquantised checkpoints, and what a loaded model can do."""

import json
from pydoc_data.topics import topics

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import opyard
from opyard._cli import DEFAULT_MODEL
from opyard._integrations.transformers.layers import RMSNorm
from opyard._nn.packed import Packed

from .. import tiny_models
from ..edits import edit_config
from ..logits import largest_error, logit_error
from ..packers import CompressedTensors, convert
from ..released.files import STORED, load

NEEDS = "fused_experts", "wna16_gemm", "rms_norm", "topk_softmax", "grouped_topk"
pytestmark = pytest.mark.needs(*NEEDS)


LATENT = dict(kv_lora_rank=32, q_lora_rank=32, qk_rope_head_dim=32, qk_nope_head_dim=8)
# Beyond those of `tiny_models`, each with something of its own.
MORE = {
    # A router that is not ours.
    "deepseek_v2": dict(
        LATENT, n_routed_experts=4, moe_intermediate_size=32, num_key_value_heads=4
    ),
    "glm4_moe": dict(n_routed_experts=8, moe_intermediate_size=32, head_dim=16),
    # Norms that add 1 to their weight, and linear attention.
    "qwen3_next": dict(
        dict(num_experts=4, moe_intermediate_size=32, shared_expert_intermediate_size=32),
        **dict(head_dim=16, linear_num_key_heads=2, linear_num_value_heads=4),
        layer_types=["linear_attention", "full_attention"],
        initializer_range=0.03,
    ),
    # An infinity in its config, and state-space layers.
    "granitemoehybrid": dict(
        dict(num_local_experts=4, shared_intermediate_size=32, layer_types=["mamba", "attention"]),
        **dict(mamba_n_heads=8, mamba_d_state=8, mamba_chunk_size=16),
    ),
    # Tensors that transformers joins as it loads them.
    "kimi_linear": dict(
        dict(LATENT, num_local_experts=4, moe_intermediate_size=32, num_key_value_heads=4),
        **dict(linear_head_dim=16, linear_num_heads=4, initializer_range=0.03),
        layer_types=["linear_attention", "full_attention"],
    ),
}


def count(model, kind):
    return sum(isinstance(module, kind) for module in model.modules())


def test_the_quantised_layers_take_the_slot(device):
    folder = STORED / "0.1.0/folders/moe_all_layers_int8"
    model = opyard.load_model(folder, device=device, slot=31)
    assert count(model, opyard.Experts) and count(model, opyard.Linear)
    assert {module.slot for module in model.modules() if isinstance(module, Packed)} == {31}
    stored = load("0.1.0/folders/moe_all_layers_int8.result.pt")
    assert largest_error(model(stored["tokens"].to(device)).logits, stored["logits"]) < 0.03


@pytest.mark.parametrize("family", tiny_models.SIZES | MORE)
def test_logits_follow_transformers(family, device, tmp_path):
    original = tiny_models.save(tmp_path, family, torch.float16, "100KB", **MORE.get(family, {}))
    model = opyard.load_model(tmp_path, 8, 32, device)
    assert count(model, opyard.Experts) >= 1
    assert model.dtype == torch.float16
    assert logit_error(model, original.float()) < 0.025


def test_any_other_dtype_becomes_bfloat16(device, tmp_path):
    original = tiny_models.save(tmp_path, "deepseek_v3", torch.float32)
    model = opyard.load_model(tmp_path, 8, None, device)
    assert model.dtype == torch.bfloat16
    assert model.model.layers[1].mlp.gate.e_score_correction_bias.dtype == torch.float32
    assert logit_error(model, original) < 0.04


@pytest.mark.parametrize(
    ("family", "changes", "norms", "routers"),
    [
        ("mixtral", {}, 5, 2),
        ("olmoe", {}, 9, 2),
        ("glm4_moe", {}, 5, 1),
        ("glm4_moe", {"n_routed_experts": 128, "n_group": 64, "topk_group": 2}, 5, 0),
        ("deepseek_v2", {}, 9, 0),
        ("qwen3_next", {}, 0, 2),
    ],
)
def test_only_norms_and_routers_like_ours_are_replaced(family, changes, norms, routers, tmp_path):
    tiny_models.save(tmp_path, family, **MORE.get(family, {}) | changes)
    model = opyard.load_model(tmp_path, group_size=32)
    assert count(model, RMSNorm) == norms
    assert sum("forward" in vars(module) for module in model.modules()) == routers


def test_experts_that_transformers_saved_as_stacks(tmp_path):
    original = tiny_models.build("mixtral", torch.float16)
    original.save_pretrained(tmp_path, save_original_format=False)
    assert logit_error(opyard.load_model(tmp_path, 8, 32), original.float()) < 0.025


def test_a_known_architecture_under_another_name_runs_no_code_of_its_own(tmp_path):
    original = tiny_models.save(tmp_path, "deepseek_v3", torch.float16)
    (tmp_path / "own.py").write_text("raise SystemExit")
    code = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    edit_config(model_type="kimi_k2", auto_map=code)(tmp_path)
    assert logit_error(opyard.load_model(tmp_path, 8, 32), original.float()) < 0.025


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A small Qwen3 with every layer quantised."""
    folder = tmp_path_factory.mktemp("saved")
    torch.manual_seed(0)
    tiny_models.save(folder / "source", "qwen3_moe", torch.float16)
    packer = CompressedTensors(all=(["Linear"], dict(num_bits=4, group_size=32)))
    return convert(folder / "source", folder, packer)[0]


@pytest.mark.parametrize("quantised", [True, False])
def test_the_default_device_does_not_matter(quantised, saved, device):
    """On an accelerator, that is the default. The CPU has only `meta` to stand in for one."""
    folder = saved if quantised else saved.with_name("source")
    for target in {device, torch.device("cpu")}:
        tokens = torch.tensor([[1, 2, 3]], device=target)
        expected = opyard.load_model(folder, group_size=None, device=target)(tokens)
        torch.set_default_device("meta" if device.type == "cpu" else device)
        try:
            found = opyard.load_model(folder, group_size=None, device=target)(tokens)
        finally:
            torch.set_default_device(None)
        assert torch.equal(found.logits, expected.logits)


@pytest.mark.filterwarnings("error::UserWarning")
def test_it_says_when_bit_is_ignored(saved):
    opyard.load_model(saved)
    for keywords in {"bit": 8}, {"bit": 4}, {"group_size": 128}:
        with pytest.warns(UserWarning, match="bit and group_size are ignored"):
            opyard.load_model(saved, **keywords)


def test_a_temperature_of_zero_means_greedy(tmp_path):
    tiny_models.save(tmp_path, "mixtral")
    settings = {"do_sample": True, "temperature": 0, "max_new_tokens": 3}
    (tmp_path / "generation_config.json").write_text(json.dumps(settings))
    model, prompt = opyard.load_model(tmp_path, group_size=32), torch.tensor([[1, 2]])
    greedy = model.generate(prompt, do_sample=False)
    assert torch.equal(model.generate(prompt), greedy) and greedy.shape == (1, 5)


def test_generate_with_batches_padding_and_sampling(saved, device):
    model = opyard.load_model(saved, device=device)
    prompts = torch.tensor([[1, 2, 3, 4], [0, 0, 5, 6]], device=device)
    options = dict(attention_mask=prompts != 0, max_new_tokens=12, pad_token_id=0)

    def ranks(tokens):
        """Of each new token, among what its own sequence predicts with no cache and no padding."""
        for row, start in zip(tokens, (0, 2), strict=True):
            logits = model(row[None, start:]).logits[0, -13:-1]
            yield from (logits > logits.gather(-1, row[-12:, None]) + 0.02).sum(-1).tolist()

    assert set(ranks(model.generate(prompts, **options))) == {0}
    static = model.generate(prompts, **options, cache_implementation="static")
    assert set(ranks(static)) == {0}
    assert set(ranks(model.generate(prompts, **options, do_sample=True, top_k=3))) == {0, 1, 2}


def test_a_whole_model_is_one_graph(saved, device):
    model, tokens = (
        opyard.load_model(saved, device=device),
        torch.tensor([[1, 2, 3]], device=device),
    )
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        assert torch.equal(compiled(tokens).logits, model(tokens).logits)


def test_router_logits_are_still_recorded(saved):
    outputs = opyard.load_model(saved)(torch.tensor([[1, 2, 3]]), output_router_logits=True)
    assert [logits.shape for logits in outputs.router_logits] == [(3, 4)]


def test_there_is_no_format_of_our_own(saved, tmp_path):
    with pytest.raises(opyard.UnsupportedError, match="use `opyard quantize`"):
        opyard.load_model(saved).save_pretrained(tmp_path / "ours")


@pytest.mark.slow
@pytest.mark.parametrize(("bit", "limit"), [(4, 0.10), (8, 0.01)])
@torch.inference_mode()
def test_granite_keeps_its_predictions(bit, limit, device):
    tokenizer = AutoTokenizer.from_pretrained(DEFAULT_MODEL)
    text = tokenizer(topics["execmodel"], return_tensors="pt").input_ids[:, :512]
    exact = AutoModelForCausalLM.from_pretrained(DEFAULT_MODEL, dtype=torch.bfloat16)(text).logits
    found = opyard.load_model(DEFAULT_MODEL, bit, device=device)(text.to(device)).logits.cpu()
    exact, found = (logits[0].float().log_softmax(-1) for logits in (exact, found))
    assert (exact.exp() * (exact - found)).sum(-1).mean() < limit
