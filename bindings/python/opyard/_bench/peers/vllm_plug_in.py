"""Our vLLM plug-in, made to read random weights instead of a checkpoint's files."""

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
    """Registers the plug-in, and returns the name to pass to vLLM as `quantization`."""
    # `register` runs only once, so calling it now stops vLLM's later call from replacing our
    # config.
    register()
    register_quantization_config(NAME)(RandomConfig)
    return NAME
