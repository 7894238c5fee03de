"""Turns a GGUF file's keys into the `generation_config.json` that its model had."""

from typing import Any

from .metadata import Metadata

NORMAL, UNKNOWN, CONTROL, USER_DEFINED = 1, 2, 3, 4  # values of token_type
SAMPLING = {
    "temp": "temperature",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "penalty_repeat": "repetition_penalty",
}
# A model may have several end tokens, but most files name only one. llama.cpp too knows the
# others by their text.
END_TEXTS = {
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|return|>",
    "<|call|>",
    "<|end|>",
    "</s>",
    "[EOS]",
    "[EOT]",
}


def _end_token_ids(keys: Metadata) -> list[int]:
    named = "eos_token_id", "eot_token_id", "eom_token_id"
    token_ids = {keys.count(key) for key in named if keys.has(key)}
    if keys.has("tokens") and keys.has("token_type"):
        tokens = zip(keys.array("tokens", str), keys.array("token_type", int), strict=False)
        ends = {
            text: token_id
            for token_id, (text, kind) in enumerate(tokens)
            if kind == CONTROL and text in END_TEXTS
        }
        if "<|return|>" in ends:  # in gpt-oss, <|end|> only ends the reasoning before an answer
            ends.pop("<|end|>", None)
        token_ids.update(ends.values())
    return sorted(token_ids)


def generation_config(metadata: Metadata) -> dict[str, Any]:
    sampling = metadata.section("general.sampling")
    return {name: sampling.get(key) for key, name in SAMPLING.items() if sampling.has(key)} | {
        "do_sample": sampling.has("temp"),
        "eos_token_id": _end_token_ids(metadata.section("tokenizer.ggml")),
    }
