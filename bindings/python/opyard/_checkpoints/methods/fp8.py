"""FP8 as DeepSeek, Qwen, transformers, AutoFP8 and FBGEMM store it."""

from ..tensors import TensorFiles
from .base import Encoding, Method, tensor_name
from .floats import E4M3, Fp8, checked_block, weight_dtype
from .settings import Settings, one_of

# Each multiplies the codes, whatever its name. The second is that of a stack of experts.
SCALES = "weight_scale_inv", "scale_inv", "weight_scale"


class Fp8Method(Method):
    def __init__(self, settings: Settings) -> None:
        one_of(settings, "fmt", ["e4m3"], "e4m3")
        one_of(settings, "expert_dtype", ["fp8"], "fp8")
        self._block = None
        if "weight_block_size" in settings:
            self._block = checked_block("weight_block_size", settings["weight_block_size"])

    def encoding(self, files: TensorFiles, name: str) -> Encoding | None:
        if weight_dtype(files, name) != E4M3:
            return None
        stored = (part for part in SCALES if tensor_name(files, name, part) in files.shapes)
        return Fp8(next(stored, SCALES[0] if self._block else SCALES[-1]), self._block)
