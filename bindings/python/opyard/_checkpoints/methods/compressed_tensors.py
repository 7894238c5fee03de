"""compressed-tensors' `pack-quantized` integers."""

import torch
from torch import Tensor

from ..._runtime.errors import ArgumentError
from ..tensors import FLOATS, INTEGERS, WORDS, TensorFiles
from .base import (
    WHOLE_ROW,
    WORD_BITS,
    IntegerMethod,
    Matrix,
    Quantized,
    Scheme,
    Settings,
    checked_scheme,
    last_two_axes,
    matches,
    one_of,
    require_unset,
    unpack_zeros,
    warn_of_zero_points,
)


def _scheme_of(weights: Settings) -> Scheme:
    one_of(weights, "type", ["int"], "int")
    group_size = WHOLE_ROW
    # Where no strategy is given, the group size tells it.
    if weights.get("strategy") is None or (
        one_of(weights, "strategy", ["group", "channel"]) == "group"
    ):
        group_size = weights["group_size"]
    bit = one_of(weights, "num_bits", [4, 8])
    symmetric = one_of(weights, "symmetric", [True, False], True)
    reordered = str(weights.get("actorder")).lower() in ("group", "dynamic", "true")
    return checked_scheme(bit, group_size, symmetric, reordered)


def _check_stated_shape(matrix: Matrix) -> None:
    shape = [matrix.rows, matrix.columns]
    if matrix.stack is not None:
        shape.insert(0, matrix.stack[0])
    name = matrix.tensor_name("weight_shape")
    stated = matrix.files.read(name, [len(shape)], INTEGERS).tolist()
    if stated != shape:
        raise ArgumentError(f"{name} says {stated}, but the settings imply {shape}")


def _read_zeros(matrix: Matrix, scheme: Scheme) -> Tensor:
    part, groups = "weight_zero_point", scheme.groups(matrix.columns)
    # Early releases stored them signed, one to a byte.
    if matrix.files.dtypes.get(matrix.tensor_name(part)) == "I8":
        signed = matrix.read(part, ["I8"], matrix.rows, groups)
        return (signed.int() + scheme.middle).to(torch.uint8)
    words = matrix.read(part, WORDS, scheme.words(matrix.rows), groups)
    return unpack_zeros(words.T, scheme.bit, matrix.rows)


class CompressedTensors(IntegerMethod):
    marker = "weight_packed"

    def __init__(self, settings: Settings) -> None:
        require_unset(settings, "kv_cache_scheme", "transform_config")
        one_of(settings.get("sparsity_config") or {}, "format", ["dense"], "dense")
        self._targets: dict[str, Scheme] = {}
        for group in settings["config_groups"].values():
            one_of(group if group.get("format") else settings, "format", ["pack-quantized"])
            require_unset(group, "input_activations", "output_activations")
            scheme, targets = _scheme_of(group["weights"]), group["targets"]
            if not isinstance(targets, list) or not all(isinstance(t, str) for t in targets):
                raise ArgumentError(
                    f"quantisation setting targets is {targets!r}, not a list of names"
                )
            self._targets |= dict.fromkeys(targets, scheme)
        self._patterns = sorted(target for target in self._targets if target.startswith("re:"))

    def scheme(self, name: str) -> Scheme:
        # The library's own precedence: the name, the patterns in sorted order, the class.
        patterns = [p for p in self._patterns if matches(p.removeprefix("re:"), name)]
        module_class = "Embedding" if name.endswith("embed_tokens") else "Linear"
        for target in (name, *patterns, module_class):
            if target in self._targets:
                return self._targets[target]
        raise ArgumentError(f"{name} is quantised, but no entry of config_groups targets it")

    def shape(self, files: TensorFiles, name: str) -> tuple[int, int]:
        rows, words = last_two_axes(files, f"{name}.weight_packed")
        return rows, words * WORD_BITS // self.scheme(name).bit

    def read(self, matrix: Matrix, scheme: Scheme) -> Quantized:
        words = matrix.read("weight_packed", WORDS, matrix.rows, scheme.words(matrix.columns))
        scales = matrix.read("weight_scale", FLOATS, matrix.rows, scheme.groups(matrix.columns))
        _check_stated_shape(matrix)
        codes = words.view(torch.uint8)
        if scheme.symmetric and not matrix.has("weight_zero_point"):
            return Quantized(codes, scales, None)
        zeros = _read_zeros(matrix, scheme)
        if scheme.symmetric:
            if (zeros == scheme.middle).all():
                return Quantized(codes, scales, None)
            warn_of_zero_points("symmetric")
        return Quantized(codes, scales, zeros)

    def group_index(self, matrix: Matrix, scheme: Scheme) -> Tensor | None:
        index = matrix.read_group_index("weight_g_idx", required=scheme.reordered)
        if index is not None and (index == -1).all():  # the library's mark for "never reordered"
            return None
        return index
