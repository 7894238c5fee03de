"""Our results against vLLM's own.

The file beside this one holds the inputs and outputs of calls to vLLM 0.20.2's kernels on an H100.
Its tensors are named OPERATOR.CASE.ARGUMENT, and its metadata has each case's attributes as JSON.
To keep it small, the GEMM's weights and results are cut to the first 32 of their 128 outputs.
"""

import json
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from safetensors import safe_open

from ..harness import Refused, reference, run

VECTORS = Path(__file__).with_name("vllm-0.20.2.safetensors")
FLOAT32_ERROR = 2 * torch.finfo(torch.float32).eps


def recordings(operator):
    with safe_open(VECTORS, "pt") as file:
        for case, attributes in file.metadata().items():
            if case.startswith(f"{operator}."):
                names = [name for name in list(file.keys()) if name.startswith(f"{case}.")]
                tensors = {name.split(".")[-1]: file.get_tensor(name) for name in names}
                yield tensors | json.loads(attributes)


def compare(target, recorded):
    found, exact = run(target, target.operator, recorded), reference(target.operator, recorded)
    for name, ours in found.items():
        theirs = recorded[name]
        if not ours.is_floating_point():
            assert torch.equal(ours, theirs)
            continue
        eps, size = torch.finfo(ours.dtype).eps, exact[name].norm()
        their_error = (theirs - exact[name]).norm()
        assert their_error < 4 * eps * size, "our meaning is not the provider's"
        allowed = max(their_error, FLOAT32_ERROR * size) + target.tolerance * eps * size
        assert (ours - exact[name]).norm() <= allowed


@pytest.mark.operators("topk_softmax", "moe_wna16_gemm", "awq_marlin_repack", "gptq_marlin_repack")
def test_we_agree_within_the_providers_own_error(target):
    if target.is_linked:
        pytest.skip("it is the provider")
    served = 0
    for recorded in recordings(target.operator):
        with suppress(Refused):
            compare(target, recorded)
            served += 1
    assert served > 0
