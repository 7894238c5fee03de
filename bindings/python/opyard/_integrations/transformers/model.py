"""Loads a transformers model onto our modules, one layer at a time."""

import inspect
import os
import warnings
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ProcessGroup
from transformers.pytorch_utils import Conv1D

from ..._checkpoints.biases import check_expert_biases
from ..._checkpoints.checkpoint import Checkpoint
from ..._checkpoints.gguf.locate import refuse_gguf
from ..._checkpoints.progress import progress
from ..._nn.devices import resolve
from ..._nn.experts import Experts
from ..._nn.linear import Linear
from ..._nn.parallel import ParallelExperts, experts_by_rank
from ..._nn.quantize import WHOLE_ROW, check_scheme
from ..._runtime.defaults import DEFAULT_BIT, DEFAULT_GROUP_SIZE, plain, was_passed
from ..._runtime.errors import ArgumentError, UnsupportedError, speaking_as
from .adopt import adopt
from .empty_model import compute_buffers, empty_model, read_generation_config
from .layers import ExpertsLayer
from .sources import Sources
from .swiglu import activation_of, find_experts, is_gpt_oss


@cache
def _running_code(module_class: type) -> str:
    """The source of the methods that a class of transformers uses once it is built."""
    methods = [
        method
        for base in module_class.__mro__
        if base.__module__.startswith("transformers.models.")
        for name, method in vars(base).items()
        if inspect.isfunction(method) and name not in ("__init__", "_init_weights")
    ]
    return "".join(map(inspect.getsource, methods))


def is_only_called(model: Any, name: str) -> bool:
    """Whether this is a plain linear layer, and no module above it reads its weight."""
    if type(model.get_submodule(name)).forward not in (torch.nn.Linear.forward, Conv1D.forward):
        return False
    path = name.split(".")
    owners = (model.get_submodule(".".join(path[:depth])) for depth in range(len(path)))
    return not any(f".{path[-1]}.weight" in _running_code(owner.__class__) for owner in owners)


class _Loader:
    def __init__(
        self, checkpoint: Checkpoint, model: Any, sources: Sources, slot: int | None
    ) -> None:
        self._checkpoint, self._model, self._sources = checkpoint, model, sources
        self._slot = slot

    def experts(
        self, name: str, bit: int | None, group_size: int | None, group: ProcessGroup | None
    ) -> None:
        """With no `bit`, they must be stored quantised."""
        module, block = self._model.get_submodule(name), self._sources.blocks[name]
        count = len(module.down_proj)
        local = range(count) if group is None else experts_by_rank(count, group)[group.rank()]
        keywords = self._checkpoint.experts(
            block, bit=bit, group_size=group_size, local_experts=local
        )
        check_expert_biases(self._checkpoint, block, keywords, wanted=is_gpt_oss(module))
        keywords |= activation_of(module) | {"slot": self._slot}
        if group is None:
            self._model.set_submodule(name, ExpertsLayer(**keywords))
        else:
            self._model.set_submodule(name, ParallelExperts(Experts(**keywords), count, group))

    def linear(self, name: str, matrix: str) -> None:
        module = self._model.get_submodule(name)
        keywords = self._checkpoint.linear(matrix, shapes=[self._sources.matrix_shape(name)])
        if module.bias is not None:
            keywords["bias"] = self._sources.read(f"{name}.bias")
        # AutoGPTQ saves a bias of zeros for layers that have none.
        elif (bias := keywords.pop("bias")) is not None and bias.any():
            raise ArgumentError(f"the model has no place for {matrix}.bias")
        self._model.set_submodule(name, Linear(**keywords, slot=self._slot))

    def quantized_linears(self) -> dict[str, str]:
        """The layers that stay quantised, each with the checkpoint's name for its matrix."""
        found, dequantized = {}, self._sources.quantized_conversion_inputs()
        for name, module in self._model.named_modules():
            matrix = self._sources.quantized_matrix(f"{name}.weight")
            if matrix is None:
                continue
            is_half = self._sources.dtype(f"{name}.weight") == self._checkpoint.dtype
            if is_half and is_only_called(self._model, name):
                found[name] = matrix
            elif isinstance(module, torch.nn.Linear):
                dequantized.append(matrix)
        if dequantized:
            warnings.warn(
                f"load_model: {len(dequantized)} linear layers, such as {dequantized[0]}, are "
                "dequantised, because transformers' own code needs their weights",
                stacklevel=4,
            )
        return found

    def remaining_tensors(self) -> None:
        """Reads every tensor that is still empty. Those with one source share their memory."""
        read: dict[str, Tensor] = {}
        for owner, module in self._model.named_modules(remove_duplicate=False):
            for key, empty in (module._parameters | module._buffers).items():
                if empty is None or not empty.is_meta:
                    continue
                name = f"{owner}.{key}".removeprefix(".")
                source = self._sources.stored.get(name, name)
                if source not in read:
                    read[source] = self._sources.read(name)
                    if isinstance(empty, torch.nn.Parameter):
                        read[source] = torch.nn.Parameter(read[source], requires_grad=False)
                setattr(module, key, read[source])


