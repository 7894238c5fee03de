"""Writes `stored/VERSION/` with the installed release: python -m tests.released.write

Those files stand for what users keep, and never change. Each release edits this script to store
what is new in it, so the script of an earlier one is in git's history.
"""
# ruff: noqa: E402

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# If transformers finds this optional package, a pickled model comes to need it.
sys.modules["kernels"] = None

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

import opyard
from opyard._cli import main

from .files import PROGRAMS, STORED

RELEASE = opyard.__version__
PREFIX = Path(opyard.__file__).parent
EXPERTS, GROUP_SIZE, TOKENS, VOCABULARY = 2, 32, 5, 32


def experts(format, biases=False, **keywords):
    hidden, inner, dtype = 32, 32, keywords.setdefault("dtype", torch.bfloat16)
    gate_up = torch.randn(EXPERTS, 2 * inner, hidden) / 4
    down = torch.randn(EXPERTS, hidden, inner) / 4
    tensors = {}
    if biases:
        tensors["gate_up_bias"] = torch.randn(EXPERTS, 2 * inner)
        tensors["down_bias"] = torch.randn(EXPERTS, hidden)
    keywords["format"] = format
    module = opyard.Experts.quantize(gate_up, down, group_size=GROUP_SIZE, **tensors, **keywords)
    x = torch.randn(TOKENS, hidden).to(dtype)
    routes = torch.rand(TOKENS, 2), torch.rand(TOKENS, EXPERTS).argsort()
    return module, keywords, (x, *routes)


def linear(format, group_size=GROUP_SIZE, bias=False, order=False, **keywords):
    rows = 9  # an odd number, which fills neither a panel nor a byte of zero points
    columns, dtype = 2 * group_size, keywords.setdefault("dtype", torch.bfloat16)
    keywords["format"] = format
    weight = torch.randn(rows, columns) / 8
    rounded = opyard.Linear.quantize(weight, group_size=group_size, **keywords)
    weights = {name: t for name, t in rounded.state_dict().items() if name != "format"}
    bias = torch.randn(rows) if bias else None
    order = torch.randperm(columns) if order else None
    module = opyard.Linear(weights, bias, order=order, **keywords)
    return module, keywords, (torch.randn(TOKENS, columns).to(dtype),)


def write_modules(folder):
    float16 = torch.float16
    clamped = {"hidden_act": "swigluoai", "swiglu_alpha": 1.25, "swiglu_limit": 1.5}
    variants = {
        "experts_fp8": experts("fp8", activations="fp8", slot=31),
        "experts_int4_int8": experts(("int4", "int8"), activations="int8", batch_invariant=True),
        "experts_iq4_xs_affine8": experts(("iq4_xs", "affine8"), slot=31),
        "experts_mxfp4": experts("mxfp4", biases=True, **clamped),
        "experts_nvfp4": experts("nvfp4", dtype=float16, hidden_act="gelu"),
        "experts_q4_0_q8_0": experts(("q4_0", "q8_0"), hidden_act="gelu_tanh"),
        "experts_q4_k_q6_k": experts(("q4_k", "q6_k")),
        "experts_q5_k": experts("q5_k"),
        "linear_affine8": linear("affine8", 16),
        "linear_fp8": linear("fp8", bias=True),
        "linear_fp8_activations": linear("fp8", activations="fp8", slot=31),
        "linear_int4": linear("int4", activations="int8", order=True),
        "linear_int8": linear("int8", dtype=float16, batch_invariant=True),
        "linear_iq4_xs": linear("iq4_xs", 64),
        "linear_mxfp4": linear("mxfp4", dtype=float16, bias=True),
        "linear_nvfp4": linear("nvfp4", slot=31),
        "linear_q4_0": linear("q4_0"),
        "linear_q4_k": linear("q4_k", 64, activations="int8"),
        "linear_q5_k": linear("q5_k", 64),
        "linear_q6_k": linear("q6_k", 64),
        "linear_q8_0": linear("q8_0", bias=True),
    }
    for name, (module, keywords, inputs) in variants.items():
        torch.save(module, folder / f"{name}.module.pt")
        torch.save(module.state_dict(), folder / f"{name}.state.pt")
        result = {"keywords": keywords, "inputs": inputs, "output": module(*inputs)}
        torch.save(result, folder / f"{name}.result.pt")


