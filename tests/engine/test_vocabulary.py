"""Tokenizers from GGUF files."""

import pytest
from tokenizers import decoders

import opyard
from opyard._checkpoints.checkpoint import generation_config
from opyard._engine.splitting import RULES
from opyard._engine.tokenizer import tokenizer_of

from ..gguf_files import KEYS, byte_vocabulary, write

PREFIX = "tokenizer.ggml."
TEXT = "I'M aB's  12345/\n\n漢字é! $x"
PIECES = {
    **{"<unk>": (2, 0), "<s>": (3, 0), "</s>": (3, 0), "<0xC3>": (6, 0), "<0xA9>": (6, 0)},
    **{"▁": (1, -9), "a": (1, -9), "b": (1, -9), "c": (1, -9), "<think>": (4, 0)},
    **{"ab": (1, -2), "bc": (1, -1), "▁a": (1, -3), "▁▁": (1, -8), "▁▁▁": (1, -8)},
}
SENTENCEPIECE = {
    f"{PREFIX}model": "llama",
    f"{PREFIX}tokens": list(PIECES),
    f"{PREFIX}token_type": [kind for kind, _ in PIECES.values()],
    f"{PREFIX}scores": [float(score) for _, score in PIECES.values()],
}


@pytest.fixture
def open_with(tmp_path):
    def opened(vocabulary, **changes):
        keys = KEYS | vocabulary | {PREFIX + key: value for key, value in changes.items()}
        return opyard.Checkpoint(write(tmp_path / "model.gguf", keys))

    return opened


@pytest.fixture
def load(open_with):
    return lambda *arguments, **changes: tokenizer_of(open_with(*arguments, **changes), "")


@pytest.mark.parametrize(
    ("pre", "words"),
    [
        ("gpt-2", "I|'|M| aB|'s| | 12345|/|\n|\n|漢字é|!| $|x"),
        ("smollm", "I|'|M| aB|'s|  |1|2|3|4|5|/|\n|\n|漢字é|!| $|x"),
        ("llama-bpe", "I|'M| aB|'s| | |123|45|/\n\n|漢字é|!| $|x"),
        ("qwen2", "I|'M| aB|'s| | |1|2|3|4|5|/\n\n|漢字é|!| $|x"),
        ("tekken", "I|'M| a|B|'s| | |1|2|3|4|5|/\n\n|漢字é|!| $|x"),
        ("gpt-4o", "I'M| a|B's| | |123|45|/\n\n|漢字é|!| $|x"),
        ("kimi-k2", "I'M| a|B's| | |123|45|/\n\n|漢字|é|!| $|x"),
        ("deepseek-v3", "I|'M| aB|'s|  |123|45|/\n\n|漢字|é|!| $|x"),
        ("deepseek-llm", "I|'|M| aB|'|s|  |12345|/|\n|\n|漢字|é|!| $|x"),
    ],
)
def test_splitting_rules(load, pre, words):
    pieces = load(byte_vocabulary(pre=pre))._backend.pre_tokenizer.pre_tokenize_str(TEXT)
    assert [decoders.ByteLevel().decode([piece]) for piece, _ in pieces] == words.split("|")


def test_no_rule_loses_text(load):
    for pre in {rule: name for name, rule in RULES.items()}.values():
        tokenizer = load(byte_vocabulary(pre=pre))
        assert tokenizer.decode(tokenizer.encode(TEXT)) == TEXT


def test_merges_and_special_tokens(load):
    vocabulary = byte_vocabulary(["cd", "<think>"], merges=["a b", "x y", "no such"])
    vocabulary[f"{PREFIX}token_type"][-1] = 4
    tokenizer = load(vocabulary)
    ab, cd, think = 258, 259, 260
    assert tokenizer.encode("ab</s><think>") == [ab, 1, think]
    assert tokenizer.decode([ab, 1, think]) == "ab<think>"
    assert len(tokenizer.encode("cd")) == 2
    assert load(vocabulary, pre="llama-bpe").encode("cd") == [0, cd]
    assert load(vocabulary, pre="llama-bpe", add_bos_token=False).encode("ab") == [ab]
    assert load(vocabulary, add_bos_token=True, add_eos_token=True).encode("ab") == [0, ab, 1]


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("abc", "<s> ▁a bc"),
        ("ab", "<s> ▁ ab"),
        ("    é", "<s> ▁▁▁ ▁▁ <0xC3> <0xA9>"),
        ("a<think>", "<s> ▁a <think>"),
        ("", "<s>"),
    ],
)
def test_sentencepiece(load, text, pieces):
    tokenizer = load(SENTENCEPIECE)
    token_ids = tokenizer.encode(text)
    assert [list(PIECES)[token_id] for token_id in token_ids] == pieces.split()
    assert tokenizer.decode(token_ids) == text


def test_sentencepiece_with_nothing_before_the_text(load):
    tokenizer = load(SENTENCEPIECE, add_space_prefix=False, add_bos_token=False)
    assert tokenizer.encode("ab") == [list(PIECES).index("ab")]
    assert tokenizer.decode(tokenizer.encode(" a")) == " a"


def test_the_chat_template(load):
    template = "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}"
    tokenizer = load(byte_vocabulary() | {"tokenizer.chat_template": template}, add_bos_token=True)
    assert tokenizer.encode_chat([{"role": "user", "content": "ab"}]) == [0, 258, 1]


@pytest.mark.parametrize(
    ("extra", "ends"),
    [(["<|end|>", "<|im_end|>", "<|user|>"], [259, 260]), (["<|end|>", "<|return|>"], [260])],
)
def test_end_tokens(open_with, extra, ends):
    _, settings = generation_config(open_with(byte_vocabulary(extra), eot_token_id=7))
    assert settings["eos_token_id"] == [1, 7, *ends]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"pre": "newfangled"}, "pre is 'newfangled', but must be one of default, gpt-2"),
        ({"model": "bert"}, "model is 'bert'"),
        ({"model": None}, "takes only token ids"),
        ({"merges": None}, "lacks the key tokenizer.ggml.merges"),
        ({"token_type": [1, 1]}, "token_type has 2 items for 259 tokens"),
        ({"add_bos_token": True, "bos_token_id": 259}, "bos_token_id is 259"),
    ],
)
def test_refusals(load, changes, cause):
    with pytest.raises(opyard.Error, match=f"^cannot read the tokenizer in .*model.gguf.*{cause}"):
        load(byte_vocabulary(), **changes)


def test_an_old_file_that_names_no_rule(load):
    with pytest.warns(UserWarning, match="convert it again"):
        assert load(byte_vocabulary(pre=None)).encode("ab") == [258]
