"""AWQ, as AutoAWQ's `gemm` version stores it."""

from torch import Tensor

from ..._references.common.wna16 import unpack
from ..._runtime.errors import UnsupportedError
from ..tensors import FLOATS, WORDS, TensorFiles
from .base import IntegerMethod, Matrix, Quantized, Scheme, as_bytes, last_two_axes
from .settings import Settings, checked_scheme, one_of

BIT = 4


def _unpack_words(words: Tensor, count: int) -> Tensor:
    """A word holds its four even values, and then its four odd ones."""
    fields = unpack(as_bytes(words), BIT)
    return fields.view(len(words), -1, 2, 4).mT.flatten(1)[:, :count]


class Awq(IntegerMethod):
    marker = "qweight"

    def __init__(self, settings: Settings) -> None:
        for key in "version", "format", "checkpoint_format":
            one_of(settings, key, ["gemm"], "gemm")
        if settings.get("backend") == "llm-awq":
            raise UnsupportedError("quantisation setting backend is 'llm-awq', which is not gemm")
        bit = one_of(settings, "bits", [BIT])
        self._scheme = checked_scheme(bit, settings["group_size"], symmetric=False)

    def scheme(self, name: str) -> Scheme:
        return self._scheme

    def shape(self, files: TensorFiles, name: str) -> tuple[int, int]:
        columns, _ = last_two_axes(files, f"{name}.qweight")
        _, rows = last_two_axes(files, f"{name}.scales")
        return rows, columns

    def read(self, matrix: Matrix, scheme: Scheme) -> Quantized:
        rows, words, groups = matrix.rows, scheme.words(matrix.rows), scheme.groups(matrix.columns)
        values = _unpack_words(matrix.read("qweight", WORDS, matrix.columns, words), rows)
        zeros = _unpack_words(matrix.read("qzeros", WORDS, groups, words), rows)
        scales = matrix.read("scales", FLOATS, groups, rows)
        codes = values[0::2] | (values[1::2] << BIT)
        return Quantized(codes.T, scales.T, zeros.T)