def random_model(family, dtype=torch.bfloat16, **sizes):
    common = {
        "vocab_size": VOCABULARY,
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "num_experts_per_tok": 2,
        "initializer_range": 0.15,
        **dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"]),
    }
    config = transformers.AutoConfig.for_model(family, **common | sizes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    for name, tensor in model.state_dict().items():
        if "norm" in name:
            tensor.uniform_(0.5, 1.5)
        elif name.endswith("bias"):
            tensor.normal_(0, 0.1)
    return model


def quantize(model, folder, *flags):
    """Works in the current folder, so that no path of this machine gets into a file."""
    source = model.config.model_type
    model.save_pretrained(source)
    words = Tokenizer(models.WordLevel({f"w{i}": i for i in range(VOCABULARY)}, unk_token="w0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="w0")
    tokenizer.save_pretrained(source)
    main(["quantize", source, str(folder), "--group-size", "32", *flags])
    return folder


def result_of(model):
    """The logits, and what went into and came out of each layer that runs our code."""
    layers = {}
    hooks = []
    for name, module in model.named_modules():
        is_router = "forward" in vars(module)
        if is_router or type(module).__module__.startswith("opyard"):

            def record(module, inputs, output, name=name):
                layers[name] = {"inputs": inputs, "output": output}

            hooks.append(module.register_forward_hook(record))
    tokens = torch.randperm(VOCABULARY)[None, :TOKENS]
    logits = model(tokens).logits
    for hook in hooks:
        hook.remove()
    version = transformers.__version__
    return {"tokens": tokens, "logits": logits, "layers": layers, "transformers": version}


def write_models(folder):
    qwen = random_model("qwen3_moe", num_experts=4, moe_intermediate_size=32)
    deepseek = random_model(
        "deepseek_v3",
        **dict(n_routed_experts=4, n_group=2, topk_group=1, routed_scaling_factor=1.5),
        **dict(moe_intermediate_size=32, first_k_dense_replace=0, num_key_value_heads=2),
        **dict(q_lora_rank=32, kv_lora_rank=32, qk_rope_head_dim=16, qk_nope_head_dim=8),
        v_head_dim=16,
    )
    deepseek.save_pretrained("deepseek_v3")
    variants = {
        "qwen3_moe": opyard.load_model(quantize(qwen, "quantized", "--mixed")),
        "deepseek_v3": opyard.load_model("deepseek_v3", 4, GROUP_SIZE),
    }
    for name, model in variants.items():
        torch.save(result_of(model), folder / f"{name}.result.pt")
        torch.save(model, folder / f"{name}.model.pt")


def write_folders(folder):
    granite = random_model("granitemoe", num_local_experts=3, tie_word_embeddings=True)
    variants = {
        "moe": (random_model("mixtral", num_local_experts=3), []),
        "moe_mixed": (granite, ["--mixed"]),
        "dense_mixed": (random_model("llama", torch.float16), ["--mixed"]),
    }
    for name, (model, flags) in variants.items():
        loaded = opyard.load_model(quantize(model, folder / name, *flags))
        torch.save(result_of(loaded) | {"layers": {}}, folder / f"{name}.result.pt")
        if name == "moe_mixed":
            torch.save(loaded.state_dict(), folder / f"{name}.state.pt")


def write_trace(path):
    environment = os.environ | {"OPYARD_TRACE": str(path)}
    subprocess.run([sys.executable, PROGRAMS / f"{RELEASE}.py"], env=environment, check=True)


def write_c(folder):
    names = "base.h", "catalog.h", "opyard.h"
    text = "".join((PREFIX / "include/opyard" / name).read_text() for name in names)
    text = re.sub(r'#include "opyard/(?!dlpack).*', "", text)
    text = re.sub(r" */\*.*?\*/", "", text, flags=re.S)
    text = re.sub(r"\n\n+", "\n", re.sub(r",\n +", ", ", text).replace("(\n    ", "("))
    title = f"/* The declarations of release {RELEASE}. */\n/* clang-format off */"
    (folder / "declarations.h").write_text(title + text)
    flags = f"-I{PREFIX}/include", f"-L{PREFIX}/lib", f"-Wl,-rpath={PREFIX}/lib", "-lopyard"
    subprocess.run(
        ["cc", PROGRAMS / f"{RELEASE}.c", f"-I{folder}", *flags, "-o", "program"], check=True
    )
    (folder / "program.txt").write_bytes(subprocess.check_output("./program"))


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    stored = STORED.resolve() / RELEASE
    stored.mkdir()  # fails, rather than replace what is there
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        writers = {"modules": write_modules, "models": write_models, "folders": write_folders}
        for name, write in (writers | {"c": write_c}).items():
            (stored / name).mkdir()
            write(stored / name)
        write_trace(stored / "trace.json")
