"""Rounds a checkpoint one layer at a time, and saves it with its tokenizer."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from torch import Tensor

from ..blocks import LAYOUTS, in_numeric_order, matrix_name
from ..checkpoint import Checkpoint
from ..files import fetch, weight_files
from ..methods.base import Scheme
from ..methods.settings import Settings
from ..progress import progress
from . import compressed_tensors
from .contents import Contents
from .folder import Note, replacing
from .ownership import CONFIG, write_json
from .plan import Plan
from .shards import write_shards

VOCABULARIES = "tokenizer.json", "tokenizer.model*", "vocab.*"
COMPANIONS = (
    *("generation_config.json", "tokenizer*", "vocab.*", "merges.txt", "chat_template.*"),
    *("special_tokens_map.json", "added_tokens.json", "LICENSE*"),
)
Tensors = Iterator[tuple[str, Tensor]]


class _Converter:
    """Gives the new checkpoint's tensors, and after them its config."""

    def __init__(self, checkpoint: Checkpoint, contents: Contents, plan: Plan) -> None:
        self._checkpoint, self._contents, self._plan = checkpoint, contents, plan
        self._schemes: dict[str, Scheme] = {}

    def tensors(self) -> Tensors:
        # These come first, so that a fault among them is found before the long work.
        for name in sorted(self._contents.dtypes, key=in_numeric_order):
            if matrix_name(name) not in self._plan.matrices:
                yield name, self._checkpoint.tensor(name, dtype=self._contents.dtypes[name])
        for name in progress([*self._plan.blocks, *self._plan.matrices], "Rounding"):
            if name in self._plan.blocks:
                yield from self._experts(name, *self._plan.blocks[name])
            else:
                yield from self._linear(name, self._plan.matrices[name])
        self._checkpoint.require_all_read(self._contents.ignored)

    def config(self) -> Settings:
        unrounded: set[str] = set()
        for module, matrix in self._contents.modules.items():
            if matrix not in self._plan.matrices:  # some readers go by the module's name
                unrounded |= {module, matrix or module}
        config = {k: v for k, v in self._checkpoint.config.items() if k != "torch_dtype"}
        if self._contents.is_wrongly_tied:
            config["tie_word_embeddings"] = False
        config["dtype"] = str(self._checkpoint.dtype).removeprefix("torch.")
        config["quantization_config"] = compressed_tensors.settings(self._schemes, unrounded)
        return config

    def _experts(self, name: str, first: Scheme, second: Scheme) -> Tensors:
        """Each expert gets a gate, an up and a down matrix of its own, as other readers expect."""
        block = self._checkpoint.blocks[name]
        layout = block.layout if len(block.layout) == 3 and not block.is_stacked else LAYOUTS[0]
        sizes = first.group_size, second.group_size
        rounded = self._checkpoint.experts(
            name, bit=first.bit, group_size=sizes, symmetric=first.symmetric
        )
        for expert in range(block.experts):
            gate, up, down = (f"{name}.{part.format(expert)}" for part in layout)
            codes, scales, zeros = rounded["gate_up"].of(expert)
            for half, matrix in enumerate((gate, up)):
                own_zeros = None if zeros is None else zeros.chunk(2)[half]
                yield from self._matrix(
                    matrix, first, codes.chunk(2)[half], scales.chunk(2)[half], own_zeros
                )
            yield from self._matrix(down, second, *rounded["down"].of(expert))

    def _linear(self, name: str, scheme: Scheme) -> Tensors:
        rounded = self._checkpoint.linear(
            name, bit=scheme.bit, group_size=scheme.group_size, symmetric=scheme.symmetric
        )
        return self._matrix(name, scheme, *rounded["weights"])

    def _matrix(
        self, name: str, scheme: Scheme, codes: Tensor, scales: Tensor, zeros: Tensor | None
    ) -> Tensors:
        self._schemes[name] = scheme
        return compressed_tensors.matrix_tensors(name, scheme.bit, codes, scales, zeros)


def _matching(folder: Path, patterns: tuple[str, ...]) -> set[Path]:
    return {path for pattern in patterns for path in folder.glob(pattern) if path.is_file()}


def save(
    model: str, checkpoint: Checkpoint, contents: Contents, plan: Plan, target: str, note: Note
) -> None:
    """`model` is the name or folder that `checkpoint` was opened with."""
    source = fetch(model, *COMPANIONS)
    companions = _matching(source, COMPANIONS)
    converter = _Converter(checkpoint, contents, plan)
    with replacing(target, {source / CONFIG, *companions, *weight_files(model)}, note) as new:
        for path in companions:
            shutil.copyfile(path, new / path.name)
        write_shards(new, converter.tensors())
        write_json(new / CONFIG, converter.config())
    if not _matching(source, VOCABULARIES):
        note(f"{model} has no tokenizer files, so the result takes token ids but no text")
