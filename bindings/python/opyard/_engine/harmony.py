"""gpt-oss's harmony format, whose special tokens divide an answer into messages on channels.

Only the channel `final` is meant for the user. We put the others between `<think>` and `</think>`,
as other reasoning models write theirs.
"""

import re
from collections.abc import Mapping
from typing import Any

CHANNEL, END = "<|channel|>", "<|end|>"
MARKS = "<|start|>", CHANNEL, "<|message|>", END
OPENING, CLOSING = "<think>\n", "\n</think>\n\n"
# From the end of one message to the start of the next one's text, which may be yet to come.
HEADER = re.compile(r"<\|(end|start|channel)\|>.*?(?P<whole><\|message\|>|\Z)", re.DOTALL)
REASONING = re.compile(rf"\A{OPENING}.*?({CLOSING}|\Z)", re.DOTALL)


def _text_for(header: re.Match[str]) -> str:
    if not header["whole"]:
        return ""
    is_final = f"{CHANNEL}final" in header[0]
    if header[0].startswith(END):
        return CLOSING if is_final else "\n\n"
    return "" if is_final else OPENING


def readable(text: str) -> str:
    """From text that was decoded with its `MARKS`. More tokens only add to the result."""
    return HEADER.sub(_text_for, text)


def without_reasoning(message: Mapping[str, Any]) -> Mapping[str, Any]:
    """The model expects its earlier answers to hold their final channel alone."""
    if message["role"] != "assistant" or not isinstance(message.get("content"), str):
        return message
    return {**message, "content": REASONING.sub("", message["content"])}
