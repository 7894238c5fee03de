"""What `generate` and `chat` share: the sampling options, and streaming an answer."""

import argparse
from contextlib import closing
from typing import TYPE_CHECKING, Any

from .._engine.sampling import Sampling
from .._runtime.errors import ArgumentError, speaking_as
from . import options as shared
from . import texts
from .output import note, tell, write

if TYPE_CHECKING:
    from .._checkpoints.checkpoint import Checkpoint
    from .running.models import Model

# These narrow the choice, so they mean nothing to greedy decoding.
FILTERS = "top_k", "top_p", "min_p"
SETTINGS = "temperature", *FILTERS, "repetition_penalty"
# Settings of transformers that are not implemented, each with the value at which it has no effect.
UNIMPLEMENTED = {
    "num_beams": 1,
    "no_repeat_ngram_size": 0,
    "bad_words_ids": [],
    "suppress_tokens": [],
}


def add_options(parser: argparse.ArgumentParser, max_tokens: int) -> None:
    shared.add_model(parser)
    parser.add_argument("--system", metavar="TEXT", help="a system message, to come first")
    parser.add_argument(
        "--max-tokens",
        type=shared.whole_number(1, 2**63),
        default=max_tokens,
        metavar="N",
        help="the most tokens in an answer" + shared.WITH_DEFAULT,
    )
    group = parser.add_argument_group(
        "sampling", "The defaults are the model's own, if its files give any, or else greedy."
    )
    add = group.add_argument
    add("--temperature", type=float, metavar="T", help="0 always takes the likeliest token")
    add("--top-k", type=int, metavar="K", help="draw from the K likeliest tokens; 0 is off")
    add("--top-p", type=float, metavar="P", help="draw from the likeliest that add up to P")
    add("--min-p", type=float, metavar="P", help="drop tokens under P times the likeliest")
    add("--repetition-penalty", type=float, metavar="R", help="above 1, discourages repeats")
    add("--seed", type=int, metavar="N", help="makes the draws repeatable")
    add("--stop", action="append", metavar="TEXT", help="end before this text; may be repeated")
    shared.add_rounding(parser, shared.RUNNER_ROUNDING, "one that fits each layer")
    shared.add_hardware(parser)


def given_sampling(options: argparse.Namespace) -> dict[str, Any]:
    """The flags that were given, checked before anything is loaded."""
    names = *SETTINGS, "max_tokens", "seed", "stop"
    given = {name: getattr(options, name) for name in names if getattr(options, name) is not None}
    for text in given.get("stop", []):
        texts.checked("--stop", text)
    try:
        Sampling(**given)
    except ArgumentError as error:
        name, _, cause = str(error).partition(":")
        raise ArgumentError(f"{shared.flag(name)}:{cause}") from None
    return given


def with_defaults(given: dict[str, Any], checkpoint: "Checkpoint") -> dict[str, Any]:
    from .._checkpoints.checkpoint import generation_config

    path, stored = generation_config(checkpoint)
    stored = {name: value for name, value in stored.items() if value is not None}
    for name, no_effect in UNIMPLEMENTED.items():
        if stored.get(name, no_effect) != no_effect:
            note(f"{name} in {path} is not followed")

    sampling = {name: stored[name] for name in SETTINGS if name in stored} | given
    if not stored.get("do_sample") and not given.keys() & {"temperature", *FILTERS}:
        sampling["temperature"] = 0.0
    sampling.setdefault("temperature", 1.0)
    if sampling["temperature"] == 0:
        sampling = {name: value for name, value in sampling.items() if name not in FILTERS}
    with speaking_as(str(path)):
        Sampling(**sampling)
    return sampling


def opening_messages(options: argparse.Namespace) -> list[dict[str, str]]:
    if options.system is None:
        return []
    return [{"role": "system", "content": texts.checked("--system", options.system)}]


def require_room(token_ids: list[int], max_context: int) -> None:
    if not token_ids:
        raise ArgumentError("prompt: has no tokens")
    if len(token_ids) >= max_context:
        raise ArgumentError(
            f"prompt: has {len(token_ids)} tokens, which leaves no room for an answer in the "
            f"model's context of {max_context}"
        )


def answer(model: "Model", token_ids: list[int], sampling: dict[str, Any]) -> str:
    """Streams the answer, reports the speed, and returns the text."""
    require_room(token_ids, model.max_context)
    with closing(model.stream(token_ids, **sampling)) as stream:
        for text in stream:
            write(text)
    write("\n")
    result = stream.result
    report = f"{len(result.token_ids)} tokens: the first after {result.first_token_seconds:.2f} s"
    if result.tokens_per_second is not None:
        report += f", then {result.tokens_per_second:.1f} tokens/s"
    if result.finish_reason == "length":
        is_full = len(result.token_ids) < sampling["max_tokens"]
        report += "; the context is full" if is_full else "; stopped at --max-tokens"
    tell(report)
    return result.text
