"""Everything that `Checkpoint` needs of a GGUF file."""

import math
import os

import torch
from torch import Tensor

from ..._runtime.errors import speaking_as
from .config import read_config
from .container import FLOAT_DTYPES, Container, read_weights
from .generation import generation_config
from .rope import DIVISORS
from .tensors import GgufTensors

SAMPLE_SIZE = 1024
# These are never cast to the model's dtype.
KEPT_IN_FLOAT32 = DIVISORS, "exp_probs_b.bias"


class GgufModel:
    def __init__(self, source: str | os.PathLike[str]) -> None:
        container = Container(source)
        self.path, self.metadata = container.path, container.metadata
        with speaking_as(f"cannot read {self.path}"):
            self.config = read_config(container)
            self.generation_config = generation_config(container.metadata)
            self.tensors = GgufTensors(container, self.config)
        self.config["dtype"] = "float16" if _needs_float16(container) else "bfloat16"


def _holds(dtype: torch.dtype, values: Tensor) -> bool:
    return torch.equal(values.to(dtype).to(values.dtype), values)


def _needs_float16(container: Container) -> bool:
    """Whether some floats keep their values in float16, but not in bfloat16.

    The types do not tell, since a bfloat16 model is usually stored as F16 and F32. Such a model
    must run in bfloat16, because its activations may overflow float16.
    """
    for tensor in container.tensors.values():
        if tensor.type.name in FLOAT_DTYPES and not tensor.name.endswith(KEPT_IN_FLOAT32):
            sample = read_weights(tensor, 0, min(SAMPLE_SIZE, math.prod(tensor.shape)))
            if not _holds(torch.bfloat16, sample) and _holds(torch.float16, sample):
                return True
    return False
