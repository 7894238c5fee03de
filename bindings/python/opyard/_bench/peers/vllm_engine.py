"""Runs vLLM on a random model. Each engine has its own process, since its settings are global."""

import json
import multiprocessing
import os
import time
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..._runtime.errors import DeviceError
from ..random_models import RandomFiles

Prompts = list[list[int]]
# The kernels that each setting disables. On Hopper, vLLM uses Machete for linear layers, or Marlin
# if Machete is disabled.
SETTINGS = {"vllm_machete": "", "vllm_marlin": "MacheteLinearKernel"}
PLUG_IN = "opyard_in_vllm"  # one more setting, in which our plug-in serves the layers
ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # the weights' loader must be in the engine's process
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
}
# vLLM only checks that this share of the memory is free, since we give the cache's size in bytes.
SMALLEST_SHARE_OF_MEMORY = 0.05


class Limits(NamedTuple):
    sequences: int
    prompt_tokens: int
    cache_bytes: int


def _start(setting: str, folder: Path, device: torch.device, limits: Limits) -> Any:
    quantization = None
    if setting == PLUG_IN:
        from .vllm_plug_in import register_on_random_weights  # it imports vLLM

        quantization = register_on_random_weights()
    loaders = import_module("vllm.model_executor.model_loader")
    files = RandomFiles(json.loads((folder / "config.json").read_text()), device)

    def load_weights(_: object, model: Any, model_config: object) -> None:
        model.load_weights(files.tensors())

    loader = type("RandomLoader", (loaders.DummyModelLoader,), {"load_weights": load_weights})
    loaders.register_model_loader("dummy")(loader)
    return import_module("vllm").LLM(
        str(folder),
        quantization=quantization,
        load_format="dummy",
        skip_tokenizer_init=True,
        enable_prefix_caching=False,
        max_num_seqs=limits.sequences,
        max_num_batched_tokens=limits.prompt_tokens,
        max_model_len=limits.prompt_tokens + 1,
        kv_cache_memory_bytes=limits.cache_bytes,
        gpu_memory_utilization=SMALLEST_SHARE_OF_MEMORY,
    )


def _serve(
    pipe: Connection, setting: str, folder: Path, device: torch.device, limits: Limits
) -> None:
    os.environ.update(ENVIRONMENT, VLLM_DISABLED_KERNELS=SETTINGS.get(setting, ""))
    llm = _start(setting, folder, device, limits)
    while True:
        prompts, new_tokens = pipe.recv()
        requests = [{"prompt_token_ids": prompt} for prompt in prompts]
        sampling = import_module("vllm").SamplingParams(
            temperature=0, max_tokens=new_tokens, ignore_eos=True, detokenize=False
        )
        start = time.perf_counter()
        results = llm.generate(requests, sampling, use_tqdm=False)
        seconds = time.perf_counter() - start
        pipe.send((seconds, [list(result.outputs[0].token_ids) for result in results]))


class VllmEngine:
    """A vLLM process. It takes minutes to start, and the first call waits until it is ready."""

    def __init__(self, setting: str, folder: Path, device: torch.device, limits: Limits) -> None:
        context = multiprocessing.get_context("spawn")
        self._setting = setting
        self._pipe, child_end = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(child_end, setting, folder, device, limits)
        )
        self._process.start()
        child_end.close()

    def __call__(self, prompts: Prompts, new_tokens: int) -> tuple[float, Prompts]:
        """Decodes greedily, and returns the seconds taken and the new tokens."""
        try:
            self._pipe.send((prompts, new_tokens))
            seconds, token_ids = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise DeviceError(
                f"bench: the {self._setting} process exited; its log is above"
            ) from None
        return seconds, token_ids

    def close(self) -> None:
        self._process.kill()
        self._process.join()
