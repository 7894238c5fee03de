"""Importing this puts every operator in `torch.ops.opyard`, for `torch.compile` and `export`."""

from typing import Any as _Any

import torch as _torch

from . import _operators
from ._runtime.build import SCHEMAS as _SCHEMAS

_LIBRARY = _torch.library.Library("opyard", "DEF")
_OPS = _torch.ops.opyard

for _name, _schema in _SCHEMAS.items():
    _LIBRARY.define(_name + _schema)
    _LIBRARY.impl(_name, getattr(_operators, _name), "CompositeExplicitAutograd")
    # The caller owns the outputs, so a trace has no shape to infer.
    _torch.library.register_fake(f"opyard::{_name}", lambda *_, **__: None, lib=_LIBRARY)


def _current_operators() -> _Any:
    """torch's dispatcher costs microseconds a call, so it is used only while a graph is traced."""
    return _OPS if _torch.compiler.is_compiling() else _operators
