"""Times paged attention and MLA against vLLM's FlashAttention 3."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from ... import _operators as ops
from ..race import BYTES_PAST_CACHES, MAX_CALLS_IN_A_GRAPH, OURS, race, require_close
from ..report import Figures, Report


class Heads(NamedTuple):
    query: int
    kv: int
    size: int


class Batch(NamedTuple):
    sequences: int
    new_tokens: int
    keys: int


HEADS = [Heads(32, 4, 128), Heads(32, 8, 128), Heads(64, 8, 64)]
DECODE = [Batch(1, 1, 1024), Batch(1, 1, 32768), Batch(32, 1, 1024), Batch(32, 1, 8192)]
PREFILL = [Batch(1, 512, 512), Batch(4, 512, 8192), Batch(1, 8192, 8192)]
PAGE_SIZES = 16, 128
# DeepSeek-V3's MLA: all its heads on one device, and one device's share of eight.
LATENT_SIZE, LATENT_PAGE_SIZE = 512, 64
LATENT_HEADS = [Heads(128, 1, 576), Heads(16, 1, 576)]
TOLERANCE = 0.01


class _Problem:
    """Causal bfloat16 attention on shuffled pages. Calls cycle through copies of the KV cache."""

    def __init__(self, heads: Heads, batch: Batch, page_size: int, device: torch.device) -> None:
        self.heads, self.batch, self.page_size = heads, batch, page_size
        self.is_latent = heads in LATENT_HEADS
        self.scale = heads.size**-0.5
        pages = batch.sequences * batch.keys // page_size
        shape = 1 if self.is_latent else 2, pages, page_size, heads.kv, heads.size
        cache_bytes = torch.Size(shape).numel() * torch.bfloat16.itemsize
        copies = max(1, min(MAX_CALLS_IN_A_GRAPH, BYTES_PAST_CACHES // cache_bytes))
        empty = partial(torch.empty, dtype=torch.bfloat16, device=device)
        self.caches = empty(copies, *shape).normal_()
        self.query = empty(batch.sequences * batch.new_tokens, heads.query, heads.size)
        self.out = empty(*self.query.shape[:2], LATENT_SIZE if self.is_latent else heads.size)
        self.table = torch.randperm(pages).view(batch.sequences, -1).to(device, torch.int32)
        self.starts = (torch.arange(batch.sequences + 1) * batch.new_tokens).to(self.table)
        self.lengths = torch.full([batch.sequences], batch.keys).to(self.table)

    def opyard(self, cache: Tensor) -> Tensor:
        indices = self.table, self.starts, self.lengths
        if self.is_latent:
            latent, rope = self.query[..., :LATENT_SIZE], self.query[..., LATENT_SIZE:]
            ops.mla_decode(latent, rope, cache[0, :, :, 0], *indices, self.out, scale=self.scale)
        else:
            ops.paged_attention(self.query, cache[0], cache[1], *indices, self.out)
        return self.out

    def flash_attention(self) -> Callable[[Tensor], Tensor]:
        """Returns the peer's call. Its schedule is not timed, since vLLM makes only one a step."""
        library = import_module("vllm.vllm_flash_attn")
        sequences, new_tokens, keys = self.batch
        # For MLA, FlashAttention takes only the rotary channels as q and k.
        first_channel = LATENT_SIZE if self.is_latent else 0
        schedule = library.get_scheduler_metadata(
            *(sequences, new_tokens, keys, self.heads.query, self.heads.kv),
            self.heads.size - first_channel,
            self.lengths,
            headdim_v=self.out.shape[-1],
            cu_seqlens_q=self.starts,
            page_size=self.page_size,
            causal=True,
        )

        def call(cache: Tensor) -> Tensor:
            out: Tensor = library.flash_attn_varlen_func(
                q=self.query[..., first_channel:],
                q_v=self.query[..., :first_channel] if self.is_latent else None,
                k=cache[0, ..., first_channel:],
                v=cache[-1, ..., : self.out.shape[-1]],
                max_seqlen_q=new_tokens,
                cu_seqlens_q=self.starts,
                max_seqlen_k=keys,
                seqused_k=self.lengths,
                block_table=self.table,
                softmax_scale=self.scale,
                causal=True,
                scheduler_metadata=schedule,
                fa_version=3,
            )
            return out

        return call

    def exact(self, cache: Tensor) -> Tensor:
        """Computes the reference result, for the last head of the last sequence only."""
        _, new_tokens, keys = self.batch
        rows = cache[:, self.table[-1].long(), :, -1].flatten(1, 2).float()
        scores = self.query[-new_tokens:, -1].float() @ rows[0].T * self.scale
        is_visible = torch.ones_like(scores, dtype=torch.bool).tril(keys - new_tokens)
        weights: Tensor = scores.where(is_visible, -torch.inf).softmax(-1)
        return weights @ rows[-1, :, : self.out.shape[-1]]


def _measure(kind: str, problem: _Problem, has_peer: bool) -> Figures:
    contenders: dict[str, Callable[[Tensor], Tensor]] = {OURS: problem.opyard}
    if has_peer:
        contenders["fa3"] = problem.flash_attention()
    count = MAX_CALLS_IN_A_GRAPH if problem.batch.new_tokens * problem.batch.keys < 2**20 else 2
    caches = [problem.caches[number % len(problem.caches)] for number in range(count)]
    calls = {name: [partial(call, cache) for cache in caches] for name, call in contenders.items()}
    figures, results = race(calls, problem.query.device, problem.query.normal_)
    for name, found in results.items():
        last_rows = found[-1][-problem.batch.new_tokens :, -1]
        require_close(name, last_rows, problem.exact(caches[-1]), TOLERANCE)
    heads = "/".join(map(str, problem.heads))
    return {
        "kind": kind,
        "heads": heads,
        **problem.batch._asdict(),
        "page": problem.page_size,
        **figures,
    }


def run(report: Report, device: torch.device) -> None:
    has_peer = device.type == "cuda" and find_spec("vllm") is not None
    report.setting["peers"] = "fa3" if has_peer else "none found"
    grid = [
        *product(["decode"], HEADS, DECODE, PAGE_SIZES),
        *product(["prefill"], HEADS, PREFILL, PAGE_SIZES),
        *product(["mla"], LATENT_HEADS, DECODE, [LATENT_PAGE_SIZE]),
    ]
    for kind, heads, batch, page_size in tqdm(grid, leave=False, disable=None):
        report.rows.append(_measure(kind, _Problem(heads, batch, page_size, device), has_peer))
    report.summarize(by="kind")
