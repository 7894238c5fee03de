"""Loading a checkpoint with a warm file cache: the time, and the host's memory."""

import resource
import time
from itertools import chain

import torch

from ..._checkpoints.files import weight_files
from ..._integrations.transformers.model import load_model
from ..report import Report


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def run(report: Report, device: torch.device, model: str, bit: int, group_size: int) -> None:
    for path in weight_files(model):
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass
    imports, start = peak_gb(), time.perf_counter()
    loaded = load_model(model, bit, group_size, device)
    seconds = time.perf_counter() - start
    held = sum(tensor.nbytes for tensor in chain(loaded.parameters(), loaded.buffers())) / 1e9
    figures = {"seconds": seconds, "model_gb": held, "imports_gb": imports, "peak_gb": peak_gb()}
    report.rows.append({"model": model, **figures})
