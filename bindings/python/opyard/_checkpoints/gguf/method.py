"""The method that reads a GGUF file's quantised matrices."""

from dataclasses import dataclass

from ..._runtime.errors import ArgumentError
from ..methods.base import Encoding, Matrix, Method, Plain, tensor_name
from ..tensors import FLOATS, TensorFiles, check_values
from .blocks import format_of, has_a_kernel, stack_to_plain, to_plain
from .types import TYPES, Type
from .widening import WIDEST_FORMAT, widened

E8M0_NAN = 255


@dataclass(frozen=True)
class Blocks(Encoding):
    type: Type

    @property
    def format(self) -> str:
        return format_of(self.type)

    def read(self, matrix: Matrix) -> Plain:
        rows = matrix.read("weight", [self.type.name], matrix.rows, matrix.columns)
        return self._checked(matrix, to_plain(self.type, rows))

    def read_stack(self, first: Matrix, experts: int) -> Plain | None:
        if not has_a_kernel(self.type, first.device):
            return None
        shape = experts, first.rows, first.columns
        stack = first.files.borrow(first.tensor_name("weight"), shape, [self.type.name])
        return self._checked(first, stack_to_plain(self.type, stack))

    def _checked(self, matrix: Matrix, plain: Plain) -> Plain:
        what = f"the tensor of scales of {matrix.name}"
        if self.format != "mxfp4":
            for scales in plain["scales"].view(-1, *plain["scales"].shape[-2:]):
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
