"""Empty parameters that accept and discard the quantised tensors from vLLM's loader.

We read those tensors from the files ourselves, so only the packed weights take memory.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._checkpoints.tensors import TensorFiles
from ..._runtime.errors import UnsupportedError
from . import CALLER
from .source import Source

# vLLM warns if a parameter's dtype differs from the loaded tensor's. The keys are safetensors'
# names.
DTYPES = {
    **{"BF16": torch.bfloat16, "F16": torch.float16, "F32": torch.float32},
    **{"F8_E4M3": torch.float8_e4m3fn, "F8_E8M0": torch.float8_e8m0fnu},
    **{"U8": torch.uint8, "I8": torch.int8, "I32": torch.int32, "I64": torch.int64},
}
# vLLM's names for the tensors of experts that are stored stacked, as in gpt-oss.
STACK_PARTS = "weight", "weight_scale", "bias"
SAMPLE_STEP = 1021  # a prime, so that the samples are spread over the columns


def _sample(tensor: Tensor) -> list[float]:
    return tensor.flatten()[::SAMPLE_STEP].double().tolist()


def _discard(*arguments: Any, **keywords: Any) -> bool:
    return True  # tells vLLM that the tensor was loaded


def _require_as_stored(
    files: TensorFiles, names: Sequence[str], parameter: Tensor, given: Tensor, *shard: object
) -> None:
    """Checks that the tensor from vLLM's loader matches one of `names` in the files.

    Some of vLLM's models rearrange a matrix as they load it. We read the files directly, so we
    would miss that and compute wrong results.
    """
    sample = _sample(given)
    for name in names:
        if _sample(files.borrow(name, files.shapes[name], [files.dtypes[name]])) == sample:
            return
    raise UnsupportedError(
        f"{CALLER}: {names[0]}: vLLM's model rearranges it on loading, which is not supported"
    )


class Placeholders:
    def __init__(self, layer: torch.nn.Module, source: Source) -> None:
        self._layer, self._source = layer, source
        self._names: list[str] = []

    def add_for_linear(self, matrices: Sequence[str]) -> None:
        files = self._source.files
        for part, tensors in self._source.parts_of(matrices).items():
            if part != "bias":  # vLLM loads and holds the bias itself
                loader = partial(_require_as_stored, files, tensors)
                self._add(part, DTYPES.get(files.dtypes[tensors[0]]), loader)

    def add_for_experts(self, name: str) -> None:
        block = self._source.checkpoint.blocks[name]
        matrices = block.matrix_names(name, range(block.experts))
        for part in {*self._source.parts_of(matrices), *(STACK_PARTS if block.is_stacked else ())}:
            for projection in "w13", "w2":
                self._add(f"{projection}_{part}", None, _discard)

    def remove(self) -> None:
        if not self._names:
            raise UnsupportedError("loading weights into a running model is not supported")
        while self._names:
            delattr(self._layer, self._names.pop())

    def _add(self, name: str, dtype: torch.dtype | None, loader: Callable[..., object]) -> None:
        parameter = torch.nn.Parameter(torch.empty(0, dtype=dtype), requires_grad=False)
        # Models rearrange rows only if a parameter has `output_dim`. Set it, so that we can detect
        # them.
        vars(parameter).update(weight_loader=loader, output_dim=0)
        self._layer.register_parameter(name, parameter)
        self._names.append(name)
