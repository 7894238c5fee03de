"""The plug-in behind `vllm serve MODEL --quantization opyard`.

vLLM builds the model and loads its unquantised tensors. Each quantised layer reads its rank's share
of the weights through `Checkpoint`, and holds it as a `Linear` or as `Experts`.
"""

import warnings
from functools import cache

NAME = "opyard"
CALLER = f"--quantization {NAME}"  # the prefix of the plug-in's error messages


@cache
def register() -> None:
    """The entry point. vLLM calls it in every process, even without `--quantization opyard`."""
    try:
        from vllm.model_executor.layers.quantization import register_quantization_config

        from .config import OpyardConfig
    except ImportError as error:  # raising would also break vLLM for those who do not use Opyard
        warnings.warn(f"opyard: the plug-in does not support this vLLM: {error}", stacklevel=1)
    else:
        register_quantization_config(NAME)(OpyardConfig)
