"""Calls that only the widened checks of test_new_dtype.py let through to the kernels."""

import pytest
import torch

import opyard

from ..harness import cases_of, guard
from ..packing import packed_for
from ..targets import SPECS

# For each operator, the tensors whose dtype a kernel chooses by, and a dtype that it does not know.
FLOATS, INDICES = torch.int32, torch.float32
UNKNOWN_DTYPES = {
    "rms_norm": {"input": FLOATS},
    "fused_add_rms_norm": {"input": FLOATS},
    "silu_and_mul": {"input": FLOATS},
    "moe_sum": {"input": FLOATS, "topk_ids": INDICES},
    "topk_softmax": {"gating_output": FLOATS, "topk_indices": INDICES},
    "moe_align_block_size": {"topk_ids": INDICES},
    "moe_wna16_gemm": {"input": FLOATS},
    "quantized_experts": {"topk_weights": FLOATS, "topk_ids": INDICES},
}


@pytest.mark.operators(*UNKNOWN_DTYPES)
def test_a_kernel_refuses_a_dtype_that_it_does_not_know(target):
    operator = target.operator
    for name, dtype in UNKNOWN_DTYPES[operator].items():
        arguments = packed_for(target, operator, cases_of(operator).example())
        for tensor in SPECS[operator].tensors:
            if name in (tensor.name, tensor.like) and arguments.get(tensor.name) is not None:
                arguments[tensor.name] = arguments[tensor.name].to(dtype)
        tensors, values = guard(operator, arguments, target.device)
        with pytest.raises(opyard.UnsupportedError, match=f"^{operator}: this kernel reads "):
            getattr(opyard, operator)(**values, slot=target.slot)
        assert all(tensor.is_unchanged() for tensor in tensors.values()), name
