"""AutoRound, which stores the tensors of other methods under settings of its own."""

import re

from torch import Tensor

from ..._runtime.errors import UnsupportedError
from ..tensors import TensorFiles
from .awq import Awq
from .base import Encoding, IntegerMethod, Matrix, Method, Quantized, Scheme
from .floats import E4M3, MXFP8, PACKED_MXFP4, weight_dtype
from .gptq import Gptq
from .settings import Settings, matches, one_of, require_unset

UNQUANTISED_BITS = 16
# `auto_round` alone, or what it is packed for, and perhaps a kernel's name.
PACKING = re.compile(
    r"(auto_round:?)?(?P<layout>(auto_)?(awq|gptq)|gptqmodel)?:?(exllamav2|tritonv2|marlin|gemm)?"
)
FLOAT_TYPES = "mx_fp", "mx_fp4", "mx_fp8", "mx_fp_rceil"
PLAIN_NAME = re.compile(r"[\w.]+")


def _method_of(settings: Settings) -> IntegerMethod:
    one_of(settings, "data_type", ["int", "int_sym", "int_asym"], "int")
    one_of(settings, "act_bits", [16, 32], 16)
    # Early releases called it the backend.
    packing = settings.get("packing_format", settings.get("backend", "auto_round:auto_gptq"))
    match = PACKING.fullmatch(str(packing))
    if match is None:
        raise UnsupportedError(
            f"quantisation setting packing_format is {packing!r}, which is neither GPTQ's nor AWQ's"
        )
    own: Settings = {key: settings[key] for key in ("bits", "group_size", "sym") if key in settings}
    if match["layout"] in ("awq", "auto_awq"):
        return Awq(own)
    if match["layout"] in ("gptq", "auto_gptq"):
        return Gptq(own)
    return Gptq(own | {"format": "gptq_v2"})


class AutoRoundIntegers(IntegerMethod):
    marker = "qweight"

    def __init__(self, settings: Settings) -> None:
        self._default = _method_of(settings)
        self._by_name: dict[str, IntegerMethod] = {}
        self._by_pattern: dict[str, IntegerMethod] = {}
        for key, changes in settings.get("extra_config", {}).items():
            own = settings | {name: value for name, value in changes.items() if value is not None}
            if own["bits"] >= UNQUANTISED_BITS:
                continue
            if PLAIN_NAME.fullmatch(key):
                self._by_name[key] = _method_of(own)
            else:
                self._by_pattern[key] = _method_of(own)

    def _method(self, name: str) -> IntegerMethod:
        if name in self._by_name:
            return self._by_name[name]
        for pattern, method in self._by_pattern.items():
            if matches(pattern, name):
                return method
        return self._default

    def scheme(self, name: str) -> Scheme:
        return self._method(name).scheme(name)

    def shape(self, files: TensorFiles, name: str) -> tuple[int, int]:
        return self._method(name).shape(files, name)

    def read(self, matrix: Matrix, scheme: Scheme) -> Quantized:
        return self._method(matrix.name).read(matrix, scheme)

    def group_index(self, matrix: Matrix, scheme: Scheme) -> Tensor | None:
        return self._method(matrix.name).group_index(matrix, scheme)


class AutoRoundFloats(Method):
    """MXFP4 and MXFP8, with the tensors of compressed-tensors."""

    marker = "weight_packed"

    def encoding(self, files: TensorFiles, name: str) -> Encoding | None:
        if f"{name}.{self.marker}" in files.shapes:
            return PACKED_MXFP4
        return MXFP8 if weight_dtype(files, name) == E4M3 else None


def auto_round(settings: Settings) -> Method:
    if settings.get("data_type") not in FLOAT_TYPES:
        return AutoRoundIntegers(settings)
    one_of(settings, "bits", [4, 8])
    one_of(settings, "packing_format", ["auto_round:llm_compressor"])
    require_unset(settings, "rotation_config", "hadamard_config", "transform_config")
    return AutoRoundFloats()
