"""`opyard quantize`."""

import pytest
import torch
from transformers import AutoModelForCausalLM

import opyard
from opyard._cli import main
from opyard._integrations.transformers import save as _save

from .. import tiny_models
from ..integrations.test_models import NEEDS, logit_error

pytestmark = pytest.mark.needs(*NEEDS)


def quantize(folder, *options, target="saved"):
    main(["quantize", str(folder / "source"), str(folder / target), "--group-size", "32", *options])
    return folder / target


@pytest.mark.parametrize("family", [*tiny_models.SIZES, "qwen2"])
def test_what_is_saved_stays_near_the_model(family, device, tmp_path, monkeypatch):
    monkeypatch.setattr(_save, "SHARD_BYTES", 50_000)
    original = tiny_models.save(tmp_path / "source", family, torch.float32)
    saved = quantize(tmp_path, "--all-layers", "--bit", "8", "--device", str(device))
    assert len(list(saved.glob("*.safetensors"))) > 1
    assert len({path.stat().st_mode for path in saved.iterdir()}) == 1
    model = opyard.load_model(saved, device=device)
    assert isinstance(model.model.layers[0].self_attn.o_proj, opyard.Linear)
    assert logit_error(model, original) < 0.08


@pytest.mark.parametrize(
    ("family", "options"),
    [
        *(
            (family, ["--all-layers"])
            for family in [*tiny_models.SIZES, "llama"]
            if family != "granitemoe"
        ),
        ("qwen3_moe", ["--bit", "8", "--group-size", "-1"]),
        ("qwen2_moe", []),
    ],
)
def test_transformers_reads_it(family, options, tmp_path):
    pytest.importorskip("compressed_tensors")
    tiny_models.save(tmp_path / "source", family, torch.float16)
    saved = quantize(tmp_path, *options)
    theirs, found = AutoModelForCausalLM.from_pretrained(saved, output_loading_info=True)
    assert not any(found.values())
    assert logit_error(opyard.load_model(saved), theirs) < 0.005


@pytest.mark.parametrize(("family", "count"), [("qwen2_moe", 0), ("llama", 14)])
def test_dense_layers_are_rounded_by_default_only_in_a_dense_model(family, count, tmp_path):
    tiny_models.save(tmp_path / "source", family)
    model = opyard.load_model(quantize(tmp_path))
    assert sum(isinstance(module, opyard.Linear) for module in model.modules()) == count


def test_generate_opens_it(tmp_path, capsys):
    tiny_models.save(tmp_path / "source", "granitemoe")
    main(["generate", "w1 w2", "--model", str(quantize(tmp_path)), "--max-tokens", "3"])
    assert "\n3 tokens: " in capsys.readouterr().out


def test_what_cannot_be_quantised(tmp_path):
    tiny_models.save(tmp_path / "source", "llama")
    with pytest.raises(SystemExit, match=r"group_size: .* divides the 96 inputs of .*down_proj"):
        quantize(tmp_path, "--group-size", "64")
    with pytest.raises(SystemExit, match=r"MODEL: .* is quantised already"):
        main(["quantize", str(quantize(tmp_path)), str(tmp_path / "again")])
    assert {path.name for path in tmp_path.iterdir()} == {"source", "saved"}
