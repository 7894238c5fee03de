"""The quantised formats: their settings, and their matrices in the moe_wna16 layout."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from .._nn.quantize import check_scheme, quantize_checked
from .._references.common.wna16 import Weights, pack, unpack
from .._runtime.errors import ArgumentError, UnsupportedError, speaking_as
from .files import FLOATS, INTEGERS, WORDS, Checkpoint

Settings = dict[str, Any]
NOTHING: tuple[object, ...] = None, {}, "", False


class Scheme(NamedTuple):
    bit: int
    group_size: int  # -1 for a whole row
    symmetric: bool
    reordered: bool = False  # groups are not runs of channels

    def size(self, columns: int) -> int:
        return columns if self.group_size == -1 else self.group_size

    def groups(self, columns: int) -> int:
        return -(-columns // self.size(columns))

    def words(self, values: int) -> int:
        return -(-values * self.bit // 32)


class Matrix(NamedTuple):
    """Where a checkpoint keeps the tensors of one weight matrix."""

    checkpoint: Checkpoint
    name: str
    rows: int
    columns: int
    device: torch.device
    stack: tuple[int, int] | None = None  # the experts that share each tensor, and which this is

    def has(self, part: str) -> bool:
        return f"{self.name}.{part}" in self.checkpoint.paths

    def take(self, part: str, dtypes: Sequence[str], *shape: int) -> Tensor:
        shape, row = ((self.stack[0], *shape), self.stack[1]) if self.stack else (shape, None)
        return self.checkpoint.take(f"{self.name}.{part}", shape, dtypes, row).to(self.device)

    def group_of_each_channel(self, part: str, required: bool) -> Tensor | None:
        return self.take(part, INTEGERS, self.columns) if required or self.has(part) else None


class Format(Protocol):
    marker: str  # the tensor whose presence shows that a matrix is in this format

    def scheme(self, name: str) -> Scheme: ...

    def read(self, matrix: Matrix, scheme: Scheme) -> tuple[Weights, Tensor | None]:
        """One expert's weights, and each input channel's group if the checkpoint lists them."""


def _one_of(settings: Settings, key: str, known: Collection[object], default: object = None) -> Any:
    value = settings.get(key, default)
    value = value.lower() if isinstance(value, str) else value
    # Types count, because 1 == True and 4.0 == 4.
    if not any(value == option and type(value) is type(option) for option in known):
        wanted = "unset" if known is NOTHING else " or ".join(map(repr, known))
        raise UnsupportedError(f"quantisation setting {key} is {value!r}, but must be {wanted}")
    return value


def _scheme(bit: int, group_size: Any, symmetric: bool, reordered: bool = False) -> Scheme:
    with speaking_as("quantisation settings"):
        check_scheme(bit, group_size)
    return Scheme(bit, group_size, symmetric, reordered and group_size != -1)


def _matches(pattern: str, name: str) -> bool:
    try:
        return re.match(pattern, name) is not None
    except re.error as error:
        raise ArgumentError(f"quantisation pattern {pattern!r}: {error}") from None


def _bytes(words: Tensor) -> Tensor:
    # A clone, since contiguous() leaves the stride of an axis of size 1 as it is.
    return words.clone(memory_format=torch.contiguous_format).view(torch.uint8)


def _weights(qweight: Tensor, scales: Tensor, zeros: Tensor | None, bit: int) -> Weights:
    """`zeros` is [G, bytes], packed along the rows of the weights and perhaps padded."""
    qzeros = None if zeros is None else zeros.T[None, : -(-len(scales) * bit // 8)]
    return Weights(qweight[None], scales[None], qzeros)


class Awq:
    marker = "qweight"

    def __init__(self, settings: Settings) -> None:
        for key in "version", "format", "checkpoint_format":
            _one_of(settings, key, ["gemm"], "gemm")
        self._scheme = _scheme(_one_of(settings, "bits", [4]), settings["group_size"], False)

    def scheme(self, name: str) -> Scheme:
        return self._scheme

    def read(self, matrix: Matrix, scheme: Scheme) -> tuple[Weights, None]:
        def values(part: str, count: int) -> Tensor:
            # A word holds its four even columns, then its four odd ones.
            fields = unpack(_bytes(matrix.take(part, WORDS, count, scheme.words(matrix.rows))), 4)
            return fields.view(count, -1, 2, 4).mT.flatten(1)[:, : matrix.rows]

        groups = scheme.groups(matrix.columns)
        q, zeros = values("qweight", matrix.columns), values("qzeros", groups)
        scales = matrix.take("scales", FLOATS, groups, matrix.rows)
        return _weights((q[::2] | q[1::2] << 4).T, scales.T, pack(zeros, 4), 4), None


class Gptq:
    marker = "qweight"

    def __init__(self, settings: Settings) -> None:
        keys = settings.keys() & {"checkpoint_format", "format"}
        versions = {_one_of(settings, key, ["gptq", "gptq_v2"]) for key in keys}
        if len(versions) > 1:
            raise ArgumentError("quantisation settings format and checkpoint_format disagree")
        _one_of(settings, "is_marlin_format", NOTHING)
        self._is_v1 = "gptq_v2" not in versions
        self._default = self._scheme_of(settings)
        self._overrides = {
            pattern.removeprefix("+:"): self._scheme_of(settings | changes)
            for pattern, changes in settings.get("dynamic", {}).items()
            if not pattern.startswith("-:")  # those layers are stored unquantised
        }

    @staticmethod
    def _scheme_of(settings: Settings) -> Scheme:
        _one_of(settings, "pack_dtype", ["int32"], "int32")
        flags = (_one_of(settings, key, [True, False], False) for key in ("sym", "desc_act"))
        return _scheme(_one_of(settings, "bits", [4, 8]), settings["group_size"], *flags)

    def scheme(self, name: str) -> Scheme:
        found = (scheme for pattern, scheme in self._overrides.items() if _matches(pattern, name))
        return next(found, self._default)

    def read(self, matrix: Matrix, scheme: Scheme) -> tuple[Weights, Tensor | None]:
        rows, groups = matrix.rows, scheme.groups(matrix.columns)
        qweight = matrix.take("qweight", WORDS, scheme.words(matrix.columns), rows)
        scales = matrix.take("scales", FLOATS, groups, rows)
        words = matrix.take("qzeros", WORDS, groups, scheme.words(rows))
        # Version 1 took 1 from each zero point by subtracting from whole words, with borrows.
        words = words + self._is_v1 * (0x11111111 if scheme.bit == 4 else 0x01010101)
        zeros = None if scheme.symmetric else _bytes(words)
        weights = _weights(_bytes(qweight.T), scales.T, zeros, scheme.bit)
        return weights, matrix.group_of_each_channel("g_idx", scheme.reordered)


class CompressedTensors:
    marker = "weight_packed"

    def __init__(self, settings: Settings) -> None:
        for key in "kv_cache_scheme", "transform_config":
            _one_of(settings, key, NOTHING)
        _one_of(settings.get("sparsity_config") or {}, "format", ["dense"], "dense")
        self._targets: dict[str, Scheme] = {}
        for group in settings["config_groups"].values():
            _one_of(group if group.get("format") else settings, "format", ["pack-quantized"])
            for key in "input_activations", "output_activations":
                _one_of(group, key, NOTHING)
            weights = group["weights"]
            _one_of(weights, "type", ["int"], "int")
            by_row = _one_of(weights, "strategy", ["group", "channel"], "group") == "channel"
            scheme = _scheme(
                _one_of(weights, "num_bits", [4, 8]),
                -1 if by_row else weights["group_size"],
                _one_of(weights, "symmetric", [True, False], True),
                weights.get("actorder") in ("group", "dynamic", True),
            )
            targets = group["targets"]
            if not isinstance(targets, list) or not all(isinstance(t, str) for t in targets):
                raise ArgumentError(
                    f"quantisation setting targets is {targets!r}, not a list of names"
                )
            self._targets |= dict.fromkeys(targets, scheme)

    def scheme(self, name: str) -> Scheme:
        # The format's own precedence: the name, the patterns in sorted order, the class.
        patterns = (t for t in sorted(self._targets) if t[:3] == "re:" and _matches(t[3:], name))
        for target in (name, *patterns, "Linear"):
            if target in self._targets:
                return self._targets[target]
        raise ArgumentError(f"{name} is quantised, but no entry of config_groups targets it")

    def read(self, matrix: Matrix, scheme: Scheme) -> tuple[Weights, Tensor | None]:
        rows, groups = matrix.rows, scheme.groups(matrix.columns)
        qweight = matrix.take("weight_packed", WORDS, rows, scheme.words(matrix.columns))
        scales = matrix.take("weight_scale", FLOATS, rows, groups)
        shape = [*(matrix.stack or ())[:1], rows, matrix.columns]
        name = f"{matrix.name}.weight_shape"
        if (said := matrix.checkpoint.take(name, [len(shape)], INTEGERS).tolist()) != shape:
            raise ArgumentError(f"{name} says {said}, but the settings imply {shape}")
        zeros = None
        if not scheme.symmetric:
            zeros = _bytes(matrix.take("weight_zero_point", WORDS, scheme.words(rows), groups).T)
        weights = _weights(qweight.view(torch.uint8), scales, zeros, scheme.bit)
        return weights, matrix.group_of_each_channel("weight_g_idx", scheme.reordered)


class Rounded:
    """Unquantised weights, rounded as they are read."""

    marker = "weight"

    def __init__(self, scheme: Scheme, dtype: torch.dtype) -> None:
        check_scheme(scheme.bit, scheme.group_size)
        self._scheme, self._dtype = scheme, dtype

    def scheme(self, name: str) -> Scheme:
        return self._scheme

    def read(self, matrix: Matrix, scheme: Scheme) -> tuple[Weights, None]:
        real = matrix.take("weight", FLOATS, matrix.rows, matrix.columns)
        bit, size, symmetric, _ = scheme
        return quantize_checked(matrix.name, real, 2, bit, size, self._dtype, symmetric), None


def format_for(settings: Settings) -> Format:
    formats: Settings = {"awq": Awq, "gptq": Gptq, "compressed-tensors": CompressedTensors}
    # GPTQModel's ways of changing what a layer computes.
    for key in "rotation", "adapter", "activation":
        _one_of(settings, key, NOTHING)
    # AutoGPTQ's quantize_config.json names no method.
    method = _one_of(settings, "quant_method", formats, settings.get("method", "gptq"))
    return formats[method](settings)  # type: ignore[no-any-return]
