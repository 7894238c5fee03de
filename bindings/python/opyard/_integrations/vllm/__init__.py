"""The plug-in behind `vllm serve MODEL --quantization opyard`.

vLLM builds the model and loads its unquantised tensors. Each quantised layer reads its rank's share
of the weights through `Checkpoint`, and holds it as a `Linear` or as `Experts`.
"""

import warnings
from functools import cache

NAME = "opyard"
CALLER = f"--quantization {NAME}"  # it starts the message of each error


@cache
def register() -> None:
    """The entry point. vLLM calls it in each of its processes, whether or not we were asked for."""
    try:
        from vllm.model_executor.layers.quantization import register_quantization_config

        from .config import OpyardConfig
    except ImportError as error:  # raising it would stop vLLM for those who do not use us too
        warnings.warn(f"opyard: its plug-in does not know this vLLM: {error}", stacklevel=1)
    else:
        register_quantization_config(NAME)(OpyardConfig)
