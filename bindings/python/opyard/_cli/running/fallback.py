"""A transformers model behind the part of `LLM`'s interface that the commands use."""

import inspect
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from torch import Tensor

from ..._checkpoints.checkpoint import Checkpoint
from ..._engine.completion import Request
from ..._engine.sampling import Sampling
from ..._engine.tokenizer import Tokenizer
from ..._integrations.transformers.model import load_model
from ..._runtime.defaults import DEFAULT_BIT
from ..._runtime.errors import ArgumentError

CHUNK_ROWS = 512
UNLIMITED = 2**31  # the context of a model whose config names none


def _context_of(config: Any) -> int:
    context = getattr(config, "max_position_embeddings", None) or UNLIMITED
    rope = getattr(config, "rope_parameters", None) or {}
    # Users add YaRN to a config, and leave its max_position_embeddings as it was.
    if rope.get("rope_type") == "yarn" and rope.get("factor"):
        original = rope.get("original_max_position_embeddings") or context
        context = max(context, int(rope["factor"] * original))
    return int(context)


def _processors(sampling: Sampling) -> Any:
    steps: list[Any] = []
    if sampling.repetition_penalty != 1:
        penalty = float(sampling.repetition_penalty)
        steps.append(transformers.RepetitionPenaltyLogitsProcessor(penalty))
    if sampling.temperature > 0:
        steps.append(transformers.TemperatureLogitsWarper(float(sampling.temperature)))
        if sampling.top_k > 0:
            steps.append(transformers.TopKLogitsWarper(sampling.top_k))
        steps.append(transformers.TopPLogitsWarper(sampling.top_p))
        steps.append(transformers.MinPLogitsWarper(sampling.min_p))
    return transformers.LogitsProcessorList(steps)


class _Stream:
    def __init__(self, model: Any, request: Request, sampling: Sampling) -> None:
        self._model, self._request, self._sampling = model, request, sampling
        self.result = request.result

    @torch.inference_mode()
    def __iter__(self) -> Iterator[str]:
        request, process = self._request, _processors(self._sampling)
        generator = torch.Generator().manual_seed(self._sampling.seed or 0)
        # transformers is renaming this argument.
        is_renamed = "cache" in inspect.signature(self._model.forward).parameters
        cache_name = "cache" if is_renamed else "past_key_values"
        unread, cache = list(request.token_ids), None
        while self.result.finish_reason is None:
            tokens = torch.tensor([unread], device=self._model.device)
            output = self._model(tokens, **{cache_name: cache}, use_cache=True, logits_to_keep=1)
            logits = output.logits[:, -1].cpu().double()
            if logits.isnan().any():
                raise ArgumentError("the model's logits are not finite")
            scores = process(torch.tensor([request.token_ids]), logits)[0]
            if self._sampling.temperature > 0:
                token_id = int(torch.multinomial(scores.softmax(-1), 1, generator=generator))
            else:
                token_id = int(scores.argmax())
            shown = len(self.result.text)
            request.add(token_id)
            unread, cache = [token_id], output[cache_name]
            yield self.result.text[shown:]

    def close(self) -> None:
        """It holds no pages."""


class Fallback:
    def __init__(
        self,
        name: str,
        checkpoint: Checkpoint,
        tokenizer: Tokenizer,
        bit: int | None,
        group_size: int | None,
    ) -> None:
        self._model: Any
        if bit is None and checkpoint.quant_method is None:  # load_model always rounds
            transformers.logging.disable_progress_bar()
            self._model = transformers.AutoModelForCausalLM.from_pretrained(
                name, dtype=checkpoint.dtype, use_safetensors=True, trust_remote_code=False
            )
            self._model.to(checkpoint.device)
        else:
            self._model = load_model(name, bit or DEFAULT_BIT, group_size, checkpoint.device)
        config = self._model.config.get_text_config()
        self.tokenizer = tokenizer
        self.vocab_size: int = config.vocab_size
        self.max_context = _context_of(config)

    def stream(self, token_ids: list[int], **keywords: Any) -> _Stream:
        self._require_known(token_ids)
        sampling = Sampling(**keywords)
        eos = self._model.generation_config.eos_token_id
        eos_ids = [eos] if isinstance(eos, int) else eos or []
        request = Request(token_ids, sampling, self.max_context, eos_ids, self.tokenizer.decode)
        return _Stream(self._model, request, sampling)

    @torch.inference_mode()
    def logits_in_chunks(self, token_ids: list[int]) -> Iterator[Tensor]:
        self._require_known(token_ids)
        tokens = torch.tensor([token_ids], device=self._model.device)
        for chunk in self._model(tokens, use_cache=False).logits[0].split(CHUNK_ROWS):
            yield chunk.float()

    def _require_known(self, token_ids: list[int]) -> None:
        if max(token_ids) >= self.vocab_size:
            raise ArgumentError(
                f"the tokenizer gave token {max(token_ids)}, but the model has only "
                f"{self.vocab_size}"
            )
