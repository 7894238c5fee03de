"""`rms_norm` in Triton, at slot 1. Importing this file registers it, and running it tries it.

    python examples/triton_rms_norm.py
    pytest -p examples.triton_rms_norm tests/ops/test_rms_norm.py --slot 1

With TRITON_INTERPRET=1, Triton's interpreter runs it on the CPU.
"""

import os

import torch
import triton
import triton.language as tl

import opyard

PLATFORM, DEVICE = ("cpu", "cpu") if os.getenv("TRITON_INTERPRET") == "1" else ("nvidia", "cuda")
LONGEST_ROW = 2**16  # one program holds a whole row


@triton.jit
def normalize_row(x, weight, out, x_stride, width, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    values = tl.load(x + row * x_stride + columns, inside, other=0).to(tl.float32)
    scales = tl.load(weight + columns, inside, other=0).to(tl.float32)
    root_mean_square = tl.sqrt(tl.sum(values * values) / width + eps)
    tl.store(out + row * width + columns, values / root_mean_square * scales, inside)


@opyard.register_kernel("rms_norm", platform=PLATFORM, slot=1, capturable=True)
def rms_norm(input: torch.Tensor, weight: torch.Tensor, eps: float, out: torch.Tensor) -> None:
    # Opyard has checked the shapes, dtypes and devices, and that each row is contiguous.
    width = len(weight)
    if width > LONGEST_ROW:
        raise opyard.UnsupportedError(f"rms_norm: input: slot 1 takes rows up to {LONGEST_ROW}")
    if out.numel() == 0:
        return
    rows = input.reshape(-1, width)
    result = out if out.is_contiguous() else out.new_empty(out.shape)
    block = triton.next_power_of_2(width)
    normalize_row[(len(rows),)](rows, weight, result, rows.stride(0), width, eps, BLOCK=block)
    if result is not out:
        out.copy_(result)


if __name__ == "__main__":
    x, weight = torch.randn(4, 1000, device=DEVICE), torch.randn(1000, device=DEVICE)
    found = opyard.functional.rms_norm(x, weight, 1e-6, slot=1)
    expected = opyard.functional.rms_norm(x, weight, 1e-6)
    print(f"slot 1 is within {(found - expected).abs().max():.1e} of the default slot")