def _require_experts(model: Any) -> None:
    if find_experts(model):
        return
    for module in model.modules():
        if "expert" in (name := type(module).__name__).lower():
            raise UnsupportedError(f"{name} does not use transformers' interface for experts")
    raise UnsupportedError(
        "the model has no experts to round; run `opyard quantize` on it first, and load the result"
    )


def _load(
    checkpoint: Checkpoint, bit: int, group_size: int | None, group: Any, slot: int | None
) -> Any:
    model = empty_model(checkpoint)
    experts = find_experts(model)
    if checkpoint.quant_method is None:
        _require_experts(model)
    if group is not None and not experts:
        raise ArgumentError("process_group: the model has no experts to share")
    read_generation_config(model, checkpoint)
    sources = Sources(checkpoint, model, experts)
    compute_buffers(model, checkpoint.device)

    loader = _Loader(checkpoint, model, sources, slot)
    if checkpoint.quant_method is None:
        doing = f"Quantising experts to {bit} bits"
        steps = [partial(loader.experts, name, bit, group_size, group) for name in experts]
    else:
        doing = "Loading"
        quantized = [n for n, block in sources.blocks.items() if checkpoint.is_quantized(block)]
        steps = [partial(loader.experts, name, None, None, group) for name in quantized]
        steps += [partial(loader.linear, *names) for names in loader.quantized_linears().items()]
    is_first_rank = group is None or group.rank() == 0
    for step in progress(steps, doing) if is_first_rank else steps:
        step()
    loader.remaining_tensors()
    checkpoint.require_all_read(sources.ignored_patterns)
    return adopt(model)


def load_model(
    name_or_folder: str | os.PathLike[str],
    bit: int = DEFAULT_BIT,
    group_size: int | None = DEFAULT_GROUP_SIZE,
    device: str | torch.device = "cpu",
    *,
    process_group: ProcessGroup | None = None,
    slot: int | None = None,
) -> Any:
    """A transformers causal language model that runs on Opyard, for inference.

    A quantised checkpoint is loaded as it is. Of an unquantised one, the experts are rounded to
    `bit` and `group_size`, as `Experts.quantize` does; None picks a group size that fits. The model
    is float16 if its config says so, and bfloat16 otherwise.

    With a `process_group`, each rank reads and holds only its own part of the quantised experts.
    `slot` is that of the quantised layers, as `Experts` and `Linear` take it.
    """
    device = resolve("load_model", device)
    with speaking_as("load_model"):
        if not isinstance(process_group, ProcessGroup | None):
            raise ArgumentError(f"process_group: expected a ProcessGroup, got {process_group!r}")
        refuse_gguf(name_or_folder)
        checkpoint = Checkpoint(name_or_folder, device)
        if checkpoint.quant_method is None:
            check_scheme(plain(bit), WHOLE_ROW if group_size is None else plain(group_size))
        elif was_passed(bit) or was_passed(group_size):
            warnings.warn(
                "load_model: bit and group_size are ignored, since the checkpoint is quantised "
                "already",
                stacklevel=2,
            )
        return _load(checkpoint, plain(bit), plain(group_size), process_group, slot)
