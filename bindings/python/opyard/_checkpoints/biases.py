"""Checks that a block's experts have biases if, and only if, the model's do."""

from collections.abc import Container

from .._runtime.errors import ArgumentError
from .checkpoint import Checkpoint


def check_expert_biases(
    checkpoint: Checkpoint, name: str, keywords: Container[str], wanted: bool
) -> None:
    """`keywords` are those that the checkpoint gave for the block `name`."""
    if not wanted:
        if "gate_up_bias" in keywords or "down_bias" in keywords:
            raise ArgumentError(f"the model has no place for the biases of the experts of {name}")
        return
    # Biases of zero are not among the keywords, so this goes by the tensors' names.
    block = checkpoint.blocks[name]
    for matrix in sorted(block.matrix_names(name, range(block.experts))):
        if f"{matrix}.bias" not in checkpoint.shapes and f"{matrix}_bias" not in checkpoint.shapes:
            raise ArgumentError(f"the checkpoint lacks the bias of {matrix}")
