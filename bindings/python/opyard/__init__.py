"""LLM inference operators for many platforms, behind one set of signatures."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._operators import *  # noqa: F403
from ._runtime.catalog import formats as formats
from ._runtime.catalog import max_workspace_size as max_workspace_size
from ._runtime.catalog import operators as operators
from ._runtime.catalog import platforms as platforms
from ._runtime.catalog import slots as slots
from ._runtime.catalog import workspace_size as workspace_size
from ._runtime.errors import ArgumentError as ArgumentError
from ._runtime.errors import DeviceError as DeviceError
from ._runtime.errors import Error as Error
from ._runtime.errors import UnsupportedError as UnsupportedError
from ._runtime.user_kernels import register_kernel as register_kernel
from ._runtime.version import __version__ as __version__

if _TYPE_CHECKING:
    from . import functional as functional
    from ._checkpoints.checkpoint import Checkpoint as Checkpoint
    from ._engine.llm import LLM as LLM
    from ._integrations.transformers.model import load_model as load_model
    from ._integrations.transformers.register import refresh_experts as refresh_experts
    from ._integrations.transformers.register import register_experts as register_experts
    from ._nn.experts import Experts as Experts
    from ._nn.linear import Linear as Linear
else:
    # These need torch, which `import opyard` must not load.
    _LAZY = {
        "Checkpoint": "._checkpoints.checkpoint",
        "Experts": "._nn.experts",
        "LLM": "._engine.llm",
        "Linear": "._nn.linear",
        "load_model": "._integrations.transformers.model",
        "refresh_experts": "._integrations.transformers.register",
        "register_experts": "._integrations.transformers.register",
    }

    def __getattr__(name: str) -> object:
        if name == "functional":
            return _import_module(".functional", __name__)
        if name not in _LAZY:
            raise AttributeError(f"module 'opyard' has no attribute {name!r}")
        return getattr(_import_module(_LAZY[name], __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY, "functional"})
