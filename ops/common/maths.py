"""Steps that several operators' references share."""

import math

import torch
from torch import Tensor


def widen(x: Tensor) -> Tensor:
    """References compute in float32, or in float64 when a test hands them that."""
    return x if x.dtype == torch.float64 else x.float()


def signed(ids: Tensor) -> Tensor:
    """torch has few uint32 kernels, and all ones there means -1."""
    return ids.view(torch.int32) if ids.dtype == torch.uint32 else ids


def normalized(x: Tensor, eps: float) -> Tensor:
    x = widen(x)
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt()


def accurate_gelu(x: Tensor, approximate: str) -> Tensor:
    """torch's own gelu adds 1 to a number near -1, which loses the results of negative inputs."""
    if approximate == "tanh":
        return x * (2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).sigmoid()
    return x * ((-x / math.sqrt(2)).erfc() / 2)


def swiglu(x: Tensor) -> Tensor:
    gate, up = x.tensor_split(2, -1)
    return torch.nn.functional.silu(gate) * up


def activate(x: Tensor, hidden_act: str, alpha: float, limit: float) -> Tensor:
    """An expert's activation. A row of `x` has all the gates, and then all the ups."""
    if hidden_act == "silu":
        return swiglu(x)
    gate, up = x.tensor_split(2, -1)
    if hidden_act == "swigluoai":
        gate = gate.clamp(max=limit)
        return gate * (alpha * gate).sigmoid() * (up.clamp(-limit, limit) + 1)
    return accurate_gelu(gate, "tanh" if hidden_act == "gelu_tanh" else "none") * up


def project(x: Tensor, weights: Tensor, biases: Tensor | None, expert: int) -> Tensor:
    product = x @ weights.to(x.dtype).T
    return product if biases is None else product + biases[expert]


def local_experts(ids: Tensor, expert_map: Tensor | None, experts: int | None = None) -> Tensor:
    """Each route's expert, or a negative number for a route to drop."""
    ids = signed(ids).long()
    if expert_map is not None:
        padded = torch.cat([expert_map, expert_map.new_full([1], -1)])
        ids = padded[ids.clamp(-1, len(expert_map))].long()
    return ids if experts is None else ids.where(ids < experts, -1)
