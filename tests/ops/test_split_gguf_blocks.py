import pytest
import torch

from ..harness import check, run, strided
from ..weights import random_bytes

OPERATOR = "split_gguf_blocks"
# The bytes of a block, and the last size of each output.
KINDS = {
    "q4_0": (18, {"qweight": 16, "scales": 1}),
    "q4_k": (144, {"qweight": 128, "scales": 2, "minimums": 2, "subscales": 8, "subminimums": 8}),
    "q6_k": (210, {"qweight": 256, "scales": 2, "subscales": 16}),
}


def splitting(kind, *shape):
    size, outputs = KINDS[kind]
    arguments = {"blocks": random_bytes(*shape, size), "kind": kind}
    for name, width in outputs.items():
        dtype = torch.float16 if name in ("scales", "minimums") else torch.uint8
        arguments[name] = torch.empty(*shape, width, dtype=dtype)
    return arguments


def example():
    return splitting("q4_k", 2, 3, 2)


@pytest.mark.smoke
def test_known_values(target):
    arguments = splitting("q4_0", 1, 1, 1)
    arguments["blocks"][0, 0, 0] = torch.tensor([0, 0x3C, 0x21, 0x43, *[0] * 14])
    found = run(target, OPERATOR, arguments)
    assert found["scales"].item() == 1
    assert found["qweight"].flatten().tolist() == [0x31, *[0] * 7, 0x42, *[0] * 7]


@pytest.mark.parametrize("kind", KINDS)
def test_random_bytes(target, kind):
    arguments = splitting(kind, 2, 101, 12)
    check(target, OPERATOR, arguments | {"blocks": strided(arguments["blocks"])})
