"""`opyard eval`: how well a model predicts a text, and how far it is from a second model."""

import argparse
import json

from .._runtime.errors import ArgumentError, speaking_as
from . import options as shared
from . import texts, threads
from .output import write

DEFAULT_CONTEXT = 512


def add_to(commands: shared.Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "eval",
        help="score a model on a text",
        description="Prints the model's perplexity on a text and, with --reference, its mean KL "
        "divergence from that model. Lower is better for both.",
    )
    add = parser.add_argument
    add("--text", required=True, metavar="FILE", help="plain text, or - for standard input")
    shared.add_model(parser)
    add("--reference", metavar="MODEL", help="a second model, which is run with no rounding")
    add(
        "--context",
        type=shared.whole_number(2, 2**31),
        metavar="N",
        help=f"score the text in windows of this many tokens (default: {DEFAULT_CONTEXT})",
    )
    add(
        "--max-tokens",
        type=shared.whole_number(2, 2**63),
        metavar="N",
        help="score only the first N",
    )
    add("--json", action="store_true", help="print JSON")
    shared.add_rounding(parser, shared.RUNNER_ROUNDING, "one that fits each layer")
    shared.add_hardware(parser)
    return parser


@speaking_as("eval")
def run(options: argparse.Namespace) -> None:
    text = texts.read(options.text)
    threads.limit_spinning()
    threads.set_count(options.threads)
    from .running.models import Source
    from .running.scoring import score, windows

    source = Source(options.model, options.device)
    token_ids = source.tokenizer.encode(text)[: options.max_tokens]
    if len(token_ids) < 2:
        raise ArgumentError("--text: has fewer than 2 tokens, so there is nothing to predict")
    second = None if options.reference is None else Source(options.reference, options.device)
    if second and second.tokenizer.encode(text)[: options.max_tokens] != token_ids:
        raise ArgumentError(f"--reference: its tokenizer is not that of {options.model}")

    model = source.load(options.bit, options.group_size)
    reference = second.load_unrounded() if second else None
    longest = min(model.max_context, (reference or model).max_context)
    context = options.context or min(DEFAULT_CONTEXT, longest)
    if context > longest:
        raise ArgumentError(f"--context: is {context}, but the model's is {longest}")

    figures = score(model, reference, windows(token_ids, source.tokenizer.encode(""), context))
    if options.json:
        write(json.dumps(figures, indent=2) + "\n")
        return
    for name, value in figures.items():
        write(f"{name}: {value:.5g}\n" if isinstance(value, float) else f"{name}: {value}\n")
