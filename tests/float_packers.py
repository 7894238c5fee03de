"""FP8, MXFP4 and NVFP4, packed and dequantised by each format's own library.

They serve `packers.convert`. Each can also dequantise tensors that a test made up, in float32.
"""

from types import SimpleNamespace

import pytest
import torch

from . import tiny_models
from .edits import edit_config, edit_tensors
from .packers import Awq


def random_bytes(*shape, low=0, high=256):
    return torch.randint(low, high, shape, dtype=torch.uint8)


class CompressedFloats:
    granite = Awq.granite

    def __init__(self, presets, **changes):
        """`presets` names one of the library's for each target. `changes` are to their weights."""
        self._presets = presets if isinstance(presets, dict) else {"Linear": presets}
        self._changes = changes

    def _schemes(self):
        library = pytest.importorskip("compressed_tensors.quantization")
        from compressed_tensors.compressors.format import infer_module_format

        schemes = {}
        for target, preset in self._presets.items():
            scheme = schemes[target] = library.preset_name_to_scheme(preset, [target])
            scheme.weights = scheme.weights.model_copy(update=self._changes)
            scheme.format = infer_module_format(torch.nn.Linear, scheme).value
        return schemes

    def _scheme(self, name):
        schemes = self._schemes()
        from compressed_tensors.utils import match_targets

        return schemes[match_targets(name, torch.nn.Linear(1, 1), schemes)[0]]

    def settings(self):
        groups = {f"group_{n}": scheme for n, scheme in enumerate(self._schemes().values())}
        from compressed_tensors.quantization import QuantizationConfig

        first, *others = {scheme.format for scheme in groups.values()}
        format = "mixed-precision" if others else first
        config = QuantizationConfig(
            config_groups=groups, format=format, quantization_status="compressed"
        )
        return config.model_dump(mode="json")

    def pack(self, name, weight):
        scheme = self._scheme(name)
        from compressed_tensors.compressors import BaseCompressor
        from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

        arguments, state, overall = scheme.weights, {"weight": weight}, None
        if arguments.strategy == "tensor_group":
            overall = state["weight_global_scale"] = generate_gparam(weight.min(), weight.max())
        rows, columns = weight.shape
        block = arguments.block_structure or (1, arguments.group_size or columns)
        if arguments.strategy == "tensor":
            block = rows, columns
        largest = torch.max_pool2d(weight.float().abs()[None], block, ceil_mode=True)[0]
        largest = largest.to(weight.dtype)
        scales, _ = calculate_qparams(-largest, largest, arguments, global_scale=overall)
        state["weight_scale"] = scales.view(1) if arguments.strategy == "tensor" else scales
        if (inputs := scheme.input_activations) and inputs.dynamic is not True:
            state["input_scale" if overall is None else "input_global_scale"] = torch.ones(1)
        compressor = BaseCompressor.get_value_from_registry(scheme.format)
        packed = compressor.compress(state, scheme)
        if arguments.type == "int":
            return packed, compressor.decompress(packed, scheme)["weight"]
        return packed, self.dequantize(name, packed)

    def dequantize(self, name, packed):
        """The library's `decompress` takes these steps in bfloat16."""
        arguments = self._scheme(name).weights
        from compressed_tensors.compressors.mx_utils import decompress_mx_scale
        from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
        from compressed_tensors.quantization.lifecycle.forward import dequantize

        values, scales = packed.get("weight"), packed["weight_scale"]
        if values is None:
            rows, row_bytes = packed["weight_packed"].shape
            values = unpack_fp4_from_uint8(packed["weight_packed"], rows, 2 * row_bytes)
        if scales.dtype == torch.uint8:
            scales = decompress_mx_scale(scales)
        overall = packed.get("weight_global_scale")
        return dequantize(values.float(), scales.float(), args=arguments, global_scale=overall)


class TransformersFp8:
    """DeepSeek's and Qwen's FP8. This packer leaves a matrix whole if its blocks do not fit."""

    granite = Awq.granite

    def __init__(self, block, **settings):
        self._settings = {"weight_block_size": block} | settings

    def _quantizer(self):
        from transformers import FineGrainedFP8Config

        return SimpleNamespace(quantization_config=FineGrainedFP8Config(**self._settings))

    def settings(self):
        return self._quantizer().quantization_config.to_dict()

    def pack(self, name, weight):
        from transformers.integrations.finegrained_fp8 import Fp8Quantize

        packed = Fp8Quantize(self._quantizer()).convert({"w.weight": weight})
        packed = {key.removeprefix("w."): tensor for key, tensor in packed.items()}
        return (packed, self.dequantize(name, packed)) if len(packed) > 1 else None

    def dequantize(self, name, packed):
        from transformers.integrations.finegrained_fp8 import Fp8Dequantize

        codes, scales = packed["weight"], packed["weight_scale_inv"]
        return Fp8Dequantize(self._quantizer())._dequantize_one(codes, scales, torch.float32)


def dequantize_gpt_oss(blocks, scales):
    """`[E, K, N]`, as transformers' model holds a stack."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    return convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)


@torch.no_grad()
def save_gpt_oss(folder, dtype=torch.float16, **sizes):
    """Saves random MXFP4 experts, and returns the same model in float32.

    Like the real model's, they are square, and their width is an odd multiple of 64.
    """
    sizes |= dict(hidden_size=192, intermediate_size=192, initializer_range=0.05)
    model = tiny_models.save(folder, "gpt_oss", dtype, **sizes).float()

    def pack(tensors):
        for name, stack in model.named_parameters():
            if stack.ndim == 3:
                experts, columns, rows = stack.shape
                blocks = random_bytes(experts, rows, columns // 32, 16)
                scales = random_bytes(experts, rows, columns // 32, low=119, high=123)
                stack.copy_(dequantize_gpt_oss(blocks, scales))
                del tensors[name]
                tensors |= {f"{name}_blocks": blocks, f"{name}_scales": scales}

    edit_tensors(pack)(folder)
    edit_config(quantization_config={"quant_method": "mxfp4"})(folder)
    return model
