"""A GEMM may choose its kernel by an address or a stride, but its workspace may not follow them."""

import pytest
import torch

import opyard

from ..harness import guard, strided
from ..ops import test_quantized_experts as experts
from ..ops import test_quantized_linear as linear
from ..packing import packed_for


def misaligned(tensor):
    """The same values, contiguous, one element past an aligned address."""
    return tensor.new_zeros(tensor.numel() + 1)[1:].view_as(tensor).copy_(tensor)


def workspace_size(target, arguments):
    _, values = guard(
        target.operator, packed_for(target, target.operator, arguments), target.device
    )
    return opyard.workspace_size(target.operator, **values, slot=target.slot)


@pytest.mark.operators("quantized_linear")
@pytest.mark.parametrize(("rows", "dtype"), [(3, torch.bfloat16), (70, torch.float16)], ids=str)
def test_a_dense_layer_with_a_misaligned_result(target, rows, dtype):
    aligned = linear.layer(rows, 132, 256, 128, bias=False, dtype=dtype)
    moved = aligned | {"out": misaligned(aligned["out"])}
    assert workspace_size(target, moved) == workspace_size(target, aligned)
    linear.check(target, moved)


@pytest.mark.operators("quantized_experts")
@pytest.mark.parametrize("move", [misaligned, strided])
@pytest.mark.parametrize("tokens", [1, 6, 150])
def test_an_expert_layer_with_misaligned_rows(target, tokens, move):
    aligned = experts.layer(tokens, 4, 2, 128, 128, (128, 128))
    moved = aligned | {name: move(aligned[name]) for name in ("input", "out")}
    assert workspace_size(target, moved) == workspace_size(target, aligned)
    experts.check(target, moved)
