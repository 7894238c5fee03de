"""What the native module asks of the arrays' own framework."""

import sys
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any, Protocol

from .._native import layout_fields
from .build import KEYWORDS, LAYOUTS, POSITIONAL, TORCH_DEVICES
from .errors import ArgumentError, UnsupportedError


class Array(Protocol):
    """A torch tensor, or any other DLPack array."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


def export(array: Any) -> object:
    try:
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:  # DLPack's own recipe for producers older than 1.0
        return array.__dlpack__()


def current_stream(like: Any, platform: str, index: int) -> object:
    """Asked at every call: a plug-in may hold launches back until its stream is asked for."""
    torch = sys.modules.get("torch")
    if not (torch and isinstance(like, torch.Tensor)):
        return 0
    return getattr(torch, TORCH_DEVICES[platform]).current_stream(index)


def _queue_on(stream: int | None, device: Any) -> AbstractContextManager[object]:
    if stream is None or device.type == "cpu":  # host memory belongs to no stream
        return nullcontext()
    runtime = sys.modules["torch"].get_device_module(device)
    queue = runtime.ExternalStream(stream, device) if stream else runtime.default_stream(device)
    return runtime.stream(queue)  # type: ignore[no-any-return]


def allocate(operator: str, like: Any, size: int, stream: int | None) -> object:
    torch = sys.modules.get("torch")
    if not (torch and isinstance(like, torch.Tensor)):
        raise ArgumentError(
            f"{operator}: workspace: pass {size} bytes on the device; only torch is asked for them"
        )
    # torch reuses freed memory on the stream that took it. Rows keep each axis under 2^31.
    with _queue_on(stream, like.device):
        return like.new_empty((-(-size // 256), 256), dtype=torch.uint8)


def decode_layout(token: int) -> Any:
    """What a layout's token says, as the references take it."""
    format, group_size, dtype, gated, reordered = layout_fields(token)
    layout = import_module("opyard._references.common.formats").Layout
    return layout(format, group_size, getattr(sys.modules["torch"], dtype), gated, reordered)


def run_reference(operator: str, values: tuple[Any, ...], stream: int | None) -> None:
    try:
        import torch
        from torch.utils.dlpack import from_dlpack
    except ImportError as error:
        raise UnsupportedError(f"{operator}: slot: 31 needs torch, but {error}") from None

    def as_torch(name: str, value: Any) -> Any:
        if name in LAYOUTS[operator]:
            return decode_layout(value)
        if isinstance(value, torch.Tensor):
            return value.detach()
        return from_dlpack(value) if hasattr(value, "__dlpack__") else value

    module = import_module(f"opyard._references.{operator}.reference")
    names = [*POSITIONAL[operator], *KEYWORDS[operator]]
    arguments = {name: as_torch(name, value) for name, value in zip(names, values, strict=True)}
    device = arguments[names[0]].device
    # Inference mode lets us write to any tensor, as a native kernel does.
    with (
        torch.inference_mode(),
        torch.autocast(device.type, enabled=False),
        _queue_on(stream, device),
    ):
        getattr(module, operator)(**arguments)
