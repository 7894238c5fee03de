"""`opyard.LLM`: checks a user's arguments, and hands the work to the engine."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor

from .._checkpoints.checkpoint import Checkpoint, generation_config, gguf_of
from .._models.architecture import Architecture
from .._models.decoder import Decoder
from .._models.families import describe
from .._models.loader import Loader
from .._models.slots import Slots
from .._nn.devices import platform_of, resolve
from .._nn.huge_pages import sharing_huge_pages
from .._nn.quantize import WHOLE_ROW, check_scheme
from .._runtime.defaults import DEFAULT_BIT, plain, was_passed
from .._runtime.errors import ArgumentError, UnsupportedError, speaking_as
from .activations import choose_rounding
from .calls import Generation, Stream, logits_in_chunks
from .checks import check_flag, check_integer, checked_token_ids, count_token_ids
from .completion import Completion, Request
from .engine import Engine
from .memory import LONGEST_CONTEXT, plan_cache
from .sampling import Sampling
from .tokenizer import Message, Tokenizer, tokenizer_of

Prompt = str | Sequence[int]
INVARIANT_PLATFORMS = "cpu", "nvidia"
MAX_PROMPTS = 2**20  # in one call


class LLM:
    """Runs a language model from a folder, a GGUF file or the hub, on Opyard's operators alone.

    A quantised checkpoint or a GGUF file is run as it is. Of an unquantised checkpoint, the experts
    (or a dense model's MLP) are rounded to `bit` and `group_size`, and attention and the head to 8
    bits. `bit=None` rounds nothing. `activations` says what the quantised layers round their inputs
    to: "auto" picks "int8" where that is faster, and `llm.activations` then says so. `max_context`
    limits a prompt and its answer together, and `cache_tokens` all the sequences that run at once.
    With `batch_invariant`, a token's logits have the same bits whatever else is in its batch.
    `slots` maps an operator's name to the slot that is to serve it, such as a registered kernel's.

    It may be called from several threads, which take turns.
    """

    __module__ = "opyard"

    def __init__(
        self,
        name_or_path: str | os.PathLike[str],
        device: str | torch.device = "cpu",
        bit: int | None = DEFAULT_BIT,
        group_size: int | None = None,
        activations: str | None = "auto",
        max_context: int | None = None,
        batch_invariant: bool = False,
        *,
        cache_tokens: int | None = None,
        slots: Mapping[str, int] | None = None,
    ) -> None:
        # With its index, so that every thread means the same device by it.
        self.device = torch.empty(0, device=resolve("LLM", device)).device
        with speaking_as("LLM"):
            _check_source(name_or_path)
            _check_rounding(plain(bit), group_size)
            rounding = choose_rounding(activations, self.device)
            check_flag("batch_invariant", batch_invariant)
            if batch_invariant and platform_of(self.device) not in INVARIANT_PLATFORMS:
                platforms = " and ".join(INVARIANT_PLATFORMS)
                raise UnsupportedError(f"batch_invariant: only the kernels of {platforms} offer it")
            chosen_slots = Slots(slots, platform_of(self.device))
            checkpoint = self._open(name_or_path)
            architecture = _describe(checkpoint)
            if max_context is not None:
                longest = min(architecture.max_context, LONGEST_CONTEXT)
                check_integer("max_context", max_context, 1, longest)
            if cache_tokens is not None:
                check_integer("cache_tokens", cache_tokens, max_context or 1)
            if checkpoint.quant_method is not None and (was_passed(bit) or was_passed(group_size)):
                message = f"{name_or_path} is quantised already, so bit and group_size do nothing"
                warnings.warn(message, stacklevel=2)
            self._eos_ids = _read_eos_ids(checkpoint)
            self._tokenizer, self._why_no_tokenizer = None, ""
            try:
                self._tokenizer = tokenizer_of(checkpoint, name_or_path)
            except (ArgumentError, UnsupportedError) as error:  # token ids need none
                self._why_no_tokenizer = str(error)

            loader = Loader(
                checkpoint, plain(bit), group_size, rounding, chosen_slots, batch_invariant
            )
            with sharing_huge_pages():
                decoder = Decoder(loader, architecture)
            chosen_slots.require_all_called()
            pages, self.max_context = plan_cache(decoder, max_context, cache_tokens)
            self._engine = Engine(decoder, pages, self.max_context)
            # The CPU's recordings detect a Python kernel themselves, and are then not replayed.
            if self.device.type != "cpu" and not chosen_slots.are_capturable:
                self._engine.graphs = None
        self.vocab_size = architecture.vocab_size
        self.weight_bytes = decoder.weight_bytes
        self.activations = loader.activations

    @property
    def tokenizer(self) -> Tokenizer:
        if self._tokenizer is None:
            raise ArgumentError(self._why_no_tokenizer)
        return self._tokenizer

    def generate(
        self,
        prompts: Sequence[Prompt],
        max_tokens: int = 64,
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        min_p: float = 0.0,
        repetition_penalty: float = 1.0,
        seed: int | None = None,
        stop: str | Sequence[str] = (),
        ignore_eos: bool = False,
        *,
        frequency_penalty: float = 0.0,
        presence_penalty: float = 0.0,
    ) -> list[Completion]:
        """Continues each prompt, which is a string or a list of token ids.

        A temperature of 0 is greedy. Every prompt gets the same `seed`.
        """
        with speaking_as("LLM.generate"):
            sampling = Sampling(
                max_tokens=max_tokens,
                temperature=temperature,
                top_k=top_k,
                top_p=top_p,
                min_p=min_p,
                repetition_penalty=repetition_penalty,
                seed=seed,
                stop=stop,
                ignore_eos=ignore_eos,
                frequency_penalty=frequency_penalty,
                presence_penalty=presence_penalty,
            )
            _check_prompts(prompts)
            requests = [
                self._request(f"prompts[{number}]", prompt, sampling)
                for number, prompt in enumerate(prompts)
            ]
        Generation(self._engine, requests, sampling).run()
        return [request.result for request in requests]

    def stream(self, prompt: Prompt, **keywords: Any) -> Stream:
        """Yields one prompt's continuation as it is made. It takes the keywords of `generate`."""
        with speaking_as("LLM.stream"):
            if self._tokenizer is None:
                raise ArgumentError(self._why_no_tokenizer)
            sampling = _sampling_from(keywords)
            request = self._request("prompt", prompt, sampling)
        return Stream(Generation(self._engine, [request], sampling).texts(), request.result)

    def chat(self, messages: Sequence[Message], **keywords: Any) -> Completion:
        """Answers messages such as `{"role": "user", "content": "Hi"}`, with the same keywords."""
        with speaking_as("LLM.chat"):
            sampling = _sampling_from(keywords)
            request = self._request("messages", self.tokenizer.encode_chat(messages), sampling)
        Generation(self._engine, [request], sampling).run()
        return request.result

    def logits(self, token_ids: Sequence[int]) -> Tensor:
        """float32 `[T, V]` on the model's device. Row `t` scores the token after `token_ids[t]`."""
        with speaking_as("LLM.logits"):
            checked = self._token_ids("token_ids", token_ids, room=0)
        logits = torch.empty(len(checked), self.vocab_size, dtype=torch.float32, device=self.device)
        start = 0
        for chunk in logits_in_chunks(self._engine, checked):
            logits[start : start + len(chunk)] = chunk
            start += len(chunk)
        return logits

    def logits_in_chunks(self, token_ids: Sequence[int]) -> Iterator[Tensor]:
        """The rows of `logits`, up to 512 at a time, for a text whose logits would fill memory."""
        with speaking_as("LLM.logits_in_chunks"):
            checked = self._token_ids("token_ids", token_ids, room=0)
        return logits_in_chunks(self._engine, checked)

    def _open(self, name_or_path: str | os.PathLike[str]) -> Checkpoint:
        """The benchmarks override this, to run on random weights."""
        return Checkpoint(name_or_path, self.device)

    def _request(self, name: str, prompt: Prompt, sampling: Sampling) -> Request:
        if sampling.stop and self._tokenizer is None:
            raise ArgumentError(f"stop: {self._why_no_tokenizer}")
        if isinstance(prompt, str):
            with speaking_as(name):
                prompt = self.tokenizer.encode(prompt)
        token_ids = self._token_ids(name, prompt, room=1)
        decode = None if self._tokenizer is None else self._tokenizer.decode
        return Request(token_ids, sampling, self.max_context, self._eos_ids, decode)

    def _token_ids(self, name: str, given: object, room: int) -> list[int]:
        """`room` is how many more tokens the context must hold."""
        count = count_token_ids(name, given)
        if count == 0:
            raise ArgumentError(f"{name}: has no tokens")
        if count + room > self.max_context:
            purpose = ", the answer included" if room else ""
            raise ArgumentError(
                f"{name}: has {count} tokens, but the context holds {self.max_context}{purpose}"
            )
        return checked_token_ids(name, given, self.vocab_size)


def _check_source(name_or_path: object) -> None:
    if not isinstance(name_or_path, str | os.PathLike):
        raise ArgumentError(f"name_or_path: expected a name or a path, got {name_or_path!r}")


def _check_prompts(prompts: object) -> None:
    if not isinstance(prompts, list | tuple):
        raise ArgumentError(f"prompts: expected a list, got {type(prompts).__name__}")
    if len(prompts) > MAX_PROMPTS:
        raise ArgumentError(f"prompts: has {len(prompts)} items, but the limit is {MAX_PROMPTS}")


def _describe(checkpoint: Checkpoint) -> Architecture:
    if gguf := gguf_of(checkpoint):
        return describe(checkpoint.config, source=str(gguf.path))
    return describe(checkpoint.config)


def _check_rounding(bit: int | None, group_size: int | None) -> None:
    if bit is None and group_size is not None:
        raise ArgumentError("group_size: has no use with bit=None")
    if bit is not None:
        check_scheme(bit, WHOLE_ROW if group_size is None else group_size)


def _sampling_from(keywords: dict[str, Any]) -> Sampling:
    known = [field.name for field in fields(Sampling)]
    for name in keywords:
        if name not in known:
            raise ArgumentError(f"{name}: is not one of {', '.join(known)}")
    return Sampling(**keywords)


def _read_eos_ids(checkpoint: Checkpoint) -> frozenset[int]:
    _, settings = generation_config(checkpoint)
    found = settings.get("eos_token_id")
    if found is None:
        found = checkpoint.config.get("eos_token_id")
    if found is None:
        return frozenset()
    token_ids = found if isinstance(found, list) else [found]
    if not all(type(token_id) is int for token_id in token_ids):
        raise ArgumentError(f"eos_token_id is {found!r}, but must be a token id or a list of them")
    return frozenset(token_ids)
