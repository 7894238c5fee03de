"""A checkpoint beside the empty transformers model that says what it must hold."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

from ..._checkpoints.files import FLOATS, WEIGHTS, Checkpoint, fetch, read_json, reading
from ..._checkpoints.formats import Format, Matrix, format_for
from ..._checkpoints.stacks import Projection
from ..._runtime.errors import ArgumentError, UnsupportedError
from .families import EXPERT_LAYOUTS, FAMILIES


class Source:
    def __init__(self, name_or_folder: str | os.PathLike[str], device: torch.device) -> None:
        # The settings come first, so that a model that we cannot serve is not downloaded.
        folder = fetch(name_or_folder, "config.json", "quantize_config.json")
        self.settings = read_json(folder / "config.json")
        self.format = self._read_format(folder)
        if (family := self.settings.get("model_type")) not in list(FAMILIES):
            raise UnsupportedError(f"model_type {family!r} is not one of {', '.join(FAMILIES)}")
        with reading(folder / "config.json"):
            config = AutoConfig.for_model(**self.settings)
            self.dtype = torch.float16 if config.dtype == torch.float16 else torch.bfloat16
            with torch.device("meta"):
                self.model: Any = AutoModelForCausalLM.from_config(
                    config, dtype=self.dtype, trust_remote_code=False
                )
        self.experts = {n: m for n, m in self.model.named_modules() if n.endswith(".experts")}
        if self.experts and config.hidden_act != "silu":
            raise UnsupportedError(f"hidden_act is {config.hidden_act!r}, not 'silu'")

        self.folder = fetch(
            name_or_folder, "generation_config.json", *WEIGHTS, "model-*.safetensors"
        )
        self.checkpoint, self.device = Checkpoint(self.folder), device
        self._names = "\n".join(self.checkpoint.paths)
        self._renames = {a: b for a, b in FAMILIES[str(family)].items() if b in self._names}

    def _read_format(self, folder: Path) -> Format | None:
        inner, path = (
            self.settings.pop("quantization_config", None),
            folder / "quantize_config.json",
        )
        if not inner and not path.exists():
            return None
        # A config.json that transformers wrote again may have lost keys that it does not know.
        outer = read_json(path) if path.exists() else {}
        with reading(f"the quantisation settings in {folder}"):
            return format_for({k: v for k, v in (outer | (inner or {})).items() if v is not None})

    def stored(self, name: str) -> str:
        name += "."
        for ours, theirs in self._renames.items():
            name = name.replace(ours, theirs)
        return name[:-1]

    def matrix(self, name: str, rows: int, columns: int) -> Matrix:
        return Matrix(self.checkpoint, self.stored(name), rows, columns, self.device)

    def dense_matrices(self) -> list[tuple[str, Matrix]]:
        """Each linear layer and router, by its name in the model."""
        return [
            (name, self.matrix(name, *module.weight.shape))
            for name, module in self.model.named_modules()
            if isinstance(module, torch.nn.Linear) or name.endswith((".gate", ".router"))
        ]

    def projections(self, name: str) -> tuple[Projection, Projection]:
        """The gate-up and the down matrices of every expert of a block."""
        count, hidden, inner = self.experts[name].down_proj.shape
        block = self.stored(name).removesuffix("experts")
        layouts = (layout for layout in EXPERT_LAYOUTS if f".{layout[0].format(0)}." in self._names)
        *gate_up, down = next(layouts, EXPERT_LAYOUTS[0])

        def matrices(parts: list[str], rows: int, columns: int) -> Projection:
            def matrix(part: str, expert: int) -> Matrix:
                found = self.matrix(block + part.format(expert), rows // len(parts), columns)
                return found if "{}" in part else found._replace(stack=(count, expert))

            return [[matrix(part, expert) for part in parts] for expert in range(count)]

        return matrices(gate_up, 2 * inner, hidden), matrices([down], hidden, inner)

    def empty_tensors(self) -> Iterator[tuple[str, Tensor]]:
        """The parameters and stored buffers that the model still lacks. Tied ones come once."""
        seen = set()
        for name, module in self.model.named_modules():
            own = module._parameters | module._buffers
            for key, tensor in own.items():
                stored = tensor is not None and key not in module._non_persistent_buffers_set
                if stored and tensor.is_meta and id(tensor) not in seen:
                    seen.add(id(tensor))
                    yield f"{name}.{key}", tensor

    def take(self, name: str, like: Tensor) -> Tensor:
        # The one stored buffer, DeepSeek's routing bias, needs float32 to rank the experts.
        dtype = like.dtype if isinstance(like, torch.nn.Parameter) else torch.float32
        return self.checkpoint.take(self.stored(name), like.shape, FLOATS).to(self.device, dtype)

    def finish(self) -> None:
        """Refuses what was not read, but for tensors that transformers passes over too."""
        config = self.model.config
        unused = [r".*\.rotary_emb\.inv_freq$", *[r"lm_head\.weight$"] * config.tie_word_embeddings]
        # DeepSeek's layers for speculative decoding follow the model's own.
        for extra in range(self.settings.get("num_nextn_predict_layers") or 0):
            unused.append(rf"model\.layers\.{config.num_hidden_layers + extra}\.")
        if left := [n for n in self.checkpoint.left_over() if not re.match("|".join(unused), n)]:
            more = f", or for {len(left) - 1} more" * (len(left) > 1)
            raise ArgumentError(f"the model has no place for {left[0]}{more}")
