"""Our tokenizer against transformers', on the same files."""

import pytest
from transformers import AutoTokenizer

import opyard
from opyard._engine.tokenizer import load_tokenizer

from .tokenizer_files import TEMPLATE, save_tokenizer

TEXTS = ["Hello, world", " two  spaces\n\n", "né 你好 🙂", "<s>a</s><tool>", "in 1,234.5", ""]
MESSAGES = [
    {"role": "system", "content": "Be <brief> & {{ kind }}."},
    {"role": "user", "content": " Où? "},
    {"role": "assistant", "content": "Here."},
    {"role": "user", "content": "Why?"},
]


def assert_same_as_transformers(name):
    ours, theirs = load_tokenizer(name), AutoTokenizer.from_pretrained(name)
    for text in TEXTS:
        token_ids = theirs(text).input_ids
        assert ours.encode(text) == token_ids
        plain = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        assert ours.decode(token_ids) == theirs.decode(token_ids, **plain)
    for messages in MESSAGES, MESSAGES[1:2]:
        expected = theirs.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        assert ours.encode_chat(messages) == expected


@pytest.mark.parametrize("place", ["settings", "list", "file"])
def test_text_and_chats_give_transformers_tokens(tmp_path, place):
    named = [{"name": "tool_use", "template": "no"}, {"name": "default", "template": TEMPLATE}]
    in_settings = {"settings": TEMPLATE, "list": named, "file": "overruled"}
    save_tokenizer(tmp_path, chat_template=in_settings[place])
    if place == "file":
        (tmp_path / "chat_template.jinja").write_text(TEMPLATE)
    assert_same_as_transformers(tmp_path)


def test_an_old_vocabulary_without_tokenizer_json(tmp_path):
    backend = save_tokenizer(tmp_path, chat_template=TEMPLATE, tokenizer_class="GPT2Tokenizer")
    backend.model.save(str(tmp_path))
    (tmp_path / "tokenizer.json").unlink()
    assert_same_as_transformers(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["ibm-granite/granite-3.1-1b-a400m-instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"]
)
def test_real_tokenizers(name):
    assert_same_as_transformers(name)


@pytest.mark.parametrize(
    ("template", "messages", "cause"),
    [
        (None, MESSAGES, "has no chat template"),
        ("{% if %}", MESSAGES, "cannot read the chat template"),
        ("{{ messages.clear() }}", MESSAGES, "unsafe"),
        ("{{ messages.__class__.__mro__ }}", MESSAGES, "unsafe"),
        (TEMPLATE, [{"role": "tool", "content": ""}], "no tools here"),
        (TEMPLATE, "Hello", "expected a list"),
        (TEMPLATE, [], "expected a list"),
        (TEMPLATE, ["Hello"], "0: expected a dict"),
        (TEMPLATE, [{"role": "user"}], "content must be a string"),
        (TEMPLATE, [{"role": "user", "content": "caf\udce9"}], "not valid Unicode"),
    ],
)
def test_bad_chats_are_refused(tmp_path, template, messages, cause):
    save_tokenizer(tmp_path, chat_template=template)
    with pytest.raises(opyard.ArgumentError, match=cause):
        load_tokenizer(tmp_path).encode_chat(messages)


def test_a_missing_or_damaged_file_is_named(tmp_path):
    with pytest.raises(opyard.ArgumentError, match=r"has no tokenizer\.json"):
        load_tokenizer(tmp_path)
    (tmp_path / "tokenizer.json").write_text('{"model": ')
    with pytest.raises(opyard.ArgumentError, match=r"cannot read .*tokenizer\.json"):
        load_tokenizer(tmp_path)
