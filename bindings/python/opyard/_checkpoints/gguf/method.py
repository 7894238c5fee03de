"""The method that reads a GGUF file's quantised matrices."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..._runtime.errors import ArgumentError
from ..methods.base import Encoding, Matrix, Method, Plain, tensor_name
from ..methods.floats import E8M0_NAN
from ..tensors import FLOATS, TensorFiles, check_values
from .blocks import format_of, has_a_kernel, stacks_to_plain, to_plain
from .types import TYPES, Type
from .widening import WIDEST_FORMAT, widened


@dataclass(frozen=True)
class Blocks(Encoding):
    type: Type

    @property
    def format(self) -> str:
        return format_of(self.type)

    def read(self, matrix: Matrix) -> Plain:
        rows = matrix.read("weight", [self.type.name], matrix.rows, matrix.columns)
        return self._checked(matrix, to_plain(self.type, rows))

    def read_stacks(self, parts: Sequence[Matrix], experts: int) -> Plain | None:
        if not has_a_kernel(self.type, parts[0].device):
            return None
        stacks = [
            part.files.borrow(
                part.tensor_name("weight"), (experts, part.rows, part.columns), [self.type.name]
            )
            for part in parts
        ]
        plain = stacks_to_plain(self.type, stacks)
        start = 0
        for part in parts:
            self._checked(
                part, {name: t[:, start : start + part.rows] for name, t in plain.items()}
            )
            start += part.rows
        return plain

    def _checked(self, matrix: Matrix, plain: Plain) -> Plain:
        what = f"the tensor of scales of {matrix.name}"
        if self.format != "mxfp4":
            for scales in plain["scales"] if plain["scales"].ndim == 3 else [plain["scales"]]:
                check_values(what, scales)
        elif plain["scales"].max() == E8M0_NAN:
            raise ArgumentError(f"{what} holds values that are not finite")
        if "minimums" in plain:
            check_values(what, plain["minimums"].flatten())  # these may well be all zeros
        return plain


ENCODINGS = {stored.name: Blocks(stored) for stored in TYPES.values() if stored.name not in FLOATS}


class Gguf(Method):
    def encoding(self, files: TensorFiles, name: str) -> Blocks | None:
        return ENCODINGS.get(files.dtypes.get(tensor_name(files, name, "weight"), ""))

    def widen(self, matrix: Matrix) -> tuple[str, Plain] | None:
        encoding = self.encoding(matrix.files, matrix.name)
        if encoding is None:
            return None
        return WIDEST_FORMAT, widened(encoding.format, encoding.read(matrix))
