"""Measures the host's overhead for one tiny call from Python."""

from functools import partial
from timeit import Timer
from typing import Any

import torch

from ..._nn.devices import platform_of
from ..._nn.experts import Experts
from ..._operators import topk_softmax
from ..._runtime.catalog import operators, slots
from ..._runtime.errors import DeviceError
from ..report import Report
from ..timing import interleaved_medians
from ..workload import Batch, Layer, Model

MODEL, LINKED, ROUNDS = Model("tiny", 8, 2, 128, 128), 16, 101
OURS = "topk_softmax(logits, None, None, False, weights, ids, places%s)"


def run(report: Report, device: torch.device) -> None:
    batch = Batch(MODEL, 1, device)
    logits, weights, ids = batch.logits.float(), batch.topk_weights, batch.topk_ids
    places = torch.empty_like(ids)
    names: dict[str, Any] = {"topk_softmax": topk_softmax, "torch": torch}
    names |= {"logits": logits, "weights": weights, "ids": ids, "places": places}
    statements = {"opyard.topk_softmax": OURS % "", "torch.softmax": "torch.softmax(logits, -1)"}
    if LINKED in slots("topk_softmax", platform_of(device)):
        topk_softmax(logits, None, None, False, weights, ids, places, slot=LINKED)  # loads vLLM
        names["provider"] = provider = torch.ops._moe_C.topk_softmax
        arguments = ["weights", "ids", "places", "logits", "False"]
        arguments += ["None"] * (len(provider.default._schema.arguments) - len(arguments))
        statements[f"opyard.topk_softmax, slot {LINKED}"] = OURS % f", slot={LINKED}"
        statements["torch.ops._moe_C.topk_softmax"] = f"provider({', '.join(arguments)})"
    # Skip this on the CPU, where the kernel's own time would hide the overhead.
    if device.type != "cpu" and "fused_experts" in operators():
        layer = Layer.random(MODEL, device)
        names |= {"experts": Experts(layer.gate_up, layer.down), "x": batch.x}
        statements["opyard.Experts"] = "experts(x, weights, ids)"

    # On an accelerator, make few enough calls that its launch queue never fills.
    calls = 10_000 if device.type == "cpu" else 50

    def microseconds(timer: Timer) -> float:
        torch.get_device_module(device).synchronize()
        return timer.timeit(calls) / calls * 1e6

    timers = {
        k: partial(microseconds, Timer(code, globals=names)) for k, code in statements.items()
    }
    times = interleaved_medians(timers, ROUNDS, logits.normal_)
    if not torch.allclose(weights, logits.softmax(-1).topk(MODEL.top_k).values):
        raise DeviceError("bench: topk_softmax's result is wrong")
    report.setting["logits"] = f"1 x {MODEL.experts} float32, top {MODEL.top_k}"
    report.rows += [{"call": name, "host_us": time} for name, time in times.items()]
