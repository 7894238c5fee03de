"""Loads a transformers model onto our modules, one layer at a time."""

import os
from functools import partial
from itertools import chain
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.distributed import ProcessGroup
from tqdm import tqdm
from transformers import GenerationConfig

from ..._checkpoints.files import FLOATS, read_json, reading
from ..._checkpoints.formats import Format, Matrix, Rounded, Scheme
from ..._checkpoints.stacks import Projection, bits_of, stack
from ..._nn.devices import resolve
from ..._nn.experts import Experts
from ..._nn.linear import Linear
from ..._nn.parallel import ParallelExperts, shares
from ..._runtime.errors import ArgumentError, UnsupportedError, speaking_as
from .layers import ExpertsLayer, RMSNorm, route
from .source import Source


def _set(model: Any, name: str, tensor: Tensor) -> None:
    owner, _, key = name.rpartition(".")
    module = model.get_submodule(owner)
    setattr(module, key, torch.nn.Parameter(tensor, False) if key in module._parameters else tensor)


def _read_unquantised_experts(source: Source, name: str, *projections: Projection) -> None:
    for key, projection in zip(("gate_up_proj", "down_proj"), projections, strict=True):
        whole = torch.empty_like(getattr(source.experts[name], key), device=source.device)
        for target, parts in zip(whole, projection, strict=True):
            target.copy_(torch.cat([m.take("weight", FLOATS, m.rows, m.columns) for m in parts]))
        _set(source.model, f"{name}.{key}", whole)


def _read_experts(source: Source, format: Format, name: str, group: ProcessGroup | None) -> None:
    gate_up, down = source.projections(name)
    if not any(parts[0].has(format.marker) for parts in down) and down[0][0].has("weight"):
        return _read_unquantised_experts(source, name, gate_up, down)
    count, bit = len(down), bits_of(format, gate_up, down)
    mine = shares(count, group)[group.rank()] if group else range(count)
    (first, first_order), (second, second_order) = (
        stack(format, [projection[e] for e in mine], bit, source.dtype)
        for projection in (gate_up, down)
    )
    orders: Any = {"gate_up_order": first_order, "down_order": second_order}
    local = (Experts if group else ExpertsLayer)(first, second, bit, **orders)
    source.model.set_submodule(name, ParallelExperts(local, count, group) if group else local)
    for expert, matrices in enumerate(zip(gate_up, down, strict=True)):
        for matrix in chain(*matrices):
            if expert in mine:
                _drop_zero_bias(matrix)
            else:
                source.checkpoint.skipped.add(matrix.name)


def _drop_zero_bias(matrix: Matrix) -> None:
    """AutoGPTQ saves a bias of zeros for layers that have none."""
    if matrix.has("bias") and matrix.take("bias", FLOATS, matrix.rows).any():
        raise ArgumentError(f"the model has no place for {matrix.name}.bias")


def _read_dense(source: Source, format: Format, name: str, matrix: Matrix) -> None:
    module, bit = source.model.get_submodule(name), format.scheme(matrix.name).bit
    weights, order = stack(format, [[matrix]], bit, source.dtype)
    bias = getattr(module, "bias", None)
    if bias is None:
        _drop_zero_bias(matrix)
    else:
        bias = source.take(f"{name}.bias", bias)
    if isinstance(module, torch.nn.Linear):
        order = None if order is None else order[0]
        source.model.set_submodule(name, Linear(weights.of(0), bias, bit, order=order))
    else:  # a router, which is small and reads its own weight
        real = weights.dequantize(0, bit, torch.float32, order)
        _set(source.model, f"{name}.weight", real.to(module.weight.dtype))


def _read_the_rest(source: Source) -> None:
    model = source.model
    for name, like in list(source.empty_tensors()):
        _set(model, name, source.take(name, like))
    if model.config.tie_word_embeddings and isinstance(model.lm_head, torch.nn.Linear):
        model.lm_head.weight = model.get_input_embeddings().weight
    source.finish()
    # Its frequencies are computed, not stored.
    model.model.rotary_emb = type(model.model.rotary_emb)(model.config).to(source.device)
    if (path := source.folder / "generation_config.json").exists():
        with reading(path):
            model.generation_config = GenerationConfig.from_dict(read_json(path))


def _refuse_to_save(*arguments: object, **keywords: object) -> NoReturn:
    raise UnsupportedError("save_pretrained: nothing could read the result; use `opyard quantize`")


def adopt(model: Any) -> Any:
    """Puts a model's norms and routers on our kernels."""
    for name, module in list(model.named_modules()):
        if type(module).__name__.endswith("RMSNorm"):
            model.set_submodule(name, RMSNorm(module.weight, module.variance_epsilon))
        elif name.endswith(".mlp.gate"):  # not Granite's, whose results' order changes by release
            module.forward = partial(route, module)
    model.save_pretrained = _refuse_to_save
    return model.eval()


def load_model(
    name_or_folder: str | os.PathLike[str],
    bit: int = 4,
    group_size: int = 128,
    device: str | torch.device = "cpu",
    *,
    process_group: ProcessGroup | None = None,
) -> Any:
    """A transformers causal language model that runs on Opyard, for inference.

    An AWQ, GPTQ or compressed-tensors checkpoint is loaded as it is. Of an unquantised one, the
    experts are rounded to `bit` and `group_size`, as `Experts.quantize` does. The model is float16
    if its config says so, and bfloat16 otherwise.

    With a `process_group`, each rank reads and holds only its share of the quantised experts.
    """
    device = resolve("load_model", device)
    with speaking_as("load_model"):
        if not isinstance(process_group, ProcessGroup | None):
            raise ArgumentError(f"process_group: expected a ProcessGroup, got {process_group!r}")
        source = Source(name_or_folder, device)
        format = source.format or Rounded(Scheme(bit, group_size, False), source.dtype)
        if not source.format and not source.experts:
            raise UnsupportedError("the model has no experts to round; run `opyard quantize` first")
        if process_group and not source.experts:
            raise ArgumentError("process_group: the model has no experts to share")

        steps = [partial(_read_experts, source, format, n, process_group) for n in source.experts]
        for name, matrix in source.dense_matrices() if source.format else ():
            if matrix.has(format.marker):
                steps.append(partial(_read_dense, source, format, name, matrix))
        doing = "Loading" if source.format else f"Quantising experts to {bit} bits"
        quiet = process_group is not None and process_group.rank() > 0
        for step in tqdm(steps, doing, unit="layer", disable=quiet):
            step()
        _read_the_rest(source)
    return adopt(source.model)
