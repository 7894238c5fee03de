"""Tells the files that a run of `opyard quantize` wrote from everyone else's.

A run leaves a record of its files and their digests. Version 0.1.0 left none, so its folders are
known by the exact form of what it wrote.
"""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from ..files import INDEX

RECORD, CONFIG = "opyard-files.json", "config.json"
WRITER = "opyard quantize"
# The names under which tokenizers and licences are published.
USUAL_COMPANIONS = {
    *("generation_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt"),
    *("tokenizer.json", "tokenizer.model", "tokenizer.model.v3", "tokenizer_config.json"),
    *("vocab.json", "vocab.txt", "chat_template.jinja", "chat_template.json"),
    *("LICENSE", "LICENSE.txt", "LICENSE.md"),
}


class Ownership(NamedTuple):
    ours: set[str]
    # Version 0.1.0 wrote files of these names, but nothing shows whether they were edited since.
    unproven: set[str]


def write_json(path: Path, document: object) -> None:
    path.write_bytes(_json_bytes(document))


def write_record(folder: Path) -> None:
    digests = {path.name: _digest(path) for path in sorted(folder.iterdir())}
    write_json(folder / RECORD, {"written_by": WRITER, "sha256": digests})


def ownership(folder: Path, inputs: Collection[Path]) -> Ownership:
    """`inputs` are the files of the model that is being rounded."""
    # We write no links and no folders.
    files = {p.name: p for p in folder.iterdir() if p.is_file() and not p.is_symlink()}
    if RECORD in files:
        return Ownership(_recorded(files), set())
    return _unrecorded(files, {path.name: path for path in inputs})


def _recorded(files: dict[str, Path]) -> set[str]:
    record = _read_object(files[RECORD])
    digests = record.get("sha256")
    if record.get("written_by") != WRITER or not isinstance(digests, dict):
        return set()
    return {RECORD} | {n for n in files if n in digests and digests[n] == _digest(files[n])}


def _unrecorded(files: dict[str, Path], inputs: dict[str, Path]) -> Ownership:
    if CONFIG not in files or INDEX not in files:
        return Ownership(set(), set())
    config, shards = _read_object(files[CONFIG]), _first_version_shards(files)
    if not shards or not _has_first_version_settings(config):
        return Ownership(set(), set())

    # It took its other files from its input. Those that match this run's input are unchanged.
    ours = {INDEX, *shards}
    for name in files.keys() & inputs.keys() - {CONFIG, *ours}:
        if not name.endswith(".safetensors") and _digest(files[name]) == _digest(inputs[name]):
            ours.add(name)
    if CONFIG in inputs and _model_settings(config) == _model_settings(
        _read_object(inputs[CONFIG])
    ):
        ours.add(CONFIG)
    return Ownership(ours, (files.keys() & {CONFIG, *USUAL_COMPANIONS}) - ours)


def _first_version_shards(files: dict[str, Path]) -> set[str]:
    """The shards that the index lists, if it and they are just as version 0.1.0 wrote them."""
    weight_map = _read_object(files[INDEX]).get("weight_map")
    if not isinstance(weight_map, dict):
        return set()
    # Other tools name a shard like model-00001-of-00002.safetensors.
    listed = set(map(str, weight_map.values()))
    shards = {f"model-{number + 1:05}.safetensors" for number in range(len(listed))}
    if listed != shards or not shards <= files.keys():
        return set()
    total_size = sum(_tensor_bytes(files[name]) for name in shards)
    index = {"metadata": {"total_size": total_size}, "weight_map": weight_map}
    return shards if files[INDEX].read_bytes() == _json_bytes(index) else set()


def _has_first_version_settings(config: dict[str, Any]) -> bool:
    """Other writers of compressed-tensors add keys, such as `version` and `observer`."""
    try:
        settings = config["quantization_config"]
        weights = settings["config_groups"]["group_0"]["weights"]
        weights = {key: weights[key] for key in ("num_bits", "strategy", "group_size")}
        weights |= {"type": "int", "symmetric": True}
        expected = {
            "quant_method": "compressed-tensors",
            "format": "pack-quantized",
            "quantization_status": "compressed",
            "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
            "ignore": sorted(settings["ignore"]),
        }
    except (KeyError, TypeError):
        return False
    return bool(settings == expected)


def _model_settings(config: dict[str, Any]) -> dict[str, Any]:
    rewritten = "dtype", "torch_dtype", "quantization_config"
    return {key: value for key, value in config.items() if key not in rewritten}


def _tensor_bytes(shard: Path) -> int:
    """A safetensors file is the length of its header in 8 bytes, the header, and the tensors."""
    with shard.open("rb") as file:
        header_length = int.from_bytes(file.read(8), "little")
    return shard.stat().st_size - 8 - header_length


def _json_bytes(document: object) -> bytes:
    return (json.dumps(document, indent=2) + "\n").encode()


def _read_object(path: Path) -> dict[str, Any]:
    """Empty for a file that holds anything else, since it cannot be ours."""
    try:
        document = json.loads(path.read_bytes())
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
