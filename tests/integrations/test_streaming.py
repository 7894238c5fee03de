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
# The first load brings in the code that the second needs.
MEASURE = """
import re, opyard
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
opyard.load_model({small!r})
before = peak()
model = opyard.load_model({large!r})
print(before, peak(), sum(t.nbytes for t in (*model.parameters(), *model.buffers())))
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


@pytest.mark.parametrize("quantised", [True, False])
def test_forty_layers_cost_only_their_packed_size(quantised, tmp_path):
    small = tmp_path / "source"
    sizes = dict(hidden_size=512, intermediate_size=512, num_hidden_layers=1)
    tiny_models.save(small, "olmoe", torch.float16, **sizes, num_experts=16 if quantised else 4)
    if quantised:
        small = convert(small, tmp_path, Gptq(group_size=128))[0]
    repeat_layers(small, tmp_path / "large", 40)
    done = python(MEASURE.format(small=str(small), large=str(tmp_path / "large")))
    assert done.returncode == 0, done.stderr
    before, peak, held = map(int, done.stdout.split())
    # Far less than a second copy of the weights, or a mapping of their file, would add.
    assert 0.8 * held < peak - before < 1.25 * held
