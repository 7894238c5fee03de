"""Opens the checkpoint in a worker, after rejecting the vLLM options that we do not support."""

from collections.abc import Callable

import torch
from vllm import envs
from vllm.config import get_current_vllm_config

from ..._checkpoints.checkpoint import Checkpoint, download
from ..._nn.devices import resolve
from ..._runtime.errors import UnsupportedError
from .source import Source


def _refuse_options() -> None:
    config = get_current_vllm_config()
    offload = config.offload_config
    given = {
        "LoRA (--enable-lora)": config.lora_config is not None,
        "--cpu-offload-gb": offload.uva.cpu_offload_gb > 0,
        "--offload-group-size": offload.prefetch.offload_group_size > 0,
    }
    for option, is_given in given.items():
        if is_given:
            raise UnsupportedError(f"{option} is not supported")


def open_checkpoint(model: str, device: torch.device) -> Checkpoint:
    """Opens the same files that vLLM will read, following --revision and --download-dir."""
    config = get_current_vllm_config()
    model_config = config.model_config
    if model != model_config.model and config.speculative_config is not None:
        model_config = config.speculative_config.draft_model_config
    folder = download(model, model_config.revision, config.load_config.download_dir)
    return Checkpoint(folder, device)


def open_source(open_checkpoint: Callable[[torch.device], Checkpoint]) -> Source:
    _refuse_options()
    config = get_current_vllm_config()
    checkpoint = open_checkpoint(resolve("vLLM", config.device_config.device))
    checkpoint.dtype = config.model_config.dtype  # --dtype overrides the checkpoint's
    return Source(checkpoint, batch_invariant=envs.VLLM_BATCH_INVARIANT)
