"""Calls recorded from vLLM on an H100. They are not in the repository."""

import json
import os
from pathlib import Path

import pytest
import torch
from safetensors import safe_open

import opyard

from ..harness import SPECS, reference, run
from ..targets import ROOT, Target, platform_of

VECTORS = Path(os.environ.get("OPYARD_VECTORS", ROOT / "../shared/vectors/vllm-0.20.2.safetensors"))


def recordings(operator):
    with safe_open(VECTORS, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in list(file.keys())}
        for case, scalars in file.metadata().items():
            if case.startswith(f"{operator}."):
                own = {
                    n.split(".")[-1]: t
                    for n, t in tensors.items()
                    if n.startswith(f"{case}.") and t.numel()
                }
                yield own | json.loads(scalars)


@pytest.mark.skipif(not VECTORS.exists(), reason="no recordings; OPYARD_VECTORS names their file")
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
