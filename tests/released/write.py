"""The script that wrote `stored/`. Those files stand for what users keep, and never change.

With release 0.1.0 (commit 22147cc) installed: python -m tests.released.write ITS_SOURCES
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

from .. import public_names

HERE = Path(__file__).resolve().parent
STORED = HERE / "stored"
PREFIX = Path(opyard.__file__).parent
EXPERTS, HIDDEN, GROUP_SIZE, TOKENS, VOCABULARY = 2, 64, 32, 5, 32


def weights(rows, columns, bit, dtype, zeros):
    """Random `(qweight, scales, qzeros)` of each expert."""
    groups = columns // GROUP_SIZE
    qweight = torch.randint(256, (EXPERTS, rows, columns * bit // 8), dtype=torch.uint8)
    scales = ((torch.rand(EXPERTS, rows, groups) + 0.5) / 2 ** (bit + 1)).to(dtype)
    qzeros = torch.randint(256, (EXPERTS, (rows * bit + 7) // 8, groups), dtype=torch.uint8)
    return qweight, scales, qzeros if zeros else None


def experts(bit=4, dtype=torch.bfloat16, zeros=True, inner=32, orders=False, slot=None):
    keywords = {"slot": slot}
    if orders:
        keywords["gate_up_order"] = torch.rand(EXPERTS, HIDDEN).argsort()
        keywords["down_order"] = torch.rand(EXPERTS, inner).argsort()
    gate_up = weights(2 * inner, HIDDEN, bit, dtype, zeros)
    down = weights(HIDDEN, inner, bit, dtype, zeros)
    x = torch.randn(TOKENS, HIDDEN).to(dtype)
    routes = torch.rand(TOKENS, 2), torch.rand(TOKENS, EXPERTS).argsort()
    return opyard.Experts(gate_up, down, bit, **keywords), (x, *routes)


def linear(bit=4, dtype=torch.bfloat16, zeros=True, bias=False, order=False, slot=None):
    rows = 41  # an odd number, which fills neither a panel nor a byte of zero points
    tensors = [t if t is None else t[0] for t in weights(rows, HIDDEN, bit, dtype, zeros)]
    bias = torch.randn(rows) if bias else None
    order = torch.randperm(HIDDEN) if order else None
    x = torch.randn(TOKENS, HIDDEN).to(dtype)
    return opyard.Linear(tensors, bias, bit, order=order, slot=slot), (x,)


def write_modules(folder):
    variants = {
        "experts_int4": experts(),
        "experts_int4_orders": experts(zeros=False, inner=64, orders=True),
        "experts_int4_slot31": experts(slot=31),
        "experts_int8_float16": experts(8, torch.float16),
        "linear_int4": linear(zeros=False),
        "linear_int4_float16_bias_order": linear(4, torch.float16, bias=True, order=True),
        "linear_int8_bias": linear(8, zeros=False, bias=True),
        "linear_int8_order_slot31": linear(8, order=True, slot=31),
    }
    for name, (module, inputs) in variants.items():
        torch.save(module, folder / f"{name}.module.pt")
        torch.save(module.state_dict(), folder / f"{name}.state.pt")
        torch.save({"inputs": inputs, "output": module(*inputs)}, folder / f"{name}.result.pt")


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
        **dict(n_routed_experts=8, n_group=4, topk_group=2, routed_scaling_factor=1.5),
        **dict(moe_intermediate_size=32, first_k_dense_replace=0, num_key_value_heads=2),
        **dict(q_lora_rank=32, kv_lora_rank=32, qk_rope_head_dim=16, qk_nope_head_dim=8),
        v_head_dim=16,
    )
    deepseek.save_pretrained("deepseek_v3")
    registered = random_model("mixtral", num_local_experts=3)
    opyard.register_experts(4, GROUP_SIZE)
    registered.set_experts_implementation("opyard")
    variants = {
        "qwen3_moe": opyard.load_model(quantize(qwen, "quantized", "--all-layers")),
        "deepseek_v3": opyard.load_model("deepseek_v3", 4, GROUP_SIZE),
        "registered": registered,
    }
    for name, model in variants.items():
        torch.save(result_of(model), folder / f"{name}.result.pt")
        torch.save(model, folder / f"{name}.model.pt")


def write_folders(folder):
    granite = random_model("granitemoe", num_local_experts=3, tie_word_embeddings=True)
    variants = {
        "moe": (random_model("mixtral", num_local_experts=3, hidden_size=64), []),
        "moe_all_layers_int8": (granite, ["--all-layers", "--bit", "8", "--group-size", "-1"]),
        "dense": (random_model("llama", torch.float16, hidden_size=64), []),
    }
    for name, (model, flags) in variants.items():
        loaded = opyard.load_model(quantize(model, folder / name, *flags))
        torch.save(result_of(loaded) | {"layers": {}}, folder / f"{name}.result.pt")
        if name == "moe_all_layers_int8":
            torch.save(loaded.state_dict(), folder / f"{name}.state.pt")


def write_trace(path):
    environment = os.environ | {"OPYARD_TRACE": str(path)}
    subprocess.run([sys.executable, HERE / "workload.py"], env=environment, check=True)


def write_c(folder):
    headers = [(PREFIX / "include/opyard" / name).read_text() for name in ("base.h", "opyard.h")]
    text = "".join(headers).replace('#include "opyard/base.h"', "")
    text = re.sub(r" */\*.*?\*/", "", text, flags=re.S)
    text = re.sub(r"\n\n+", "\n", text.replace(",\n    ", ", ").replace("(\n    ", "("))
    title = "/* The declarations of release 0.1.0. */\n/* clang-format off */"
    (folder / "declarations.h").write_text(title + text)
    flags = f"-I{PREFIX}/include", f"-L{PREFIX}/lib", f"-Wl,-rpath={PREFIX}/lib", "-lopyard"
    subprocess.run(["cc", HERE / "program.c", *flags, "-o", "program"], check=True)
    (folder / "program.txt").write_bytes(subprocess.check_output("./program"))


if __name__ == "__main__":
    released_sources = Path(sys.argv[1]).resolve()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    STORED.mkdir()  # fails, rather than replace what is there
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        writers = {"modules": write_modules, "models": write_models, "folders": write_folders}
        for name, write in (writers | {"c": write_c}).items():
            (STORED / name).mkdir()
            write(STORED / name)
        write_trace(STORED / "trace.json")
    lines = sorted(public_names.all_lines(released_sources, STORED))
    (STORED / "api.txt").write_text("\n".join(lines) + "\n")
