"""Real models as Q4_K_M, against llama.cpp, whose programs must be on PATH."""

import argparse
import inspect
import json
import random
import re
import shutil
import subprocess
from pydoc_data.topics import topics

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import opyard

from ..gguf_models import save_gguf
from .test_real import GRANITE, SMOL

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("llama-quantize"), reason="llama.cpp is not on PATH"),
]
SPLITTING_RULES = {SMOL: "smollm", GRANITE: "refact"}
CHUNKS, CHUNK_TOKENS = 2, 256
WORDS = [
    *("naïve", "Größe", "İstanbul", "e\u0301", "Привет", "Ελλάδα", "שלום", "مرحبا", "नमस्ते"),
    *(
        "你好世界",
        "こんにちは",
        "한국어",
        "ไทย",
        "🙂",
        "👩\u200d🔬",
        "🇫🇷",
        "½",
        "²",
        "٣٤",
        "∑",
        "€",
    ),
    *("1234567", "3.14", "I'm", "WE'LL", "don't", "camelCase", "a_b", "://", "...", "—", "\\n"),
    *(" ", " ", " ", "  ", "     ", "\t", "\r", "\u00a0", "\u3000", "<|endoftext|>", "<|im_end|>"),
]


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, check=True)
    return done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")


def vocabulary(name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    kinds = {n: 3 if token.special else 4 for n, token in tokenizer.added_tokens_decoder.items()}
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": SPLITTING_RULES[name],
        "tokenizer.ggml.tokens": tokenizer.convert_ids_to_tokens(list(range(len(tokenizer)))),
        "tokenizer.ggml.token_type": [kinds.get(n, 1) for n in range(len(tokenizer))],
        "tokenizer.ggml.merges": [" ".join(pair) for pair in merges],
        "tokenizer.ggml.eos_token_id": tokenizer.eos_token_id,
        "tokenizer.chat_template": tokenizer.chat_template,
    }


@pytest.fixture(scope="module", params=SPLITTING_RULES)
def path(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gguf")
    model = AutoModelForCausalLM.from_pretrained(request.param, dtype=torch.bfloat16)
    whole = save_gguf(folder / "F16.gguf", model, lambda name: "F16", vocabulary(request.param))
    run("llama-quantize", whole, folder / "Q4_K_M.gguf", "Q4_K_M", torch.get_num_threads())
    whole.unlink()
    return folder / "Q4_K_M.gguf"


def test_token_ids(path, tmp_path):
    draw = random.Random(0)
    lines = topics["specialnames"].splitlines()[:300]
    lines += inspect.getsource(argparse).splitlines()[:300]
    lines += ["".join(draw.choices(WORDS, k=12)) for _ in range(400)]
    text = "\n".join(lines)
    (tmp_path / "text").write_bytes(text.encode())
    printed, _ = run("llama-tokenize", "-m", path, "-f", tmp_path / "text", "--ids", "--no-escape")
    tokenizer = opyard.LLM(path).tokenizer
    assert len(lines) == 1000 and tokenizer.encode(text) == json.loads(printed)


def test_perplexity_size_and_an_answer(path, device, tmp_path):
    text = topics["execmodel"]
    (tmp_path / "text").write_bytes(text.encode())
    sizes = "-c", CHUNK_TOKENS, "--chunks", CHUNKS, "-t", torch.get_num_threads()
    printed = run("llama-perplexity", "-m", path, "-f", tmp_path / "text", "--no-escape", *sizes)
    theirs = float(re.search(r"Final estimate: PPL = ([\d.]+)", "".join(printed))[1])

    llm = opyard.LLM(path, device)
    chunks = torch.tensor(llm.tokenizer.encode(text)).split(CHUNK_TOKENS)[:CHUNKS]
    half = CHUNK_TOKENS // 2  # llama.cpp scores only the second half of each chunk
    logits = torch.cat([llm.logits(chunk.tolist())[half:-1].cpu() for chunk in chunks])
    targets = torch.cat([chunk[half + 1 :] for chunk in chunks])
    ours = torch.nn.functional.cross_entropy(logits, targets).exp().item()
    size = llm.weight_bytes / path.stat().st_size
    print(f"perplexity {ours:.4f} against {theirs:.4f}, in {size:.3f} times the file's size")
    assert ours == pytest.approx(theirs, rel=0.02)

    answer = llm.chat([{"role": "user", "content": "What is the capital of France?"}])
    assert "Paris" in answer.text and answer.finish_reason == "stop"
