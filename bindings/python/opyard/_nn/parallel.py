"""Expert parallelism: each rank holds some experts, and tokens travel to them and back."""

import torch
import torch.distributed as dist
from torch import Tensor

from .._runtime.errors import ArgumentError, DeviceError
from .experts import Experts


def experts_by_rank(experts: int, group: dist.ProcessGroup) -> list[range]:
    ranks = group.size()
    if ranks > experts:
        raise ArgumentError(f"process_group: has {ranks} ranks, for only {experts} experts")
    return [range(experts * r // ranks, experts * (r + 1) // ranks) for r in range(ranks)]


class ParallelExperts(torch.nn.Module):
    """Every rank must call it as often as the others, each with any number of its own tokens."""

    def __init__(self, local: Experts, experts: int, group: dist.ProcessGroup) -> None:
        super().__init__()
        self.local, self._group = local, group
        self._experts_by_rank = experts_by_rank(experts, group)

    def _exchange(self, rows: Tensor, sent: list[int], received: list[int]) -> Tensor:
        out = rows.new_empty(sum(received), *rows.shape[1:])
        try:
            dist.all_to_all_single(out, rows, received, sent, self._group)
        except RuntimeError as error:
            rank = self._group.rank()
            raise DeviceError(f"experts: rank {rank} lost another rank: {error}") from error
        return out

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        # A token goes once to each rank that holds any of its experts.
        holds = [(top_k_index >= s.start) & (top_k_index < s.stop) for s in self._experts_by_rank]
        goes = torch.stack(holds).any(-1)
        token = goes.nonzero()[:, 1]
        counts, ones = goes.sum(1), [1] * len(goes)
        sent, received = counts.tolist(), self._exchange(counts, ones, ones).tolist()

        x = self._exchange(hidden_states[token], sent, received)
        routes = torch.stack([top_k_weights.float(), top_k_index.float()], 1)
        weights, ids = self._exchange(routes[token], sent, received).unbind(1)
        first = self._experts_by_rank[self._group.rank()].start
        results = self.local(x, weights.contiguous(), (ids - first).int().contiguous())

        # Adding rank by rank, in float32, gives the same bits on every run.
        total = torch.zeros_like(hidden_states, dtype=torch.float32)
        parts = self._exchange(results, received, sent).split(sent)
        for tokens, part in zip(token.split(sent), parts, strict=True):
            total[tokens] += part
        return total.to(hidden_states.dtype)
