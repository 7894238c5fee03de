import json
from pydoc_data.topics import topics

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import opyard
from opyard._cli import DEFAULT_MODEL, main

from .. import tiny_models

NEEDS = "fused_experts", "wna16_gemm", "rms_norm", "topk_softmax", "grouped_topk"
pytestmark = pytest.mark.needs(*NEEDS)


@torch.no_grad()
def logit_error(model, exact):
    """The median over tokens, because rounding flips a few tokens' choice of experts."""
    tokens = torch.randint(tiny_models.VOCABULARY, (2, 20))
    found, exact = (m(tokens.to(m.device)).logits.float().cpu() for m in (model, exact))
    return ((found - exact).norm(dim=-1) / exact.norm(dim=-1)).median()


@pytest.mark.parametrize("family", tiny_models.SIZES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_logits_follow_transformers(family, dtype, device, tmp_path):
    original = tiny_models.save(tmp_path, family, dtype, max_shard_size="100KB")
    model = opyard.load_model(tmp_path, 8, 32, device)
    assert sum(isinstance(module, opyard.Experts) for module in model.modules()) >= 1
    assert model.dtype == dtype
    assert logit_error(model, original.float()) < 0.03


@pytest.fixture
def saved(tmp_path):
    """A small Qwen3 with every layer quantised."""
    tiny_models.save(tmp_path / "source", "qwen3_moe", torch.float16)
    folders = str(tmp_path / "source"), str(tmp_path / "saved")
    main(["quantize", *folders, "--group-size", "32", "--all-layers"])
    return tmp_path / "saved"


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


def edit_tensors(change):
    def edit(folder):
        tensors = {k: t.clone() for k, t in load_file(folder / "model.safetensors").items()}
        change(tensors)
        save_file(tensors, folder / "model.safetensors")

    return edit


def edit_config(**changes):
    def edit(folder):
        path = folder / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return edit


def truncate(folder):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-10])


UP = "model.layers.0.mlp.experts.3.up_proj.weight"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (edit_tensors(lambda t: t.pop(UP)), f"the checkpoint lacks {UP}"),
        (edit_tensors(lambda t: t.update(extra=torch.ones(1))), "has no place for extra"),
        (edit_tensors(lambda t: t.update({UP: t[UP][1:]})), rf"{UP} has shape \[31, 64\]"),
        (truncate, r"cannot read .*model\.safetensors"),
        (
            lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"),
            r"has no model\.safetensors .* pickles are never read",
        ),
        (lambda folder: (folder / "config.json").write_text("{"), r"cannot read .*config\.json"),
        (edit_config(model_type="gpt2"), "model_type 'gpt2' is not one of"),
        (edit_config(hidden_act="gelu"), "hidden_act is 'gelu'"),
        (edit_config(model_type="llama"), "has no experts to round; run `opyard quantize`"),
        (edit_config(hidden_size="wide"), r"cannot read .*config\.json"),
    ],
)
def test_a_checkpoint_that_cannot_be_served(damage, message, tmp_path):
    tiny_models.save(tmp_path, "qwen3_moe")
    damage(tmp_path)
    with pytest.raises(opyard.Error, match=f"^load_model: .*{message}"):
        opyard.load_model(tmp_path, group_size=32)


def test_remote_code_is_not_run(tmp_path):
    tiny_models.save(tmp_path, "qwen3_moe")
    (tmp_path / "own.py").write_text("raise SystemExit")
    edit_config(auto_map={"AutoConfig": "own.C", "AutoModelForCausalLM": "own.M"})(tmp_path)
    assert type(opyard.load_model(tmp_path, group_size=32)).__name__ == "Qwen3MoeForCausalLM"


@pytest.mark.parametrize("name", ["tpu", "cpu:x", "cuda:99"])
def test_a_device_that_is_not_here(name, tmp_path):
    with pytest.raises(opyard.Error, match=r"^load_model: device: "):
        opyard.load_model(tmp_path, device=name)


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
