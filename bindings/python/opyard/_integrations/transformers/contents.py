"""Checks a checkpoint as `load_model` does, but reads no weight. `opyard quantize` starts here."""

import torch

from ..._checkpoints.blocks import matrix_name
from ..._checkpoints.checkpoint import Checkpoint
from ..._checkpoints.roles import roles
from ..._checkpoints.saving.contents import Contents
from ..._runtime.errors import UnsupportedError
from .empty_model import empty_model, read_generation_config
from .model import is_only_called
from .sources import Sources
from .swiglu import find_experts, is_gpt_oss


def contents_of(checkpoint: Checkpoint) -> Contents:
    model = empty_model(checkpoint)
    experts = find_experts(model)
    if any(map(is_gpt_oss, experts.values())):
        raise UnsupportedError("MODEL: has experts with biases, which cannot be saved as integers")
    read_generation_config(model, checkpoint)
    was_tied = getattr(model.config, "tie_word_embeddings", False)
    sources = Sources(checkpoint, model, experts)

    role_of = roles(checkpoint)
    linear, modules = set(), {}
    for name, module in model.named_modules():
        stored = sources.stored.get(f"{name}.weight")
        matrix = None if stored is None else matrix_name(stored)
        if isinstance(module, torch.nn.Linear) or (matrix and role_of.get(matrix) == "router"):
            modules[name] = matrix
        if matrix and isinstance(module, torch.nn.Linear) and is_only_called(model, name):
            linear.add(matrix)
    return Contents(
        dtypes=sources.stored_dtypes(),
        linear=linear,
        modules=modules,
        is_wrongly_tied=was_tied and not model.config.tie_word_embeddings,
        ignored=sources.ignored_patterns,
    )
