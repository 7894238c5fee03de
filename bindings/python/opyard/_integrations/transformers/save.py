"""`opyard quantize`: round a model's weights and save them as compressed-tensors."""

import json
import shutil
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor
from tqdm import tqdm

from ..._checkpoints.files import INDEX, fetch
from ..._checkpoints.formats import Matrix, Rounded, Scheme, Settings
from ..._checkpoints.saving.folder import Note, replacing
from ..._nn.devices import resolve
from ..._runtime.errors import ArgumentError, UnsupportedError, speaking_as
from .families import EXPERT_LAYOUTS
from .source import Source

SHARD_BYTES = 1 << 28
COMPANIONS = (
    *("generation_config.json", "tokenizer*", "vocab.*", "merges.txt", "chat_template.*"),
    *("special_tokens_map.json", "added_tokens.json", "LICENSE*"),
)
Tensors = Iterator[tuple[str, Tensor]]


def _rounded(format: Rounded, matrix: Matrix, *names: str) -> Tensors:
    """With several names, each takes an equal share of the rows."""
    (qweight,), (scales,), _ = format.read(matrix, format.scheme(matrix.name))[0]
    for name, q, scale in zip(
        names, qweight.chunk(len(names)), scales.chunk(len(names)), strict=True
    ):
        yield f"{name}.weight_packed", q.view(torch.int32).clone()
        yield f"{name}.weight_scale", scale.clone()
        yield f"{name}.weight_shape", torch.tensor([len(q), matrix.columns])


def _tensors(source: Source, format: Rounded, dense: dict[str, Matrix]) -> Tensors:
    # Each expert gets its own tensors, which is what other readers expect.
    layout = EXPERT_LAYOUTS[source.model.config.model_type == "mixtral"]
    for name in tqdm(source.experts, "Experts", unit="layer", disable=not source.experts):
        block = source.stored(name).removesuffix("experts")
        for expert, (ups, (down,)) in enumerate(zip(*source.projections(name), strict=True)):
            *names, last = (block + part.format(expert) for part in layout)
            for number, matrix in enumerate(ups):
                yield from _rounded(format, matrix, *names[number :: len(ups)])
            yield from _rounded(format, down, last)
    for matrix in tqdm(dense.values(), "Dense layers", unit="layer", disable=not dense):
        yield from _rounded(format, matrix, matrix.name)
    for name, like in source.empty_tensors():
        owner, _, key = name.rpartition(".")
        if owner not in source.experts and not (owner in dense and key == "weight"):
            yield source.stored(name), source.take(name, like)
    source.finish()


def _write_shards(folder: Path, tensors: Tensors) -> None:
    files: dict[str, str] = {}
    shard: dict[str, Tensor] = {}
    total = size = number = 0
    for name, tensor in chain(tensors, [("", torch.empty(0))]):
        if shard and (not name or size + tensor.nbytes > SHARD_BYTES):
            number += 1
            files |= dict.fromkeys(shard, file := f"model-{number:05}.safetensors")
            save_file(shard, folder / file, {"format": "pt"})
            shard, size = {}, 0
        shard[name], size, total = tensor.cpu(), size + tensor.nbytes, total + tensor.nbytes
    _write_json(folder / INDEX, {"metadata": {"total_size": total}, "weight_map": files})
    for file in set(files.values()):  # safetensors lets only the owner read, whatever the umask
        shutil.copymode(folder / INDEX, folder / file)


def _write_json(path: Path, document: Settings) -> None:
    path.write_text(json.dumps(document, indent=2) + "\n")


def _settings(scheme: Scheme, ignore: set[str]) -> Settings:
    by_row = scheme.group_size == -1
    weights = {
        "type": "int",
        "num_bits": scheme.bit,
        "symmetric": scheme.symmetric,
        "strategy": "channel" if by_row else "group",
        "group_size": None if by_row else scheme.group_size,
    }
    return {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "quantization_status": "compressed",
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
        "ignore": sorted(ignore),
    }


def save(
    name: str, target: str, bit: int, group_size: int, all_layers: bool, device: str, note: Note
) -> None:
    place = resolve("quantize", device)
    with speaking_as("quantize"):
        try:
            source = Source(name, place)
            if source.format:
                raise UnsupportedError(f"MODEL: {name} is quantised already")
            experts_only = bool(source.experts) and not all_layers
            # transformers cannot read experts that have zero points.
            scheme = Scheme(bit, group_size, symmetric=True)
            matrices = dict(source.dense_matrices())
            # The head and the gates are sensitive to rounding, and other readers keep them whole.
            kept = {n for n in matrices if experts_only or n.endswith(("head", "gate", "router"))}
            dense = {n: matrix for n, matrix in matrices.items() if n not in kept}
            settings = _settings(scheme, kept | {matrices[n].name for n in kept})
            config = {k: v for k, v in source.settings.items() if k != "torch_dtype"}
            config |= {"dtype": str(source.dtype)[6:], "quantization_config": settings}
            companions = fetch(name, *COMPANIONS)
            inputs = [path for path in companions.iterdir() if path.is_file()]
            with replacing(target, inputs, note) as new:
                _write_shards(new, _tensors(source, Rounded(scheme, source.dtype), dense))
                _write_json(new / "config.json", config)
                for path in filter(Path.is_file, chain(*map(companions.glob, COMPANIONS))):
                    shutil.copyfile(path, new / path.name)
        except SafetensorError as error:
            raise ArgumentError(f"FOLDER: cannot write {target}: {error}") from error
    if source.model.config.model_type == "granitemoe":
        note("transformers alone cannot read Granite's quantised experts")
