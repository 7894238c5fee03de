"""GPTQ, as AutoGPTQ and GPTQModel store it."""

import warnings

from torch import Tensor

from ..._references.common.wna16 import unpack
from ..._runtime.errors import ArgumentError
from ..tensors import FLOATS, WORDS, TensorFiles
from .base import (
    WORD_BITS,
    IntegerMethod,
    Matrix,
    Quantized,
    Scheme,
    as_bytes,
    last_two_axes,
    unpack_zeros,
    warn_of_zero_points,
)
from .settings import Settings, checked_scheme, matches, one_of, require_unset

ONE_IN_EACH_FIELD = {4: 0x11111111, 8: 0x01010101}
# Enough weights that their mean is known to a tenth of a level.
SAMPLE_SIZE = 4096


def _scheme_of(settings: Settings) -> Scheme:
    one_of(settings, "pack_dtype", ["int32"], "int32")
    symmetric = one_of(settings, "sym", [True, False], False)
    reordered = one_of(settings, "desc_act", [True, False], False)
    bit = one_of(settings, "bits", [4, 8])
    return checked_scheme(bit, settings["group_size"], symmetric, reordered)


def _check_for_overwritten_zeros(words: Tensor, bit: int) -> None:
    """AutoGPTQ stores a zero point of 0 as -1, which sets every higher bit of its word."""
    two_highest_fields = words >> (WORD_BITS - 2 * bit)
    if (two_highest_fields == -1).any():
        warnings.warn(
            "some zero points seem to be lost: AutoGPTQ overwrites those beside a zero point of 0. "
            "Quantise the model again with GPTQModel, or with sym=True",
            stacklevel=1,
        )


class Gptq(IntegerMethod):
    marker = "qweight"

    def __init__(self, settings: Settings) -> None:
        keys = settings.keys() & {"checkpoint_format", "format"}
        versions = {one_of(settings, key, ["gptq", "gptq_v2"]) for key in keys}
        if len(versions) > 1:
            raise ArgumentError("quantisation settings format and checkpoint_format disagree")
        require_unset(settings, "is_marlin_format")
        self._version = versions.pop() if versions else "gptq"
        self._version_is_checked = False
        self._is_from_gptqmodel = "gptqmodel:" in str(settings.get("meta"))
        self._default = _scheme_of(settings)
        self._overrides = {
            pattern.removeprefix("+:"): _scheme_of(settings | changes)
            for pattern, changes in settings.get("dynamic", {}).items()
            if not pattern.startswith("-:")  # those layers are stored unquantised
        }

    def scheme(self, name: str) -> Scheme:
        for pattern, scheme in self._overrides.items():
            if matches(pattern, name):
                return scheme
        return self._default

    def shape(self, files: TensorFiles, name: str) -> tuple[int, int]:
        words, rows = last_two_axes(files, f"{name}.qweight")
        return rows, words * WORD_BITS // self.scheme(name).bit

    def read(self, matrix: Matrix, scheme: Scheme) -> Quantized:
        rows, groups = matrix.rows, scheme.groups(matrix.columns)
        codes = as_bytes(matrix.read("qweight", WORDS, scheme.words(matrix.columns), rows).T)
        scales = matrix.read("scales", FLOATS, groups, rows).T
        words = matrix.read("qzeros", WORDS, groups, scheme.words(rows))
        if scheme.symmetric:
            # Either version's way to write the middle will do, since some tools mislabel theirs.
            lowest, highest = map(int, unpack_zeros(words, scheme.bit, rows).aminmax())
            if lowest == highest and lowest in (scheme.middle - 1, scheme.middle):
                return Quantized(codes, scales, None)
            warn_of_zero_points("sym")
        if self._version == "gptq":
            if not self._is_from_gptqmodel:
                _check_for_overwritten_zeros(words, scheme.bit)
            # Version 1 took 1 from each zero point by subtracting from whole words, with borrows.
            words = words + ONE_IN_EACH_FIELD[scheme.bit]
        zeros = unpack_zeros(words, scheme.bit, rows)
        if (
            not self._version_is_checked
            and scheme.bit == 4
            and rows * matrix.columns >= SAMPLE_SIZE
        ):
            self._check_version(codes, zeros)
        return Quantized(codes, scales, zeros)

    def _check_version(self, codes: Tensor, zeros: Tensor) -> None:
        """Trained weights average about 0. Under the wrong version, they average a whole level."""
        self._version_is_checked = True
        mean = unpack(codes, 4).float().mean() - zeros.float().mean()
        mean_if_mislabelled = -1 if self._version == "gptq" else 1
        if abs(mean - mean_if_mislabelled) < 0.25:
            warnings.warn(
                "the zero points seem to be off by one; check that the quantisation setting "
                f"checkpoint_format is really {self._version!r}",
                stacklevel=1,
            )

    def group_index(self, matrix: Matrix, scheme: Scheme) -> Tensor | None:
        return matrix.read_group_index("g_idx", required=scheme.reordered)
