"""How many bits each kind of layer gets when a whole unquantised model is rounded."""

from typing import Literal

from .methods.base import Scheme

# "mlp" is the routed experts, or the MLP of a model that has none: most of the weights. "other" is
# attention, the head, and the dense MLPs of a model with experts, which 4 bits harm far more.
LayerKind = Literal["mlp", "other"]

# The best first. For Granite, groups of 64 are the smallest that keep 4 bits under 800 MB.
GROUP_SIZES = {4: (64, 32), 8: (128, 64, 32)}


def mixed_scheme(kind: LayerKind, columns: int, bit: int, group_size: int | None) -> Scheme | None:
    """`bit` and `group_size` are those of "mlp" layers. None means that no group size fits."""
    if kind == "other":
        bit, group_size = 8, None
    if group_size is None:
        group_size = next((size for size in GROUP_SIZES[bit] if columns % size == 0), None)
    if group_size is None:
        return None
    return Scheme(bit, group_size, symmetric=False)
