"""`opyard chat`: hold a conversation, one line of standard input to a turn."""

import argparse
from typing import TYPE_CHECKING, Any

from .._runtime.errors import ArgumentError, speaking_as
from . import answering, texts, threads
from . import options as shared
from .output import note, tell, write

if TYPE_CHECKING:
    from .running.models import Model

CLEAR, EXIT = "/clear", "/exit"
HINT = f"{CLEAR} starts afresh, Ctrl-C drops an answer, and {EXIT} or Ctrl-D ends."
Messages = list[dict[str, str]]


def add_to(commands: shared.Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "chat", help="hold a conversation", description=f"Each line is a message. {HINT}"
    )
    answering.add_options(parser, max_tokens=1024)
    return parser


def _messages_that_fit(
    model: "Model", opening: Messages, turns: Messages, max_tokens: int
) -> Messages:
    """The latest messages that leave room for an answer. The last one is always kept."""
    room = min(max_tokens, model.max_context // 4)
    kept = turns
    while len(kept) > 1:
        if len(model.tokenizer.encode_chat(opening + kept)) + room <= model.max_context:
            break
        kept = kept[2:]  # a message and its answer
    return kept


@speaking_as("chat")
def run(options: argparse.Namespace) -> None:
    given, opening = answering.given_sampling(options), answering.opening_messages(options)
    threads.limit_spinning()
    threads.set_count(options.threads)
    from .running.models import Source

    source = Source(options.model, options.device)
    if not source.tokenizer.chat_template:
        raise ArgumentError(f"{options.model} has no chat template; use `opyard generate`")
    sampling = answering.with_defaults(given, source.checkpoint)
    model = source.load(options.bit, options.group_size)
    if texts.is_interactive():
        tell(HINT)

    history: Messages = []
    for line in texts.lines():
        if line.strip() == EXIT:
            break
        if line.strip() == CLEAR:
            history = []
        elif line.strip():
            try:
                history = _take_turn(model, opening, history, line, sampling)
            except (ArgumentError, KeyboardInterrupt) as error:
                if not texts.is_interactive():
                    raise
                write("\n")
                note(f"that message is forgotten ({str(error) or 'interrupted'})")


def _take_turn(
    model: "Model", opening: Messages, history: Messages, line: str, sampling: dict[str, Any]
) -> Messages:
    """Answers a message, and returns the new history."""
    turns = [*history, {"role": "user", "content": line}]
    kept = _messages_that_fit(model, opening, turns, sampling["max_tokens"])
    token_ids = model.tokenizer.encode_chat(opening + kept)
    answering.require_room(token_ids, model.max_context)
    if len(kept) < len(turns):
        note(f"the context is full, so the first {len(turns) - len(kept)} messages are forgotten")
    text = answering.answer(model, token_ids, sampling)
    return [*kept, {"role": "assistant", "content": text}]
