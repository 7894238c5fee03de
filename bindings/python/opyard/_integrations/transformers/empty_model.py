"""Builds the transformers model that a config describes, with no memory behind its weights."""

from math import isfinite
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig, PreTrainedConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from ..._checkpoints.checkpoint import Checkpoint
from ..._checkpoints.files import read_json, reading
from ..._runtime.errors import ArgumentError, UnsupportedError, speaking_as
from .swiglu import activation_of, find_experts

SAMPLING_NUMBERS = "temperature", "top_k", "top_p", "min_p", "repetition_penalty"


def _model_type(config: dict[str, Any]) -> str:
    name = config.get("model_type")
    if isinstance(name, str) and name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return name
    # Some models, such as Kimi-K2, give a name of their own to a known architecture.
    for architecture in config.get("architectures") or []:
        if architecture in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values():
            return str(getattr(transformers, architecture).config_class.model_type)
    raise UnsupportedError(
        f"model_type {name!r} is no causal language model in transformers "
        f"{transformers.__version__}, and a repository's own code is never run"
    )


def _build(checkpoint: Checkpoint) -> Any:
    with reading(checkpoint.folder / "config.json"), torch.device("meta"):
        # JSON has no infinity, so transformers writes one in a notation of its own.
        settings = PreTrainedConfig._decode_special_floats(checkpoint.config)
        try:
            config = AutoConfig.for_model(**settings | {"model_type": _model_type(settings)})
            return AutoModelForCausalLM.from_config(
                config, dtype=checkpoint.dtype, trust_remote_code=False
            )
        except KeyError as error:  # how transformers refuses the name of an activation, say
            for key, value in settings.items():
                if error.args == (value,):
                    raise UnsupportedError(
                        f"config.json: {key} is {value!r}, which transformers does not know"
                    ) from None
            raise


def empty_model(checkpoint: Checkpoint) -> Any:
    """Refuses a model whose experts we cannot serve, before its weights are downloaded."""
    model = _build(checkpoint)
    for module in find_experts(model).values():
        with speaking_as(type(module).__name__):
            activation_of(module)
    return model


def compute_buffers(model: Any, device: torch.device) -> None:
    """Fills the buffers that no checkpoint stores, such as rotary frequencies."""
    for tensor in model.state_dict(keep_vars=True).values():
        tensor._is_hf_initialized = True  # so that initialize_weights skips it
    for name, buffer in list(model.named_non_persistent_buffers()):
        owner, _, key = name.rpartition(".")
        setattr(model.get_submodule(owner), key, torch.empty_like(buffer, device=device))
    # On the CPU, so that every device gets the same bits.
    with torch.device("cpu"):
        model.initialize_weights()


def _check_generation_settings(settings: dict[str, Any]) -> None:
    """transformers takes any value here, and fails later, within `generate`."""
    for key, value in settings.items():
        if value is None:
            continue
        if key in SAMPLING_NUMBERS and not (isinstance(value, int | float) and isfinite(value)):
            raise ArgumentError(f"generation_config.json: {key} is {value!r}, not a finite number")
        ids = value if isinstance(value, list) else [value]
        if key.endswith("_token_id") and not all(isinstance(token, int) for token in ids):
            raise ArgumentError(f"generation_config.json: {key} is {value!r}, not a token id")


def read_generation_config(model: Any, checkpoint: Checkpoint) -> None:
    path = checkpoint.folder / "generation_config.json"
    if not path.exists():
        return
    settings = read_json(path)
    _check_generation_settings(settings)
    # Other engines take this to mean greedy decoding, and transformers would refuse to generate.
    if settings.get("temperature") == 0:
        settings |= {"do_sample": False, "temperature": None}
    with reading(path):
        model.generation_config = GenerationConfig.from_dict(settings)
