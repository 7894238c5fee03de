import random

import pytest
from tokenizers import Tokenizer, decoders, models

from opyard._engine.text import TextStream

EMOJI = "🙂".encode()


def stream_of(decode, token_ids, stops=()):
    """The text after each token, and then at the end."""
    stream, texts = TextStream(decode, stops), []
    for token_id in token_ids:
        stream.add(token_id)
        texts.append(stream.text)
        if stream.has_stopped:
            break
    stream.finish()
    return [*texts, stream.text]


@pytest.mark.parametrize(
    ("tokens", "stops", "expected"),
    [
        ([b"a", b"?\n", b"b"], ("\n",), ["a", "a?", "a?"]),
        ([b"ab", b"cd"], ("bc",), ["a", "a", "a"]),
        ([b"a", EMOJI[:2]], (), ["a", "a", "a"]),
        ([b"a" + EMOJI[:2], EMOJI[2:] + b"b"], (), ["a", "a🙂b", "a🙂b"]),
        ([b"a\n" + EMOJI[:1], b"b"], ("\n",), ["a", "a"]),
        ([b"a", EMOJI[:3], EMOJI[3:]], ("🙂",), ["a", "a", "a", "a"]),
        ([b"ab", b"x", b"b"], ("bc",), ["a", "abx", "abx", "abxb"]),
        ([b"aa", b"a", b"b"], ("aab",), ["", "a", "a", "a"]),
        ([b"abcd"], ("d", "b"), ["a", "a"]),
        ([b"\xff", b"a"], (), ["", "\ufffda", "\ufffda"]),
    ],
)
def test_stop_strings_and_split_characters(tokens, stops, expected):
    def decode(token_ids):
        return b"".join(tokens[i] for i in token_ids).decode(errors="replace")

    assert stream_of(decode, range(len(tokens)), stops) == expected


def test_sentencepiece_spaces_bytes_and_special_tokens_give_the_tokenizers_own_text():
    words = ["<s>", "▁", "▁a", "b", "▁▁", *(f"<0x{byte:02X}>" for byte in b"\n" + EMOJI)]
    tokenizer = Tokenizer(models.BPE({word: i for i, word in enumerate(words)}, []))
    tokenizer.add_special_tokens(["<s>"])
    steps = decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", left=1)])
    characters = [[0], [1], [2], [3], [4], [5], [6, 7, 8, 9]]
    draw = random.Random(0)
    for _ in range(300):
        token_ids = [i for character in draw.choices(characters, k=8) for i in character]
        assert stream_of(tokenizer.decode, token_ids)[-1] == tokenizer.decode(token_ids)


def test_a_token_costs_the_same_however_long_the_text_is():
    lengths = []

    def decode(token_ids):
        lengths.append(len(token_ids))
        return "a" * len(token_ids)

    assert stream_of(decode, range(500))[-1] == "a" * 500
    assert max(lengths) == 2
