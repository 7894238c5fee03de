import torch
from torch import Tensor

from ..common.maths import widen
from ..common.routing import without_nan

GREEDY_BELOW = torch.tensor(1e-5, dtype=torch.float32).item()
LOW_32, LOW_64 = 2**32 - 1, 2**64 - 1


def _mix64(x: int) -> int:
    x = (x + 0x9E3779B97F4A7C15) & LOW_64
    x = ((x ^ (x >> 30)) * 0xBF58476D1CE4E5B9) & LOW_64
    x = ((x ^ (x >> 27)) * 0x94D049BB133111EB) & LOW_64
    return x ^ (x >> 31)


def _mix32(x: Tensor) -> Tensor:
    x = ((x ^ (x >> 16)) * 0x85EBCA6B) & LOW_32
    x = ((x ^ (x >> 13)) * 0xC2B2AE35) & LOW_32
    return x ^ (x >> 16)


def _noise(seed: int, position: int, weights: Tensor) -> Tensor:
    """As in noise.h."""
    key = _mix64(_mix64(seed) + position)
    tokens = torch.arange(len(weights), device=weights.device)
    bits = _mix32(_mix32((tokens + (key & LOW_32)) & LOW_32) ^ (key >> 32))
    uniform = ((bits.to(weights.dtype) + 0.5) * 2**-32).clamp(max=1 - 2**-24)
    return -(-uniform).log1p()


def _weights(logits: Tensor, temperature: float, top_k: int, top_p: float, min_p: float) -> Tensor:
    """Each token's weight, or 0 if a filter drops it."""
    largest = logits.max()
    weights = ((logits - largest) / temperature).exp().where(logits != -torch.inf, 0)
    if min_p > 0:
        weights = weights.where(weights >= min(min_p, 1), 0)
    falling, order = logits.sort(descending=True)
    if 0 < top_k < len(logits):
        weights = weights.where(logits >= falling[top_k - 1], 0)
    if top_p < 1:
        running = weights[order].cumsum(0)
        last = (running[:-1] < top_p * running[-1]).sum()
        weights = weights.where(logits >= falling[last], 0)
    return weights


def sample(
    logits: Tensor,
    temperature: Tensor,
    seeds: Tensor,
    positions: Tensor,
    out: Tensor,
    top_k: Tensor | None,
    top_p: Tensor | None,
    min_p: Tensor | None,
) -> None:
    for t, row in enumerate(without_nan(widen(logits))):
        if not (temperature[t] >= GREEDY_BELOW and row.max().isfinite()):
            out[t] = row.argmax()
            continue
        weights = _weights(
            row,
            float(temperature[t]),
            top_k=0 if top_k is None else int(top_k[t]),
            top_p=1 if top_p is None else float(top_p[t]),
            min_p=0 if min_p is None else float(min_p[t]),
        )
        out[t] = (weights / _noise(int(seeds[t]), int(positions[t]), weights)).argmax()
