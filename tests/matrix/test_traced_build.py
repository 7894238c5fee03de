"""A build of what a workload was seen to call."""

import json

import pytest

from ..programs import (
    build,
    in_build,
    python,
)


@pytest.mark.needs("rms_norm", "moe_sum")
def test_a_debug_build_pruned_to_a_trace(tmp_path):
    workload = """
import opyard, torch
x, out = torch.ones(1, 2, 3), torch.zeros(1, 3)
opyard.rms_norm(out, x[0, 0], 1, out)
opyard.moe_sum(x, None, None, out, slot=31)
"""
    folder, selection = tmp_path / "a folder", tmp_path / "my ops.JSON"
    python(workload, OPYARD_TRACE=str(selection))
    assert json.loads(selection.read_text()) == {"rms_norm": [0], "moe_sum": [31]}
    table = build(folder, OPYARD_OPS=selection, WITH_TORCH="ON", CMAKE_BUILD_TYPE="Debug")
    assert "operator cpu moe_sum 31 rms_norm 0 --" in " ".join(table.split())
    assert b"topk_softmax" not in b"".join(path.read_bytes() for path in folder.glob("lib/*.so"))

    code = """
print(opyard.operators(), out.tolist())
for call in (
    lambda: opyard.moe_sum(x, None, None, out, slot=0),
    lambda: opyard.rms_norm(out, x[0, 0], -1, out),
    lambda: opyard.topk_softmax(),
    lambda: opyard.Experts.quantize(torch.ones(1, 64, 32), torch.ones(1, 32, 32), 4, 32),
):
    try:
        call()
    except opyard.Error as error:
        print(error)
"""
    assert in_build(folder, workload + code).stdout.splitlines() == [
        "['moe_sum', 'rms_norm'] [[2.0, 2.0, 2.0]]",
        "moe_sum: slot: 0 is not active on cpu, which has 31; OPYARD_OPS must select it",
        "rms_norm: eps: needs 0 <= eps <= 1e38, got eps = -1",
        "topk_softmax: is not in this build; add it to OPYARD_OPS",
        "pack_weights: is not in this build; add it to OPYARD_OPS",
    ]
