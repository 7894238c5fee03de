"""How a model uses a checkpoint's tensors. Saving knows no model class, so its caller says."""

from typing import NamedTuple

import torch


class Contents(NamedTuple):
    # The stored tensors that the model uses, except its experts', and the dtype it gives each.
    dtypes: dict[str, torch.dtype]
    # The stored matrices that can be rounded, because they serve plain linear layers.
    linear: set[str]
    # The model's linear layers and routers, each with the stored matrix that it reads, if one.
    modules: dict[str, str | None]
    # Whether the config ties the head to the embedding, though the two differ.
    is_wrongly_tied: bool
    # Patterns of stored tensors that the model ignores.
    ignored: list[str]
