"""`opyard generate`: stream a model's answer to one prompt."""

import argparse

from .._runtime.errors import ArgumentError, speaking_as
from . import answering, texts, threads
from . import options as shared


def add_to(commands: shared.Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "generate",
        help="answer a prompt",
        description="Streams the answer to standard output, and its speed to standard error.",
    )
    parser.add_argument("prompt", help="the text, or - to read it from standard input")
    parser.add_argument(
        "--raw", action="store_true", help="continue the prompt as it is, with no chat template"
    )
    answering.add_options(parser, max_tokens=256)
    return parser


def _read_prompt(argument: str) -> str:
    if argument == texts.STANDARD_INPUT:
        prompt = texts.read(argument).removesuffix("\n").removesuffix("\r")
    else:
        prompt = texts.checked("prompt", argument)
    if not prompt.strip():
        raise ArgumentError("prompt: is empty")
    return prompt


@speaking_as("generate")
def run(options: argparse.Namespace) -> None:
    if options.raw and options.system is not None:
        raise ArgumentError("--system: needs the chat template, which --raw leaves out")
    given = answering.given_sampling(options)
    messages, prompt = answering.opening_messages(options), _read_prompt(options.prompt)

    threads.limit_spinning()
    threads.set_count(options.threads)
    from .running.models import Source

    source = Source(options.model, options.device)
    sampling = answering.with_defaults(given, source.checkpoint)
    if source.tokenizer.chat_template and not options.raw:
        token_ids = source.tokenizer.encode_chat([*messages, {"role": "user", "content": prompt}])
    elif messages:
        raise ArgumentError(f"--system: {options.model} has no chat template")
    else:
        token_ids = source.tokenizer.encode(prompt)
    answering.answer(source.load(options.bit, options.group_size), token_ids, sampling)
