"""What the weight formats' references have in common.

A matrix has two forms here. Its *plain* tensors are the arguments of `pack_weights`. Its *fields*
are the same, except that `codes` and `zeros` take a byte each, in place of `qweight` and `qzeros`.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

import torch
from torch import Tensor

from .wna16 import pack, unpack

Tensors = dict[str, Tensor]


class Format(Protocol):
    """What each ops/formats/<format>/reference.py defines.

    If some bytes stand for NaN, it adds `HOLDS_NAN`: by a plain tensor's name, a test for them.
    """

    BITS: int
    GROUP_SIZE: int  # the one that `quantize` is meant for
    # `dequantize(codes, scales, ...)` takes the fields by name, shaped so that they broadcast. It
    # gives float32.
    dequantize: Any

    def quantize(self, groups: Tensor, dtype: torch.dtype) -> Tensors:
        """The fields of float32 weights `[N, G, group_size]`, each with the same first two axes.

        `dtype` is that of the activations.
        """


class Layout(NamedTuple):
    """What a layout's token says. A reference gets this in the token's place."""

    format: str
    group_size: int
    dtype: torch.dtype
    gated: bool
    reordered: bool


def format_named(name: str) -> Format:
    return cast(Format, import_module(f"..formats.{name}.reference", __package__))


def plain_bits(format: str) -> int:
    return 4 if format_named(format).BITS == 4 else 8


def to_plain(format: str, fields: Mapping[str, Tensor]) -> Tensors:
    plain = dict(fields)
    plain["qweight"] = pack(plain.pop("codes"), plain_bits(format))
    if "zeros" in plain:
        plain["qzeros"] = pack(plain.pop("zeros").mT, plain_bits(format)).mT
    return plain


def to_fields(format: str, plain: Mapping[str, Tensor | None]) -> Tensors:
    fields = {name: tensor for name, tensor in plain.items() if tensor is not None}
    fields["codes"] = unpack(fields.pop("qweight"), plain_bits(format))
    if "qzeros" in fields:
        rows = fields["codes"].shape[-2]
        fields["zeros"] = unpack(fields.pop("qzeros").mT, plain_bits(format)).mT[..., :rows, :]
    return fields


def quantize(format: str, matrix: Tensor, group_size: int, dtype: torch.dtype) -> Tensors:
    """The plain tensors of the weights nearest to `[N, K]` floats."""
    groups = matrix.detach().float().unflatten(1, (matrix.shape[1] // group_size, group_size))
    fields = format_named(format).quantize(groups, dtype)
    return to_plain(format, {name: field.flatten(1) for name, field in fields.items()})


def dequantize_fields(format: str, fields: Tensors, order: Tensor | None) -> Tensor:
    if order is not None:
        fields = fields | {"codes": fields["codes"][:, order]}
    groups = fields["scales"].shape[1]
    subgroups = fields.get("subscales", fields["scales"]).shape[1] // groups

    def by_subgroup(field: Tensor) -> Tensor:
        count = field.shape[1] // groups  # in a group
        across = min(count, subgroups)
        return field.reshape(len(field), groups, across, count // across)

    shaped = {name: by_subgroup(field) for name, field in fields.items()}
    weights: Tensor = format_named(format).dequantize(**shaped).flatten(1)
    return weights if order is None else weights[:, order.argsort()]


def dequantize(
    format: str, plain: Mapping[str, Tensor | None], order: Tensor | None = None
) -> Tensor:
    """One matrix's float32 weights `[N, K]`."""
    return dequantize_fields(format, to_fields(format, plain), order)
