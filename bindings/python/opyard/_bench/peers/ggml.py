"""llama.cpp's expert layer: Q4_0 in ggml's interleaved layout, its fastest 4-bit path."""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from itertools import count
from typing import Any

import torch
from torch import Tensor

from ..._references.common.wna16 import Weights
from ..._runtime.errors import ArgumentError, UnsupportedError
from ..workload import GROUP_SIZE, Batch, Layer

TYPES = {torch.float32: 0, torch.int32: 26}
Q4_0, Q4_0_BLOCK = 2, 32
_SILENCE = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)(lambda *message: None)


class _InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class Library:
    """Exposes ggml's C functions as methods. Every integer or pointer is passed as 64 bits."""

    def __init__(self, path: str) -> None:
        try:
            self._library = ctypes.CDLL(path)
            self.backend = self.backend_cpu_init()
        except (OSError, AttributeError) as error:
            raise ArgumentError(f"bench: --ggml: {error}") from None
        if not (self._library.ggml_cpu_has_avx2() or self._library.ggml_cpu_has_neon()):
            raise UnsupportedError(
                f"bench: {path} was built without AVX2 or NEON, so it is not a fair peer"
            )
        self.log_set(_SILENCE, None)
        self.backend_cpu_set_n_threads(self.backend, torch.get_num_threads())
        name = b"ggml_backend_dev_get_extra_bufts"
        address = self.backend_reg_get_proc_address(self.backend_cpu_reg(), name)
        buffer_types = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), c_void_p)(address)(None)
        for buffer_type in (buffer_types[i] for i in count()):
            if not buffer_type:
                raise UnsupportedError(f"bench: {path} was built without GGML_CPU_REPACK")
            if c_char_p(self.backend_buft_name(buffer_type)).value == b"CPU_REPACK":
                self.interleaved = buffer_type
                break

    def __getattr__(self, name: str) -> Any:
        function = getattr(self._library, f"ggml_{name}")
        function.restype = c_int if name == "backend_graph_compute" else c_void_p
        return lambda *values: function(*(c_int64(v) if isinstance(v, int) else v for v in values))


def _blocks(weights: Weights) -> Tensor:
    """Converts to Q4_0 blocks: a float16 scale, then 16 bytes. Byte j holds codes j and j + 16."""
    halves = weights.qweight.unflatten(-1, (-1, 2, 8))
    low, high = halves[..., 0, :], halves[..., 1, :]
    values = torch.stack([low & 15 | high << 4, low >> 4 | high & 0xF0], -1).flatten(-2)
    scales = weights.scales.half().repeat_interleave(GROUP_SIZE // Q4_0_BLOCK, -1)
    return torch.cat([scales[..., None].view(torch.uint8), values], -1)


class Ggml:
    weighted = True

    def __init__(self, library: Library, cleanup: ExitStack, layer: Layer) -> None:
        self._ggml, self._cleanup = library, cleanup
        # Q4_0 has no zero points.
        self.layer = Layer(layer.gate_up._replace(qzeros=None), layer.down._replace(qzeros=None))
        self._gate_up, self._down = self._upload(layer.gate_up), self._upload(layer.down)

    def _context(self) -> int:
        context: int = self._ggml.init(_InitParams(1 << 18, None, True))
        self._cleanup.callback(self._ggml.free, context)
        return context

    def _upload(self, weights: Weights) -> int:
        ggml, context, blocks = self._ggml, self._context(), _blocks(weights)
        experts, rows, row_bytes = weights.qweight.shape
        tensor: int = ggml.new_tensor_3d(context, Q4_0, 2 * row_bytes, rows, experts)
        buffer = ggml.backend_alloc_ctx_tensors_from_buft(context, ggml.interleaved)
        self._cleanup.callback(ggml.backend_buffer_free, buffer)
        ggml.backend_tensor_set(tensor, blocks.data_ptr(), 0, blocks.nbytes)
        return tensor

    def bind(self, batch: Batch) -> Callable[[], Tensor]:
        ggml, context = self._ggml, self._context()
        (tokens, hidden), top_k = batch.x.shape, batch.topk_ids.shape[1]

        def borrow(node: int, tensor: Tensor) -> int:
            buffer = ggml.backend_cpu_buffer_from_ptr(tensor.data_ptr(), tensor.nbytes)
            self._cleanup.callback(ggml.backend_buffer_free, buffer)
            ggml.backend_tensor_alloc(buffer, node, tensor.data_ptr())
            return node

        def leaf(tensor: Tensor, *sizes: int) -> int:
            return borrow(ggml.new_tensor_3d(context, TYPES[tensor.dtype], *sizes), tensor)

        x = leaf(batch.x_float32, hidden, 1, tokens)
        ids = leaf(batch.topk_ids, top_k, tokens, 1)
        gated = ggml.swiglu(context, ggml.mul_mat_id(context, self._gate_up, x, ids))
        routes = ggml.mul_mat_id(context, self._down, gated, ids)
        routes = ggml.mul(context, routes, leaf(batch.topk_weights, 1, top_k, tokens))
        total, *others = (
            ggml.view_2d(context, routes, hidden, tokens, 4 * hidden * top_k, 4 * hidden * rank)
            for rank in range(top_k)
        )
        for other in others:
            total = ggml.add(context, total, other)
        out = torch.empty_like(batch.x_float32)
        graph = ggml.new_graph(context)
        ggml.build_forward_expand(graph, borrow(total, out))
        buffer = ggml.backend_alloc_ctx_tensors(context, ggml.backend)
        self._cleanup.callback(ggml.backend_buffer_free, buffer)
        compute = ggml.backend_graph_compute

        def call() -> Tensor:
            compute(ggml.backend, graph)
            return out

        return call
