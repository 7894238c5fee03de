"""Our plug-in for vLLM, reading a random model in place of a checkpoint's files."""

import torch
from vllm.model_executor.layers.quantization import register_quantization_config

from ..._checkpoints.checkpoint import Checkpoint
from ..._integrations.vllm import NAME, register
from ..._integrations.vllm.config import OpyardConfig
from ..random_models import RandomCheckpoint


class RandomConfig(OpyardConfig):
    def open_checkpoint(self, device: torch.device) -> Checkpoint:
        return RandomCheckpoint(self._model, device)


def register_on_random_weights() -> str:
    """Gives the name to ask vLLM for."""
    register()  # so that vLLM's own call of it, which comes later, does nothing
    register_quantization_config(NAME)(RandomConfig)
    return NAME
