"""Measures the time and the peak host memory of loading a checkpoint, with a warm file cache."""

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
    imports_gb, start = peak_gb(), time.perf_counter()
    loaded = load_model(model, bit, group_size, device)
    seconds = time.perf_counter() - start
    model_gb = sum(tensor.nbytes for tensor in chain(loaded.parameters(), loaded.buffers())) / 1e9
    figures = {
        "seconds": seconds,
        "model_gb": model_gb,
        "imports_gb": imports_gb,
        "peak_gb": peak_gb(),
    }
    report.rows.append({"model": model, **figures})
