"""A model's tokenizer and chat template, without transformers, which is slow to import."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import tokenizers
from jinja2 import Template

from .._checkpoints.checkpoint import Checkpoint, gguf_of
from .._checkpoints.files import check_text_file, fetch, read_json, reading
from .._runtime.errors import ArgumentError, speaking_as
from . import harmony
from .chat_template import compile_template
from .vocabulary import Vocabulary

Message = Mapping[str, Any]
SETTINGS_FILES = "special_tokens_map.json", "tokenizer_config.json"  # the later one wins
TEMPLATE_FILE = "chat_template.jinja"
# Older models have these in place of tokenizer.json.
OLD_VOCABULARIES = "vocab.json", "tokenizer.model"
MAX_CHARACTERS = 2**24  # about four million tokens; tokenizing that many takes gigabytes


class Tokenizer:
    """Text to token ids and back. `chat_template` is the template's source, or None."""

    def __init__(
        self,
        backend: tokenizers.Tokenizer,
        chat_template: str | None,
        special_tokens: dict[str, str],
    ) -> None:
        self._backend, self._special_tokens = backend, special_tokens
        self.chat_template = chat_template

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """By default this includes the tokens that the model expects before any text."""
        if len(text) > MAX_CHARACTERS:
            raise ArgumentError(
                f"the text has {len(text)} characters, but the limit is {MAX_CHARACTERS}"
            )
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ArgumentError(f"the text is not valid Unicode, at {error.start}") from None
        return list(self._backend.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, token_ids: Sequence[int]) -> str:
        """Special tokens have no text, except that harmony's set the reasoning apart."""
        if self._is_harmony:
            shown = [token_id for token_id in token_ids if token_id not in self._skipped_ids]
            return harmony.readable(self._backend.decode(shown, skip_special_tokens=False))
        return str(self._backend.decode(token_ids, skip_special_tokens=True))

    def encode_chat(self, messages: Sequence[Message]) -> list[int]:
        """The conversation, up to where the assistant's answer starts."""
        _check_messages(messages)
        if self._is_harmony:
            messages = [harmony.without_reasoning(message) for message in messages]
        template = self._template
        try:
            text = template.render(
                messages=messages,
                add_generation_prompt=True,
                tools=None,
                documents=None,
                **self._special_tokens,
            )
        except Exception as error:  # a template can raise whatever Python can
            raise ArgumentError(f"messages: the chat template failed: {error}") from error
        return self.encode(text, add_special_tokens=False)

    @cached_property
    def _is_harmony(self) -> bool:
        return all(self._backend.token_to_id(mark) is not None for mark in harmony.MARKS)

    @cached_property
    def _skipped_ids(self) -> set[int]:
        """The special tokens other than harmony's marks."""
        added = self._backend.get_added_tokens_decoder().items()
        return {n for n, token in added if token.special and token.content not in harmony.MARKS}

    @cached_property
    def _template(self) -> Template:
        if self.chat_template is None:
            raise ArgumentError("the model has no chat template; give it plain text")
        with reading("the chat template"):
            return compile_template(self.chat_template)


def tokenizer_of(checkpoint: Checkpoint, source: str | os.PathLike[str]) -> Tokenizer:
    """`source` is what the checkpoint was opened from."""
    gguf = gguf_of(checkpoint)
    if gguf is None:
        return load_tokenizer(source)
    what = f"the tokenizer in {gguf.path}"
    with reading(what), speaking_as(f"cannot read {what}"):
        vocabulary = Vocabulary(gguf.metadata)
        template = gguf.metadata.text("tokenizer.chat_template", "") or None
        return Tokenizer(vocabulary.tokenizer(), template, vocabulary.special_tokens)


def load_tokenizer(name_or_folder: str | os.PathLike[str]) -> Tokenizer:
    files = "tokenizer.json", TEMPLATE_FILE, *SETTINGS_FILES
    folder = fetch(name_or_folder, *files)
    path = folder / "tokenizer.json"
    if path.exists():
        with reading(path):
            check_text_file(path)
            backend = tokenizers.Tokenizer.from_str(path.read_text("utf-8-sig"))
        return _with_settings(folder, backend)

    folder = fetch(name_or_folder, *OLD_VOCABULARIES, "merges.txt", "added_tokens.json")
    if not any((folder / name).exists() for name in OLD_VOCABULARIES):
        raise ArgumentError(f"{name_or_folder} has no tokenizer.json, so it takes only token ids")
    with reading(f"the tokenizer of {name_or_folder}, which has no tokenizer.json"):
        from transformers import AutoTokenizer

        converted: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        return _with_settings(folder, converted.backend_tokenizer)


def _with_settings(folder: Path, backend: tokenizers.Tokenizer) -> Tokenizer:
    # A file that was saved after training may still ask for these.
    backend.no_truncation()
    backend.no_padding()
    settings: dict[str, Any] = {}
    for name in SETTINGS_FILES:
        if (folder / name).exists():
            settings |= read_json(folder / name)
    with reading(f"the tokenizer's settings in {folder}"):
        _add_listed_tokens(backend, settings)
        return Tokenizer(backend, _read_template(folder, settings), _special_tokens(settings))


def _read_template(folder: Path, settings: dict[str, Any]) -> str | None:
    if (folder / TEMPLATE_FILE).exists():
        check_text_file(folder / TEMPLATE_FILE)
        return (folder / TEMPLATE_FILE).read_text("utf-8-sig")
    template = settings.get("chat_template")
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}.get("default")
    return template or None


def _special_tokens(settings: dict[str, Any]) -> dict[str, str]:
    """`bos_token` and the like, which templates use by name."""
    tokens = {}
    for key, value in settings.items():
        text = value.get("content") if isinstance(value, dict) else value
        if key.endswith("_token") and isinstance(text, str):
            tokens[key] = text
    return tokens


def _add_listed_tokens(backend: tokenizers.Tokenizer, settings: dict[str, Any]) -> None:
    """Some models list tokens in their settings that their tokenizer.json lacks."""
    listed = settings.get("added_tokens_decoder") or {}
    known = backend.get_added_tokens_decoder()
    for token_id in sorted(listed, key=int):
        if int(token_id) not in known:
            backend.add_tokens([tokenizers.AddedToken(**listed[token_id])])


def _check_messages(messages: object) -> None:
    if not isinstance(messages, list | tuple) or not messages:
        raise ArgumentError("messages: expected a list of one or more messages")
    for number, message in enumerate(messages):
        if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
            raise ArgumentError(f"messages: {number}: expected a dict with a role and content")
        if not isinstance(message.get("content"), str) and "tool_calls" not in message:
            raise ArgumentError(f"messages: {number}: its content must be a string")
