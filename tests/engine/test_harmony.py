"""gpt-oss's channels, as they stream and as they return to the model."""

import pytest

from opyard._engine.text import TextStream
from opyard._engine.tokenizer import load_tokenizer

from .tokenizer_files import save_tokenizer

SPECIAL = "start", "end", "channel", "message", "constrain", "return"
THOUGHT = "<|channel|>analysis<|message|>Hm, é."
NEXT, FINAL = "<|end|><|start|>assistant", "<|channel|>final<|message|>Four.<|return|>"


@pytest.fixture
def tokenizer(tmp_path):
    tokens = {258 + n: {"content": f"<|{s}|>", "special": True} for n, s in enumerate(SPECIAL)}
    template = "{% for message in messages %}[{{ message.content }}]{% endfor %}"
    save_tokenizer(tmp_path, added_tokens_decoder=tokens, chat_template=template)
    return load_tokenizer(tmp_path)


@pytest.mark.parametrize(
    ("generated", "shown", "remembered"),
    [
        (THOUGHT + NEXT + FINAL, "<think>\nHm, é.\n</think>\n\nFour.", "Four."),
        (
            f"{THOUGHT}{NEXT}<|channel|>commentary <|constrain|>json<|message|>4{NEXT}{FINAL}",
            "<think>\nHm, é.\n\n4\n</think>\n\nFour.",
            "Four.",
        ),
        (THOUGHT + NEXT, "<think>\nHm, é.", ""),
        (FINAL, "Four.", "Four."),
        ("Plain text.", "Plain text.", "Plain text."),
    ],
)
def test_an_answer_and_the_next_turn(tokenizer, generated, shown, remembered):
    stream = TextStream(tokenizer.decode, stops=())
    for token_id in tokenizer.encode(generated, add_special_tokens=False):
        stream.add(token_id)
    assert stream.text == shown
    messages = [{"role": "assistant", "content": shown}, {"role": "user", "content": shown}]
    assert tokenizer.decode(tokenizer.encode_chat(messages)) == f"[{remembered}][{shown}]"
