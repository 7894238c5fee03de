"""compressed-tensors' `pack-quantized` integers, and its FP8, MXFP4 and NVFP4."""

import torch
from torch import Tensor

from ..._nn.quantize import WHOLE_ROW
from ..._runtime.errors import ArgumentError
from ..tensors import FLOATS, INTEGERS, WORDS, TensorFiles
from .base import (
    WORD_BITS,
    Encoding,
    IntegerMethod,
    Matrix,
    Quantized,
    Scheme,
    last_two_axes,
    unpack_zeros,
    warn_of_zero_points,
)
from .floats import (
    E4M3,
    MX_GROUP,
    NVFP4_GROUP,
    PACKED_MXFP4,
    PACKED_NVFP4,
    Fp8,
    checked_block,
    weight_dtype,
)
from .settings import Settings, checked_scheme, matches, one_of, require_unset

FP8_FORMATS = "float-quantized", "naive-quantized", "mxfp8-quantized"
FP4_FORMATS = {MX_GROUP: "mxfp4-pack-quantized", NVFP4_GROUP: "nvfp4-pack-quantized"}


def _scheme_of(weights: Settings) -> Scheme:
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


def _fp8_block(weights: Settings) -> tuple[int, int] | None:
    strategy = one_of(weights, "strategy", ["tensor", "channel", "group", "block", None])
    if strategy == "block":
        block = weights["block_structure"]
        if isinstance(block, str):  # early releases wrote "128x128"
            block = [int(size) for size in block.split("x")]
        return checked_block("block_structure", block)
    if weights.get("group_size") not in (None, WHOLE_ROW):
        return checked_block("group_size", [1, weights["group_size"]])
    return None


def _storage_of(group: Settings, settings: Settings) -> Scheme | Encoding:
    """How the matrices that one of `config_groups` targets are stored."""

    def require_format(*formats: str) -> None:
        holder = group if group.get("format") else settings
        if holder["format"] != "mixed-precision":
            one_of(holder, "format", formats)

    weights = group["weights"]
    if one_of(weights, "type", ["int", "float"], "int") == "int":
        require_format("pack-quantized")
        require_unset(group, "input_activations", "output_activations")
        return _scheme_of(weights)
    one_of(weights, "symmetric", [True], True)
    one_of(weights, "actorder", [None, False, "weight", "static"])
    if one_of(weights, "num_bits", [4, 8]) == 8:
        require_format(*FP8_FORMATS)
        return Fp8("weight_scale", _fp8_block(weights))
    group_size = one_of(weights, "group_size", FP4_FORMATS)
    require_format(FP4_FORMATS[group_size])
    return PACKED_MXFP4 if group_size == MX_GROUP else PACKED_NVFP4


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
        require_unset(settings, "transform_config")
        one_of(settings.get("sparsity_config") or {}, "format", ["dense"], "dense")
        self._targets: dict[str, Scheme | Encoding] = {}
        for group in settings["config_groups"].values():
            if group["weights"] is None:  # it rounds activations alone
                continue
            storage, targets = _storage_of(group, settings), group["targets"]
            if not isinstance(targets, list) or not all(isinstance(t, str) for t in targets):
                raise ArgumentError(
                    f"quantisation setting targets is {targets!r}, not a list of names"
                )
            self._targets |= dict.fromkeys(targets, storage)
        self._patterns = sorted(target for target in self._targets if target.startswith("re:"))

    def encoding(self, files: TensorFiles, name: str) -> Encoding | IntegerMethod | None:
        if f"{name}.{self.marker}" not in files.shapes and weight_dtype(files, name) != E4M3:
            return None
        storage = self._storage(name)
        return storage if isinstance(storage, Encoding) else self

    def scheme(self, name: str) -> Scheme:
        storage = self._storage(name)
        assert isinstance(storage, Scheme)  # `encoding` gives other matrices another reader
        return storage

    def _storage(self, name: str) -> Scheme | Encoding:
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
