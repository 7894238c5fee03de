"""A vendor's torch plug-in: every tensor claims to be on its second device."""

import ctypes
from types import SimpleNamespace

import torch
from torch.utils.dlpack import to_dlpack

# The vendor's own DLPack code, torch module and stream attribute.
PLUGINS = {
    "iluvatar": (2, "cuda", "cuda_stream"),
    "metax": (2, "cuda", "cuda_stream"),
    "hygon": (10, "cuda", "cuda_stream"),
    "moore": (12, "musa", "musa_stream"),
    "cambricon": (12, "mlu", "mlu_stream"),
    "ascend": (12, "npu", "npu_stream"),
}

pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def exporter(code):
    """A `to_dlpack` that puts every tensor on the second device of this DLPack code."""

    def export(tensor):
        capsule = to_dlpack(tensor)
        place = pointer_in(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
        (ctypes.c_int32 * 2).from_address(place)[:] = code, 1
        return capsule

    return export


def plug_in(platform):
    """The runtime's current device is 0, so each call needs its device guard and its stream."""
    code, module, attribute = PLUGINS[platform]

    def current_stream(index):
        return SimpleNamespace(**{attribute: 100 + index})

    # As on torch before 2.10, there is no exchange table. torch_npu replaces this function too.
    torch.Tensor.__dlpack_c_exchange_api__ = None
    torch.utils.dlpack.to_dlpack = exporter(code)
    vars(torch).setdefault(module, SimpleNamespace()).current_stream = current_stream
