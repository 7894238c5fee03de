"""What a server does to a library: threads, forks, endless shapes, and running out of memory."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import opyard

from ..ops import test_quantized_experts
from ..packing import packed_for
from ..programs import output
from ..targets import on

pytestmark = pytest.mark.needs("rms_norm", "fused_experts", "topk_softmax")
LAYER = """
import opyard, torch
def ones(*shape, dtype=torch.bfloat16):
    return torch.ones(shape, dtype=dtype, device="%s")
experts = opyard.Experts.quantize(ones(2, 64, 32), ones(2, 32, 32), 4, 32)
def layer(tokens=1, top_k=1):
    return experts(ones(tokens, 32), ones(tokens, top_k), ones(tokens, top_k, dtype=torch.int32))
def status(name):
    return 1024 * int(open("/proc/self/status").read().split(name + ":")[1].split()[0])
"""


def printed(code, **environment):
    return output(sys.executable, "-c", code, **environment)


def test_threads_change_no_bit():
    experts = opyard.Experts.quantize(torch.randn(4, 512, 256), torch.randn(4, 256, 256))
    call = torch.randn(50, 256).bfloat16(), torch.rand(50, 2), torch.randint(4, (50, 2))

    def with_threads(threads):
        torch.set_num_threads(threads)
        return experts(*call)

    before = torch.get_num_threads()
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(with_threads, [1, 2, 3, 7] * 3)
    torch.set_num_threads(before)
    assert all(torch.equal(first, other) for other in others)


def test_eight_threads_share_the_first_use(device):
    code = f"""
import opyard, threading, torch
from concurrent.futures import ThreadPoolExecutor
from opyard._nn.devices import platform_of
start, slots = threading.Barrier(8), opyard.slots("rms_norm", platform_of(torch.device("{device}")))
def call(number):
    x = torch.ones(64, 128, device="{device}")
    weight = x[0] * number
    start.wait()
    opyard.rms_norm(x, weight, 0, x, slot=slots[number % len(slots)])
    return round(x.mean().item(), 3)
print(*ThreadPoolExecutor(8).map(call, range(8)))
"""
    assert printed(code) == "0.0 1.0 2.0 3.0 4.0 5.0 6.0 7.0\n"


def test_a_forked_child_can_call():
    code = """
import os, signal, numpy, opyard
x = numpy.ones((512, 512), 'f')
call = lambda: opyard.rms_norm(x, x[0] + 1, 0, x)
call()
if os.fork() == 0:
    signal.alarm(20)
    call()
    os._exit(int(x[-1, -1]))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert printed(code, OMP_NUM_THREADS="2") == "3\n"


def test_a_long_kernel_lets_other_threads_run():
    x, weight = np.ones((2048, 2048), np.float32), np.ones(2048, np.float32)
    opyard.rms_norm(x, weight, 0, x)
    ready, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(ready.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only the call can hand the GIL over
    try:
        other.start()
        ready.set()
        for _ in range(1000):
            if not ran:
                opyard.rms_norm(x, weight, 0, x)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_distinct_shapes_leave_nothing_behind(device):
    code = """
x, weight = ones(400, 250), ones(250)
for _ in range(2):
    opyard.rms_norm(x, weight, 0, x), layer(1000, 1), layer(1, 1)
before = status("VmRSS")
for width in range(1, 251):
    columns, part = x[:, :width], weight[:width]
    for rows in range(1, 401):
        corner = columns[:rows]
        opyard.rms_norm(corner, part, 0, corner)
for tokens in range(1000):
    layer(tokens)
print(status("VmRSS") - before)
"""
    # A GPU loads each kernel on its first use, so there the shapes must all be met once before.
    warm = "[layer(tokens) for tokens in range(0, 1000, 3)]\n" * (device.type != "cpu")
    assert int(printed(LAYER % device + warm + code)) < 5_000_000


def test_calls_still_work_after_memory_runs_out(device):
    code = f"""
import resource
before = layer(1000)
tokens, top_k = 1 << 15, 1 << 10
routes = ones(tokens, top_k), ones(tokens, top_k, dtype=torch.int32)
x, out = ones(tokens, 32), ones(tokens, 32)
if "{device.type}" == "cpu":
    resource.setrlimit(resource.RLIMIT_AS, [status("VmSize") + (1 << 27)] * 2)
else:
    torch.get_device_module(x.device).set_per_process_memory_fraction(0.01)
try:
    experts(x, *routes, out=out)
except (MemoryError, torch.OutOfMemoryError) as error:
    print("out of memory:", out.unique().item())
print(before.all().item() and torch.equal(layer(1000), before))
"""
    assert printed(LAYER % device + code) == "out of memory: 1.0\nTrue\n"


@pytest.mark.operators("quantized_experts")
def test_the_workspace_is_linear_in_tokens(target):
    layer = test_quantized_experts.layer(40960, experts=16, top_k=8, hidden=256, inner=128)
    layer = on(target.device, packed_for(target, target.operator, layer))

    def size(tokens):
        rows = {name: layer[name][:tokens] for name in ("input", "topk_weights", "topk_ids", "out")}
        return opyard.workspace_size(target.operator, **layer | rows, slot=target.slot)

    assert size(40960) <= 10.01 * size(4096)


def choose(experts, top_k, device, slot):
    with device:
        logits, ids = torch.arange(experts).float()[None], torch.empty(1, top_k).int()
        opyard.topk_softmax(
            logits / experts, None, None, True, ids.float(), ids, ids + 0, slot=slot
        )
    return ids[0].tolist()


@pytest.mark.parametrize("slot", [0, 31])
def test_the_limits_are_reached_and_not_passed(slot, device):
    assert choose(2**16, 1024, device, slot) == list(range(2**16))[:-1025:-1]
    with pytest.raises(opyard.ArgumentError, match=r"gating_output: needs E <= 2 ?\*\* ?16"):
        choose(2**16 + 1, 1, device, slot)
    with pytest.raises(opyard.ArgumentError, match="topk_weights: needs top_k <= 1024"):
        choose(2048, 1025, device, slot)
    x, weight = torch.full([2] * 6, 3.0, device=device), torch.ones(2, device=device)
    opyard.rms_norm(x, weight, 0, x, slot=slot)
    assert x.unique().tolist() == pytest.approx([1])
    with pytest.raises(opyard.ArgumentError, match="input: has 7 axes"):
        opyard.rms_norm(x[None], weight, 0, x[None], slot=slot)
