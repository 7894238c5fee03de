"""Writes tensors as they come into safetensors files, holding one file's worth at a time."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from ..files import INDEX
from .ownership import write_json

SHARD_BYTES = 1 << 28


def _in_shards(tensors: Iterable[tuple[str, Tensor]]) -> Iterator[dict[str, Tensor]]:
    shard: dict[str, Tensor] = {}
    size = 0
    for name, tensor in tensors:
        if shard and size + tensor.nbytes > SHARD_BYTES:
            yield shard
            shard.clear()
            size = 0
        shard[name] = tensor.cpu()
        size += tensor.nbytes
    yield shard


def write_shards(folder: Path, tensors: Iterable[tuple[str, Tensor]]) -> None:
    weight_map: dict[str, str] = {}
    total_size = 0
    for number, shard in enumerate(_in_shards(tensors), start=1):
        file = f"model-{number:05}.safetensors"
        try:
            save_file(shard, folder / file, {"format": "pt"})
        except SafetensorError as error:
            raise OSError(error) from error
        weight_map |= dict.fromkeys(shard, file)
        total_size += sum(tensor.nbytes for tensor in shard.values())
    write_json(folder / INDEX, {"metadata": {"total_size": total_size}, "weight_map": weight_map})
    # safetensors lets only the owner read, whatever the umask.
    for file in set(weight_map.values()):
        shutil.copymode(folder / INDEX, folder / file)
