"""Our results against vLLM's own.

The file beside this one holds the inputs and outputs of calls to vLLM 0.20.2's kernels on an H100.
Its tensors are named OPERATOR.CASE.ARGUMENT, and its metadata has each case's attributes as JSON.
To keep it small, the GEMM's weights and results are cut to the first 32 of their 128 outputs.
"""

import json
from pathlib import Path

import pytest
import torch
from safetensors import safe_open

import opyard

from ..harness import SPECS, reference, run
from ..targets import Target, platform_of

VECTORS = Path(__file__).with_name("vllm-0.20.2.safetensors")


def recordings(operator):
    with safe_open(VECTORS, "pt") as file:
        for case, attributes in file.metadata().items():
            if case.startswith(f"{operator}."):
                names = [name for name in list(file.keys()) if name.startswith(f"{case}.")]
                tensors = {name.split(".")[-1]: file.get_tensor(name) for name in names}
                yield tensors | json.loads(attributes)


@pytest.mark.parametrize(
    "operator", ["topk_softmax", "moe_wna16_gemm", "awq_marlin_repack", "gptq_marlin_repack"]
)
@pytest.mark.parametrize("slot", [0, 31])
def test_we_agree_within_the_providers_own_error(operator, slot, device):
    platform = platform_of(device)
    if slot not in opyard.slots(operator, platform):
        pytest.skip(f"{operator} has no slot {slot} on {platform} in this build")
    cases = list(recordings(operator))
    assert cases
    for recorded in cases:
        found = run(Target(operator, platform, device, slot), operator, recorded)
        exact = reference(operator, recorded)
        for name in (output.name for output in SPECS[operator].outputs):
            ours, theirs = found[name], recorded[name]
            if not ours.is_floating_point():
                assert torch.equal(ours, theirs)
                continue
            eps, size = torch.finfo(ours.dtype).eps, exact[name].norm()
            their_error = (theirs - exact[name]).norm()
            assert their_error < 4 * eps * size, "our meaning is not the provider's"
            assert (ours - exact[name]).norm() <= max(their_error, 2.4e-7 * size)
