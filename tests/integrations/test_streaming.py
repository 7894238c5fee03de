"""Loading holds no more than the packed model, one layer, and a fixed allowance."""

import json
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from .. import tiny_models
from ..packers import Gptq, convert
from ..programs import python
from .test_models import NEEDS

pytestmark = [
    pytest.mark.needs(*NEEDS),
    pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc"),
]
# The first load brings in the code that the second needs. Every model is kept, so that each starts
# from the peak.
MEASURE = """
import re, opyard
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
models = []
for small, large in {pairs!r}:
    models.append(opyard.load_model(small))
    before = peak()
    models.append(model := opyard.load_model(large))
    print((peak() - before) / sum(t.nbytes for t in (*model.parameters(), *model.buffers())))
"""


def repeat_layers(small, large, layers):
    tensors, config = load_file(small / "model.safetensors"), (small / "config.json").read_bytes()
    large.mkdir()
    (large / "config.json").write_text(
        json.dumps(json.loads(config) | {"num_hidden_layers": layers})
    )
    save_file(
        {
            name.replace("layers.0.", f"layers.{layer}."): tensor.clone()
            for name, tensor in tensors.items()
            for layer in range(layers)
        },
        large / "model.safetensors",
    )


def small_and_large(folder, experts, packer=None):
    small = folder / "source"
    sizes = dict(hidden_size=512, intermediate_size=512, num_hidden_layers=1)
    tiny_models.save(small, "olmoe", torch.float16, **sizes, num_experts=experts)
    if packer:
        small = convert(small, folder, packer)[0]
    repeat_layers(small, folder / "large", 40)
    return str(small), str(folder / "large")


def test_forty_layers_cost_only_their_packed_size(tmp_path):
    pairs = [
        small_and_large(tmp_path / "rounded", 4),
        small_and_large(tmp_path / "stored", 16, Gptq(group_size=128)),
    ]
    done = python(MEASURE.format(pairs=pairs))
    assert done.returncode == 0, done.stderr
    rounded, stored = map(float, done.stdout.split())
    # Far less than a second copy of the weights, or a mapping of their file, would add.
    assert 0.8 < rounded < 1.25 and 0.8 < stored < 1.25
