"""`opyard.Checkpoint`: a model's settings and named weights."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .._nn.devices import resolve
from .._runtime.errors import ArgumentError
from .blocks import Block, find_blocks, in_numeric_order, matrix_name
from .config import check_config, dtype_of
from .files import fetch, read_json, reading, weight_files
from .gguf.locate import is_gguf
from .gguf.method import Gguf
from .gguf.model import GgufModel
from .left_over import refuse_left_over
from .methods import SETTINGS_FILES, method_for, method_name, take_settings
from .methods.base import Matrix, Method
from .tensors import FLOATS, SafetensorsFiles, Shape, TensorFiles, cast_checked
from .weights import RoundingOptions, WeightReader

CONFIG_FILES = "config.json", "generation_config.json", *SETTINGS_FILES


class Checkpoint:
    """Reads a model from a folder, a GGUF file or the hub, one weight at a time, onto `device`.

    A matrix is named as its module is, without `.weight`. Where a method takes a `shape`, it
    refuses weights that have another. The weights are downloaded when they are first needed.

    A GGUF file's settings and tensors get the names that transformers has for them. On the hub it
    is named as in `REPO:Q4_K_M`, and is downloaded at once.
    """

    __module__ = "opyard"

    def __init__(
        self, name_or_folder: str | os.PathLike[str], device: str | torch.device = "cpu"
    ) -> None:
        self.device = resolve("Checkpoint", device)
        self._source = name_or_folder
        self._gguf = GgufModel(name_or_folder) if is_gguf(name_or_folder) else None
        self.quant_method: str | None
        self._method: Method | None
        if self._gguf is None:
            self._read_settings()
        else:
            self.folder, self.config = self._gguf.path.parent, self._gguf.config
            self.quant_method, self._method = "gguf", Gguf()
            self.dtype = dtype_of(self.config)

    def _read_settings(self) -> None:
        self.folder = fetch(self._source, *CONFIG_FILES)
        if not (self.folder / "config.json").exists():
            raise ArgumentError(
                f"cannot read {self.folder / 'config.json'}: there is no such file; a GGUF model "
                "is named by its file, or as in REPO:Q4_K_M"
            )
        self.config = read_json(self.folder / "config.json")
        with reading(f"the quantisation settings in {self.folder}"):
            settings = take_settings(self.config, self.folder)
            self.quant_method = method_name(settings) if settings else None
            self._method = method_for(settings) if settings else None
        with reading(self.folder / "config.json"):
            self.dtype = dtype_of(self.config)
            check_config(self.config, lambda: self.shapes)

    @cached_property
    def _files(self) -> TensorFiles:
        if self._gguf is not None:
            return self._gguf.tensors
        return SafetensorsFiles(weight_files(self._source))

    @cached_property
    def _reader(self) -> WeightReader:
        return WeightReader(self._files, self._method, self.device, self.dtype)

    @property
    def shapes(self) -> dict[str, Shape]:
        """Every stored tensor."""
        return self._reader.files.shapes

    @cached_property
    def blocks(self) -> dict[str, Block]:
        """Each layer's routed experts, under a name such as `model.layers.0.mlp`."""
        return find_blocks(self._files, self._reader.shape, self.config.get("model_type"))

    @cached_property
    def matrices(self) -> dict[str, tuple[int, int]]:
        """The `[N, K]` of every matrix, quantised or not, except those of the routed experts."""
        names = {
            matrix_name(tensor)
            for tensor, shape in self.shapes.items()
            if len(shape) == 2 and 0 not in shape and matrix_name(tensor) != tensor
        }
        for name, block in self.blocks.items():
            names -= block.matrix_names(name, range(block.experts))
        return {name: self._reader.shape(name) for name in sorted(names, key=in_numeric_order)}

    def is_quantized(self, name: str) -> bool:
        """Whether a matrix, or any expert of a block, is stored quantised."""
        if name in self.blocks:
            block = self.blocks[name]
            names = block.matrix_names(name, range(block.experts))
            return any(map(self._reader.is_quantized, names))
        return self._reader.is_quantized(name)

    def tensor(
        self, name: str, shape: Sequence[int] | None = None, dtype: torch.dtype | None = None
    ) -> Tensor:
        """One stored tensor. Floats are cast to `dtype`, by default the model's."""
        if shape is None:
            shape = self._files.shape(name)
        if dtype is not None and not dtype.is_floating_point:
            integers = "I64", "I32", "I16", "I8", "U8", "BOOL"
            return self._files.read(name, shape, integers).to(self.device, dtype)
        stored = self._files.read(name, shape, FLOATS).to(self.device)
        return cast_checked(name, stored, dtype or self.dtype)

    def weight(
        self, name: str, shape: Sequence[int] | None = None, dtype: torch.dtype | None = None
    ) -> Tensor:
        """A matrix as `[N, K]` floats, dequantised if it is stored quantised."""
        return self._reader.floats(self._reader.matrix(name, shape), dtype or self.dtype)

    def linear(
        self,
        *names: str,
        shapes: Sequence[Sequence[int]] | None = None,
        bit: int | None = 4,
        group_size: int | None = None,
        symmetric: bool = False,
    ) -> dict[str, Any]:
        """The keywords of `Linear` for a matrix and its bias, or for several joined by rows.

        Quantised matrices come as they are stored. Others are rounded to `bit` and `group_size`,
        which is by default the largest of 128, 64 and 32 that divides a row. With `bit=None`
        they are refused.
        """
        parts = self._parts(names, shapes)
        return self._reader.linear(parts, RoundingOptions(bit, group_size, symmetric))

    def can_join(self, *names: str) -> bool:
        """Whether `linear` takes these matrices together, and in no more room than apart."""
        return self._reader.can_join(self._parts(names, None))

    def experts(
        self,
        block: str,
        shape: Sequence[int] | None = None,
        *,
        bit: int | None = 4,
        group_size: int | tuple[int, int] | None = None,
        symmetric: bool = False,
        local_experts: Sequence[int] | None = None,
    ) -> dict[str, Any]:
        """The keywords of `Experts` for a block and its biases, or for some of its experts.

        They are rounded as in `linear`, and `group_size` may be a pair, for gate-up and for down.
        `shape` is that of the down projections, `[E, H, I]`.
        """
        gate_up, down = self._reader.projections(block, self._block(block, shape))
        if local_experts is None:
            local_experts = range(len(down))
        sizes = group_size if isinstance(group_size, tuple) else (group_size, group_size)
        rounding = [RoundingOptions(bit, size, symmetric) for size in sizes]
        return self._reader.experts(gate_up, down, local_experts, rounding)

    def expert_weights(
        self, block: str, shape: Sequence[int] | None = None
    ) -> tuple[Tensor, Tensor]:
        """A block as floats: gate and up as `[E, 2I, H]`, and down as `[E, H, I]`."""
        gate_up, down = self._reader.projections(block, self._block(block, shape))
        return self._reader.stacked_floats(gate_up), self._reader.stacked_floats(down)

    def expert_biases(self, block: str) -> dict[str, Tensor]:
        """A block's `gate_up_bias` `[E, 2I]` and `down_bias` `[E, H]`, if it has them."""
        return self._reader.expert_biases(
            *self._reader.projections(block, self._block(block, None))
        )

    def tie(self, embedding: str, head: str) -> tuple[str, str]:
        """The matrices to read for an embedding and a head that the config says are tied.

        As in transformers, either stands in for the other if that is absent or equal. If both are
        stored and differ, each keeps its own.
        """
        if head not in self.matrices:
            return embedding, embedding
        if embedding not in self.matrices:
            return head, head
        if self.is_quantized(embedding) or self.is_quantized(head):
            return embedding, head
        if torch.equal(self.weight(embedding), self.weight(head)):
            return embedding, embedding
        return embedding, head

    def require_all_read(self, ignore: Sequence[str] = ()) -> None:
        """Refuses tensors that were never read, except where a pattern of `ignore` is found."""
        skipped = self._reader.skipped
        unread = (name for name in self._files.unread if name.rpartition(".")[0] not in skipped)
        refuse_left_over(unread, self.config, ignore)

    def _parts(self, names: Sequence[str], shapes: Sequence[Sequence[int]] | None) -> list[Matrix]:
        if not names or (shapes is not None and len(shapes) != len(names)):
            raise ArgumentError(
                "Checkpoint.linear: expected one or more names, and a shape for each"
            )
        if shapes is None:
            return [self._reader.matrix(name, None) for name in names]
        return [self._reader.matrix(name, shape) for name, shape in zip(names, shapes, strict=True)]

    def _block(self, name: str, shape: Sequence[int] | None) -> Block:
        if name not in self.blocks:
            raise ArgumentError(f"the checkpoint has no experts under {name}")
        block = self.blocks[name]
        if shape is not None:
            block.require_shape(name, shape)
        return block


def download(name_or_folder: str, revision: str | None, cache_dir: str | None) -> Path:
    """The folder with all that `Checkpoint` reads of one revision of a model."""
    weight_files(name_or_folder, revision=revision, cache_dir=cache_dir)
    return fetch(name_or_folder, *CONFIG_FILES, revision=revision, cache_dir=cache_dir)


def files_of(checkpoint: Checkpoint) -> TensorFiles:
    return checkpoint._files


def gguf_of(checkpoint: Checkpoint) -> GgufModel | None:
    return checkpoint._gguf


def generation_config(checkpoint: Checkpoint) -> tuple[Path, dict[str, Any]]:
    """The file that says how to generate, and what it says."""
    if gguf := gguf_of(checkpoint):
        return gguf.path, gguf.generation_config
    path = checkpoint.folder / "generation_config.json"
    return path, read_json(path) if path.exists() else {}
