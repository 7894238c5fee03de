"""`opyard generate`: stream a model's answer to the terminal."""

import argparse
import time
from typing import Any

from .._runtime.errors import ArgumentError
from . import options as shared


class Stopwatch:
    """A streamer that times decoding. `generate` puts the prompt first, then each new token."""

    def __init__(self, inner: Any = None) -> None:
        self._inner = inner
        self._times: list[float] = []

    def put(self, tokens: Any) -> None:
        self._times.append(time.perf_counter())
        if self._inner:
            self._inner.put(tokens)

    def end(self) -> None:
        if self._inner:
            self._inner.end()

    @property
    def tokens(self) -> int:
        return len(self._times) - 1

    @property
    def first_token_seconds(self) -> float:
        return self._times[1] - self._times[0]

    @property
    def tokens_per_second(self) -> float:
        return (self.tokens - 1) / (self._times[-1] - self._times[1])


def _encode(tokenizer: Any, prompt: str) -> Any:
    if not tokenizer.chat_template:
        return tokenizer(prompt, return_tensors="pt", return_token_type_ids=False)
    chat = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")


def add_to(commands: shared.Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser("generate", help="answer a prompt")
    parser.add_argument("prompt")
    shared.add_model(parser)
    parser.add_argument("--max-tokens", type=shared.whole_number(1, 2**63), default=256)
    shared.add_rounding(parser, "For an unquantised checkpoint.", "128")
    shared.add_hardware(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    shared.bound_spinning()
    shared.set_threads(options)
    import torch
    from transformers import AutoTokenizer, TextStreamer

    from .._checkpoints.files import reading
    from .._integrations.transformers.model import load_model

    name, prompt, max_tokens = options.model, options.prompt, options.max_tokens
    if not prompt.strip():
        raise ArgumentError("generate: prompt: is empty")
    bit = options.bit or shared.DEFAULT_BIT
    model = load_model(name, bit, options.group_size or 128, options.device)
    with reading(f"the tokenizer of {name}"):
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    decoding = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
    watch = Stopwatch(TextStreamer(tokenizer, skip_prompt=True, **decoding))
    with torch.inference_mode():
        inputs = _encode(tokenizer, prompt).to(model.device)
        model.generate(**inputs, max_new_tokens=max_tokens, streamer=watch)
    speed = f", then {watch.tokens_per_second:.1f} tokens/s" if watch.tokens > 1 else ""
    print(f"\n{watch.tokens} tokens: the first after {watch.first_token_seconds:.2f} s{speed}")
