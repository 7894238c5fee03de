"""What the native module asks of the arrays' own framework."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any, Protocol

from .._native import layout_fields
from .build import INFERRED_DLPACK_DEVICES, KEYWORDS, LAYOUTS, POSITIONAL, TORCH_DEVICES
from .errors import ArgumentError, UnsupportedError

REFERENCE_SLOT = 31
DLPACK_CUDA, DLPACK_ROCM = 2, 10  # the devices for which DLPack says how to name a stream


class Array(Protocol):
    """A torch tensor, or any other DLPack array."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


def _is_torch_tensor(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def export(array: Any, stream: object = None) -> object:
    """A DLPack capsule, for an array that has no exchange table. `stream` is the call's."""
    if _is_torch_tensor(array):
        # This is torch before 2.10. Its `__dlpack__` refuses a parameter, and a device that is not
        # the current one. Plug-ins replace `to_dlpack`, so it is looked up at each call.
        return sys.modules["torch.utils.dlpack"].to_dlpack(array.detach())
    # The producer makes this stream wait for its own. Given none, it takes the default stream.
    options = {}
    handle = getattr(stream, "cuda_stream", stream)
    if (
        type(handle) is int
        and handle
        and array.__dlpack_device__()[0] in (DLPACK_CUDA, DLPACK_ROCM)
    ):
        options["stream"] = handle
    try:
        return array.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # DLPack's own recipe for producers older than 1.0
        return array.__dlpack__(**options)


def device_code(array: Any, exported: int) -> int:
    """For an array that was exported with a DLPack code that no platform of this build has.

    Some vendors' codes are only inferred, but torch's names for their devices are known.
    """
    if not _is_torch_tensor(array):
        return exported
    return INFERRED_DLPACK_DEVICES.get(array.device.type, exported)


def current_stream(like: Any, platform: str, index: int) -> object:
    """Never cached: a vendor's torch may queue its launches until its stream is asked for."""
    if not _is_torch_tensor(like):
        return 0
    return getattr(sys.modules["torch"], TORCH_DEVICES[platform]).current_stream(index)


def _as_torch_stream(operator: str, stream: Any, device: Any, runtime: Any) -> object:
    if isinstance(stream, runtime.Stream):
        return stream
    attribute = f"{device.type}_stream"
    handle = int(getattr(stream, attribute, stream))
    current = runtime.current_stream(device)
    if handle == getattr(current, attribute):
        return current
    if handle == 0:
        return runtime.default_stream(device)
    if not hasattr(runtime, "ExternalStream"):  # torch_npu's releases lack it
        raise UnsupportedError(
            f"{operator}: stream: this torch cannot take a handle for {device.type}; "
            f"pass the torch.{device.type}.Stream itself"
        )
    return runtime.ExternalStream(handle, device)


@contextmanager
def _queue_on(operator: str, stream: object, device: Any) -> Iterator[None]:
    """Makes the device current, and the call's stream too if it names one."""
    with ExitStack() as stack:
        if device.type != "cpu":  # host memory belongs to no stream
            runtime = getattr(sys.modules["torch"], device.type)
            # Triton launches on the current device, wherever its tensors are.
            stack.enter_context(runtime.device(device))
            if stream is not None:
                queue = _as_torch_stream(operator, stream, device, runtime)
                stack.enter_context(runtime.stream(queue))
        yield


def allocate(operator: str, like: Any, size: int, stream: object) -> object:
    if not _is_torch_tensor(like):
        raise ArgumentError(
            f"{operator}: workspace: pass {size} bytes on the device; only torch is asked for them"
        )
    # torch's allocator needs the stream that will use the memory. Two axes keep each under 2^31.
    with _queue_on(operator, stream, like.device):
        return like.new_empty((-(-size // 256), 256), dtype=sys.modules["torch"].uint8)


def decode_layout(token: int) -> Any:
    """What a layout's token says, as the references take it."""
    format, group_size, dtype, gated, reordered = layout_fields(token)
    layout = import_module("opyard._references.common.formats").Layout
    return layout(format, group_size, getattr(sys.modules["torch"], dtype), gated, reordered)


def _import_torch(operator: str, slot: int) -> Any:
    try:
        import torch
    except ImportError as error:
        raise UnsupportedError(f"{operator}: slot: {slot} needs torch, but {error}") from None
    return torch


def call_with_torch(
    function: Callable[..., object],
    operator: str,
    slot: int,
    values: dict[str, Any],
    stream: object,
) -> None:
    """Calls a kernel that is written in Python, with torch's view of the call's arguments."""
    torch = _import_torch(operator, slot)

    def as_torch(name: str, value: Any) -> Any:
        if name in LAYOUTS[operator]:
            return decode_layout(value)
        if isinstance(value, torch.Tensor):
            return value.detach()
        return torch.from_dlpack(value) if hasattr(value, "__dlpack__") else value

    arguments = {name: as_torch(name, value) for name, value in values.items()}
    device = arguments[POSITIONAL[operator][0]].device
    # Inference mode lets it write to any tensor, as a native kernel does.
    with (
        torch.inference_mode(),
        torch.autocast(device.type, enabled=False),
        _queue_on(operator, stream, device),
    ):
        function(**arguments)


def by_name(operator: str, values: tuple[Any, ...]) -> dict[str, Any]:
    return dict(zip(argument_names(operator), values, strict=True))


def argument_names(operator: str) -> list[str]:
    """In the order that the native module takes them."""
    return [*POSITIONAL[operator], *KEYWORDS[operator]]


def reference_of(operator: str) -> Callable[..., object]:
    module = import_module(f"opyard._references.{operator}.reference")
    function: Callable[..., object] = getattr(module, operator)
    return function


def run_reference(operator: str, values: tuple[Any, ...], stream: object) -> None:
    _import_torch(operator, REFERENCE_SLOT)  # before the reference imports it
    arguments = by_name(operator, values)
    call_with_torch(reference_of(operator), operator, REFERENCE_SLOT, arguments, stream)
