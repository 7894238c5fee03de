"""Random valid calls, drawn from an operator's op.yaml. They are the same on every run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
from torch import Tensor

from .._references.common.formats import Layout
from .expressions import Values
from .solver import Rules, Spec
from .weights import layout_fields, random_weights, rows_of

# Some are larger than the widest warp, and some fill only a part of a vector or a tile.
SIZES = 1, 2, 3, 4, 8, 33, 64, 130, 1000
MAX_DRAWS = 400
MAX_CALL_ELEMENTS = 2**19
# A vendor's torch may not be able to move these to its device.
RARE_DTYPES = torch.uint32, torch.float8_e4m3fn, torch.float8_e5m2

# op.yaml says only in prose what an integer tensor holds, so its upper bound is listed here. The
# first bound whose sizes the operator has applies, and "a b" is their product.
BOUNDS = {
    "block_table": ["pages"],
    "expert_map": ["E", "num_experts"],
    "ids": ["V", "vocab_size"],
    "positions": ["P"],
    "prompt_lens": ["max_length"],
    "seq_lens": ["max_length", "max_pages B"],
    "token_ids": ["V"],
    "top_k": ["V"],
    "topk_ids": ["global_experts", "num_experts", "E"],
}
# These hold the offsets at which sequences start, in a batch of that many rows.
OFFSETS_INTO = {"cu_seqlens_q": "T", "cu_seqlens_k": "S"}


@dataclass(frozen=True)
class Packing:
    """The weights for a packed tensor. The slot that will read them must pack them itself."""

    arguments: dict[str, Any]  # of `pack_weights`, except its output
    layout: Layout


@dataclass(frozen=True)
class Call:
    arguments: dict[str, Any]  # on the CPU. Outputs hold noise.
    packings: dict[str, Packing]  # by the packed tensor's name

    def __str__(self) -> str:
        def text(name: str, value: object) -> str:
            if name in self.packings:
                return f"{name}: {self.packings[name].layout.format}"
            if isinstance(value, Tensor):
                return f"{name}: {str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
            return f"{name}={value!r}"

        return ", ".join(text(*item) for item in self.arguments.items() if item[1] is not None)


class _CallBuilder:
    """Makes random tensors for the sizes and dtypes that the solver has found."""

    def __init__(self, spec: Spec, values: Values, rng: Random) -> None:
        self._spec, self._values, self._rng = spec, values, rng
        self._generator = torch.Generator().manual_seed(rng.getrandbits(32))

    def call(self) -> Call:
        spec, values = self._spec, self._values
        arguments = {t.name: self._tensor(t.name) if values[t.name] else None for t in spec.tensors}
        arguments |= {a.name: values[a.name] for a in spec.attributes if a.type != "layout"}
        if "block_size_m" in arguments:
            arguments |= self._aligned_routes()
        packings = {
            name: self._packing(name, layout, arguments.get(layout.replace("layout", "order")))
            for name, layout in spec.layout_names.items()
        }
        return Call(arguments, packings)

    def _integers(self, low: int, high: int, shape: list[int]) -> Tensor:
        return torch.randint(low, high, shape, generator=self._generator)

    def _tensor(self, name: str) -> Tensor:
        shape, dtype = self._values[f"{name}.shape"], self._values[f"{name}.dtype"]
        if dtype.is_floating_point:
            return torch.randn(shape, generator=self._generator).to(dtype)
        if dtype == torch.bool:
            return self._integers(0, 4, shape) == 0
        return self._indices(name, shape).to(dtype)

    def _indices(self, name: str, shape: list[int]) -> Tensor:
        values = self._values
        if name.endswith("order") or name == "perm":
            return torch.rand(shape, generator=self._generator).argsort()
        if name == "slot_mapping":  # no slot is written twice, and -1 skips a token
            capacity = values["pages"] * values["B"]
            slots = torch.randperm(max(capacity, shape[0]), generator=self._generator)[: shape[0]]
            return slots.where(slots < capacity, -1)
        if name in OFFSETS_INTO:
            rows = values[OFFSETS_INTO[name]]
            starts = self._integers(0, rows + 1, shape).sort().values
            starts[0], starts[-1] = 0, rows
            return starts
        for sizes in map(str.split, BOUNDS.get(name, [])):
            if all(size in values for size in sizes):
                return self._integers(0, math.prod(values[size] for size in sizes), shape)
        return self._integers(-(2**31), 2**31, shape)

    def _aligned_routes(self) -> dict[str, Tensor]:
        """Random routes, as `moe_align_block_size` would list them."""
        routes, experts, block = (self._values[name] for name in ("routes", "E", "block_size_m"))
        chosen = [self._rng.randrange(experts) for _ in range(routes)]
        listed: list[int] = []
        owners: list[int] = []
        for expert in sorted(set(chosen)):
            own = [route for route in range(routes) if chosen[route] == expert]
            own += [routes] * (-len(own) % block)
            listed += own
            owners += [expert] * (len(own) // block)
        lists = {"sorted_token_ids": listed, "expert_ids": owners}
        lists["num_tokens_post_pad"] = [len(listed)]
        return {name: torch.tensor(each, dtype=torch.int32) for name, each in lists.items()}

    def _packing(self, name: str, layout_name: str, order: Tensor | None) -> Packing:
        layout = Layout(*layout_fields(self._spec, layout_name, self._values))
        experts, _, groups, _ = self._values[f"{name}.shape"]
        shape = experts, rows_of(self._spec, name, self._values), groups * layout.group_size
        plain: dict[str, Any] = random_weights(shape, layout, self._generator)
        if self._rng.random() < 0.5:  # some vendors' kernels take no zero points
            plain.pop("qzeros", None)
        how = {"order": order, "format": layout.format, "gated": layout.gated}
        return Packing(plain | how, layout)


def _is_worth_a_call(spec: Spec, values: Values) -> bool:
    names = [tensor.name for tensor in spec.tensors if values[tensor.name]]
    counts = [math.prod(values[f"{name}.shape"]) for name in names]
    has_rare_dtype = any(values[f"{name}.dtype"] in RARE_DTYPES for name in names)
    return min(counts) > 0 and sum(counts) <= MAX_CALL_ELEMENTS and not has_rare_dtype


def draw_calls(spec: Spec, limits: list[tuple[str, str]], format: str | None) -> Iterator[Call]:
    """Calls that satisfy the `limits` too. With a `format`, all their weights have it."""
    layouts = [attribute.name for attribute in spec.attributes if attribute.type == "layout"]
    of_format = [(name, f"{name}.format == {format!r}") for name in layouts if format]
    rules, rng = Rules(spec, [*limits, *of_format], SIZES), Random(f"{spec.name} {format}")
    for _ in range(MAX_DRAWS):
        if free := rules.solve(rng):
            values, _ = rules.apply(free)
            if _is_worth_a_call(spec, values):
                yield _CallBuilder(spec, values, rng).call()
