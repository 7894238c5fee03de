"""The quantisation methods, one to a file, and the settings that choose among them."""

from collections.abc import Callable
from pathlib import Path

from ..files import read_json
from .auto_round import auto_round
from .awq import Awq
from .base import Method
from .compressed_tensors import CompressedTensors
from .fp8 import Fp8Method
from .gptq import Gptq
from .modelopt import ModelOpt
from .mxfp4 import Mxfp4Method
from .settings import Settings, one_of, require_unset

METHODS: dict[str, Callable[[Settings], Method]] = {
    "awq": Awq,
    "gptq": Gptq,
    "compressed-tensors": CompressedTensors,
    "auto-round": auto_round,
    "fp8": Fp8Method,
    "fbgemm_fp8": Fp8Method,
    "modelopt": ModelOpt,
    "mxfp4": Mxfp4Method,
}
MARKERS = Gptq.marker, CompressedTensors.marker
# Where AutoGPTQ, early AutoAWQ and ModelOpt keep their settings.
SETTINGS_FILES = "quantize_config.json", "quant_config.json", "hf_quant_config.json"
CONFIG_KEYS = "quantization_config", "compression_config"
OLDER_KEYS = {
    "w_bit": "bits",
    "wbits": "bits",
    "q_group_size": "group_size",
    "method": "quant_method",
}
OLDER_METHODS = {
    "intel/auto-round": "auto-round",
    "auto_round": "auto-round",
    "compressed_tensors": "compressed-tensors",
    "modelopt_fp4": "modelopt",
    "modelopt_mixed": "modelopt",
    "sparseml": "compressed-tensors",
}


def _with_current_keys(settings: Settings) -> Settings:
    settings = settings | settings.get("quantization", {})  # as ModelOpt nests them
    given = {key: value for key, value in settings.items() if value is not None}
    return {OLDER_KEYS[key]: given[key] for key in OLDER_KEYS if key in given} | given


def take_settings(config: Settings, folder: Path) -> Settings:
    """Removes the quantisation settings from `config`, and adds those of a file beside it."""
    places = [config.pop(key, None) for key in CONFIG_KEYS]
    inner: Settings = next(filter(None, places), {})
    # Early compressed-tensors nested them once more.
    inner = inner | inner.get("quantization_config", {})
    # A config.json that transformers wrote again may have lost keys that it does not know.
    paths = [folder / name for name in SETTINGS_FILES if (folder / name).exists()]
    outer = read_json(paths[0]) if paths else {}
    return _with_current_keys(outer) | _with_current_keys(inner)


def method_name(settings: Settings) -> str:
    # The tools' own files name no method.
    guess = "gptq"
    if "w_bit" in settings:
        guess = "awq"
    elif "quant_algo" in settings:
        guess = "modelopt"
    name = str(settings.get("quant_method", guess)).lower()
    return str(one_of({"quant_method": OLDER_METHODS.get(name, name)}, "quant_method", METHODS))


def method_for(settings: Settings) -> Method:
    # GPTQModel's ways of changing what a layer computes.
    require_unset(settings, "rotation", "adapter", "activation")
    return METHODS[method_name(settings)](settings)
