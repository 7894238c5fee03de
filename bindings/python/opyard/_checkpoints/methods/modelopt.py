"""FP8, MXFP4 and NVFP4, as NVIDIA's Model Optimizer (ModelOpt) stores them."""

from ..._runtime.errors import UnsupportedError
from ..tensors import TensorFiles
from .base import Encoding, Method, tensor_name
from .floats import BYTE, E4M3, MXFP8, Fp8, Mxfp4, Nvfp4, checked_block, weight_dtype
from .settings import Settings, one_of

# The others scale a layer's inputs, add a low-rank term, or store integers.
ALGORITHMS = (
    *("fp8", "fp8_per_channel_per_token", "fp8_pb_wo", "mxfp8"),
    *("nvfp4", "w4a16_nvfp4", "mxfp4", "w4a16_mxfp4"),
)
DEFAULT_BLOCK_SIZE = 128
BLOCK_SCALE_AXES = 4  # [N / size, 1, K / size, 1]


class ModelOpt(Method):
    """A matrix's tensors tell its format. Mixed settings may list it under a module above it."""

    def __init__(self, settings: Settings) -> None:
        layers = [settings]
        if one_of(settings, "quant_algo", [*ALGORITHMS, "mixed_precision"]) == "mixed_precision":
            layers = list(settings["quantized_layers"].values())
        sizes = {
            layer.get("group_size") or DEFAULT_BLOCK_SIZE
            for layer in layers
            if one_of(layer, "quant_algo", ALGORITHMS) == "fp8_pb_wo"
        }
        if len(sizes) > 1:
            raise UnsupportedError(f"quantisation settings give FP8 blocks {len(sizes)} sizes")
        size = sizes.pop() if sizes else DEFAULT_BLOCK_SIZE
        self._block = checked_block("group_size", [size, size])

    def encoding(self, files: TensorFiles, name: str) -> Encoding | None:
        dtype = weight_dtype(files, name)
        if dtype not in (E4M3, BYTE):
            return None
        scales = tensor_name(files, name, "weight_scale")
        has_exponents = files.dtypes.get(scales) == BYTE
        if dtype == BYTE and has_exponents:
            return Mxfp4("weight")
        if dtype == BYTE:
            return Nvfp4("weight", "weight_scale_2", divides=False)
        if has_exponents:
            return MXFP8
        has_blocks = len(files.shape(scales)) >= BLOCK_SCALE_AXES
        return Fp8("weight_scale", self._block if has_blocks else None)
