"""Tells what each matrix is for, from names and shapes alone."""

from typing import Literal

from .checkpoint import Checkpoint

Role = Literal["embedding", "head", "router", "linear"]
EMBEDDINGS = "wte", "wpe", "tok_embeddings"  # and any name with "embed" in it
HEADS = "lm_head", "embed_out", "output", "head"
# Those that choose experts, or weigh a shared one.
ROUTERS = "gate", "router", "wg", "shared_expert_gate"


def _role(name: str) -> Role:
    *owners, last = name.split(".")
    in_a_layer = any(owner.isdecimal() for owner in owners)
    if last in HEADS and not in_a_layer:
        return "head"
    if last in EMBEDDINGS or "embed" in last:
        return "embedding"
    if last in ROUTERS or any(owner in ROUTERS for owner in owners):
        return "router"
    return "linear"


def roles(checkpoint: Checkpoint) -> dict[str, Role]:
    """For each of `checkpoint.matrices`. The experts are in `checkpoint.blocks`."""
    return {name: _role(name) for name in checkpoint.matrices}
