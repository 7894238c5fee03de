"""Matches a checkpoint's tensors to a transformers model's, by transformers' own renamings."""

import re
from collections.abc import Collection
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import (
    Concatenate,
    MergeModulelist,
    WeightConverter,
    WeightRenaming,
    rename_source_key,
)
from transformers.pytorch_utils import Conv1D

from ..._checkpoints.blocks import in_numeric_order, matrix_name
from ..._checkpoints.checkpoint import Checkpoint
from ..._checkpoints.files import reading
from ..._checkpoints.left_over import refuse_left_over
from ..._checkpoints.methods import MARKERS
from ..._checkpoints.tensors import Shape, cast_checked, require_shape
from ..._runtime.errors import ArgumentError
from .swiglu import is_gpt_oss


class Sources:
    """Where each tensor of an empty model comes from.

    It refuses one that is missing, misshapen or left over, from the files' headers alone.
    """

    def __init__(self, checkpoint: Checkpoint, model: Any, experts: Collection[str]) -> None:
        self._checkpoint, self._model = checkpoint, model
        self._empty: dict[str, Tensor] = model.state_dict()
        self._float32_patterns = list(model._get_dtype_plan(checkpoint.dtype))
        transforms = get_model_conversion_mapping(model)
        self._renamings = [t for t in transforms if isinstance(t, WeightRenaming)]
        self._converters = [t for t in transforms if isinstance(t, WeightConverter)]

        # Each is keyed by the model's name. A quantised matrix is stored as if it had `.weight`.
        self.blocks: dict[str, str] = {}
        self.stored: dict[str, str] = {}
        self._conversions: dict[str, WeightConverter] = {}
        self._converted: dict[str, Tensor] = {}
        self._conversion_inputs: dict[str, torch.dtype] = {}  # by their stored names
        self._unmatched: list[str] = []
        # What transformers ignores, such as a vision tower beside a language model.
        self.ignored_patterns = [
            r"(^|\.)position_ids$",
            *(model._keys_to_ignore_on_load_unexpected or []),
        ]

        self._match_blocks(experts)
        self._match_tensors()
        self._match_tied()
        self._check()

    def _rename(self, stored: str, convert: bool = True) -> tuple[str, WeightConverter | None, Any]:
        """The model's name, and the converter that the tensor goes through, with its pattern."""
        converters = self._converters if convert else []
        prefix = self._model.base_model_prefix
        name, pattern = rename_source_key(stored, self._renamings, converters, prefix, self._empty)
        if name not in self._empty and stored in self._empty:
            return stored, None, None
        return name, next((c for c in converters if pattern in c.source_patterns), None), pattern

    def _match_blocks(self, experts: Collection[str]) -> None:
        for name, block in self._checkpoint.blocks.items():
            down, _, _ = self._rename(f"{name}.experts.down_proj", convert=False)
            _, converter, _ = self._rename(f"{name}.{block.layout[0].format(0)}.weight")
            steps = converter.operations if converter else []
            only_stacks = all(isinstance(step, MergeModulelist | Concatenate) for step in steps)
            if only_stacks and (module := down.removesuffix(".down_proj")) in experts:
                self.blocks[module] = name
        for module in experts:
            if module not in self.blocks:
                raise ArgumentError(f"the checkpoint lacks {module}, in any layout that we know")

    def _match_tensors(self) -> None:
        in_blocks: set[str] = set()
        stack_prefixes: tuple[str, ...] = ()  # of their scales and biases
        for name in self.blocks.values():
            block = self._checkpoint.blocks[name]
            in_blocks |= block.matrix_names(name, range(block.experts))
            if block.is_stacked:
                stack_prefixes += tuple(f"{name}.{part}_" for part in block.layout)
        for stored in sorted(self._checkpoint.shapes, key=in_numeric_order):
            owner, _, part = stored.rpartition(".")
            if stored in in_blocks or owner in in_blocks or stored.startswith(stack_prefixes):
                continue
            if part in MARKERS:
                stored = f"{owner}.weight"
            name, converter, pattern = self._rename(stored)
            if name not in self._empty:
                # A quantised matrix's scales and zero points are checked when it is read.
                if part in MARKERS or not self._checkpoint.is_quantized(owner):
                    self._unmatched.append(stored)
                continue
            if converter is None:
                self.stored[name] = stored
                continue
            if name not in self._conversions:
                self._conversions[name] = deepcopy(converter)
            self._conversion_inputs[stored] = self.dtype(name)
            read = partial(self._read_stored, stored, None, self.dtype(name))
            self._conversions[name].add_tensor(name, stored, pattern, read)  # type: ignore[arg-type]

    def _match_tied(self) -> None:
        groups: dict[str, list[str]] = {}
        for target, source in self._model.all_tied_weights_keys.items():
            groups.setdefault(source, [source]).append(target)
        for group in groups.values():
            present = [name for name in group if name in self.stored]
            for name in group:
                if present and self._is_distinct(name, present[0]):
                    # Otherwise a later `tie_weights()` would drop it.
                    self._model.config.tie_word_embeddings = False
                elif present:
                    self.stored[name] = self.stored[present[0]]

    def _is_distinct(self, name: str, first: str) -> bool:
        """Whether a tensor that the config ties to `first` is stored, with other values."""
        if name not in self.stored or name == first:
            return False
        matrices = matrix_name(self.stored[first]), matrix_name(self.stored[name])
        if all(matrix in self._checkpoint.matrices for matrix in matrices):
            return len(set(self._checkpoint.tie(*matrices))) > 1
        return not torch.equal(self.read(name), self.read(first))

    def _check(self) -> None:
        checkpoint = self._checkpoint
        for module, block in self.blocks.items():
            down = self._empty[f"{module}.down_proj"]
            if is_gpt_oss(self._model.get_submodule(module)):
                down = down.mT
            checkpoint.blocks[block].require_shape(block, down.shape)
        for name, empty in self._empty.items():
            module = name.rpartition(".")[0]
            if matrix := self.quantized_matrix(name):
                if matrix in checkpoint.matrices:
                    require_shape(matrix, checkpoint.matrices[matrix], self.matrix_shape(module))
            elif stored := self.stored.get(name):
                require_shape(stored, checkpoint.shapes[stored], empty.shape)
            elif module not in self.blocks and not self._conversion_for(name):
                raise ArgumentError(f"the checkpoint lacks {name}")
        refuse_left_over(self._unmatched, checkpoint.config, self.ignored_patterns)

    def _conversion_for(self, name: str) -> str | None:
        """A conversion that makes several tensors goes by the name of the first."""
        if name in self._conversions:
            return name
        for first, converter in self._conversions.items():
            patterns = converter.target_patterns
            if any(first.replace(patterns[0], other) == name for other in patterns[1:]):
                return first
        return None

    def _is_quantized(self, stored: str) -> bool:
        return stored.endswith(".weight") and self._checkpoint.is_quantized(matrix_name(stored))

    def _read_stored(self, stored: str, shape: Shape | None, dtype: torch.dtype) -> Tensor:
        if self._is_quantized(stored):
            return self._checkpoint.weight(matrix_name(stored), shape, dtype)
        return self._checkpoint.tensor(stored, shape, dtype)

    def _convert(self, first: str) -> None:
        with reading(f"the tensors that make {first}"):
            model = self._model
            made = self._conversions[first].convert(first, model=model, config=model.config)
        for name, tensor in made.items():
            self._converted[name] = tensor[0] if isinstance(tensor, list) else tensor

    def dtype(self, name: str) -> torch.dtype:
        if any(re.search(pattern.replace("*", ".*"), name) for pattern in self._float32_patterns):
            return torch.float32
        return self._empty[name].dtype

    def stored_dtypes(self) -> dict[str, torch.dtype]:
        """Each stored tensor that the model uses outside `blocks`, and the dtype that it gets."""
        direct = {stored: self.dtype(name) for name, stored in self.stored.items()}
        return direct | self._conversion_inputs

    def quantized_matrix(self, name: str) -> str | None:
        """The checkpoint's name for a tensor of the model, if it is stored quantised."""
        if name in self.stored and self._is_quantized(self.stored[name]):
            return matrix_name(self.stored[name])
        return None

    def quantized_conversion_inputs(self) -> list[str]:
        """The quantised matrices that transformers splits, joins or reorders as floats."""
        return [matrix_name(name) for name in self._conversion_inputs if self._is_quantized(name)]

    def matrix_shape(self, module: str) -> Shape:
        """`[N, K]` of a module's weight, as quantised matrices are stored."""
        shape = tuple(self._empty[f"{module}.weight"].shape)
        return shape[::-1] if self._is_transposed(module) else shape

    def _is_transposed(self, module: str) -> bool:
        return isinstance(self._model.get_submodule(module), Conv1D)

    def read(self, name: str) -> Tensor:
        """A tensor of the model, dequantised if it is stored quantised."""
        shape, dtype = self._empty[name].shape, self.dtype(name)
        module, _, key = name.rpartition(".")
        if module in self.blocks and is_gpt_oss(self._model.get_submodule(module)):
            return self._checkpoint.tensor(f"{self.blocks[module]}.experts.{key}", shape, dtype)
        if module in self.blocks and name not in self._converted:
            gate_up, down = self._checkpoint.expert_weights(self.blocks[module])
            self._converted |= {f"{module}.gate_up_proj": gate_up, f"{module}.down_proj": down}
        if self.quantized_matrix(name) and self._is_transposed(module):
            return self._read_stored(self.stored[name], shape[::-1], dtype).T.contiguous()
        if name in self.stored:
            return self._read_stored(self.stored[name], shape, dtype)
        if name not in self._converted and (first := self._conversion_for(name)):
            self._convert(first)
        if name not in self._converted:
            raise ArgumentError(f"the checkpoint lacks {name}")
        tensor = self._converted.pop(name)
        require_shape(name, tensor.shape, shape)
        return cast_checked(name, tensor, dtype).contiguous()
