"""What each rank runs for test_parallel.py: `python -m tests.integrations.ranks FOLDER RANK`."""

import io
import os
import runpy
import sys
from contextlib import redirect_stdout
from datetime import timedelta
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
import torch.distributed as dist

import opyard
from opyard._checkpoints.tensors import TensorFiles

folder, rank = Path(sys.argv[1]), int(sys.argv[2])
tokens, prompts, batches = torch.load(folder / "inputs.pt")
found = {"read": [], "logits": {}}


def joining(store):
    """`init_process_group` with what torchrun would put in the environment."""
    meeting = {"init_method": (folder / store).as_uri(), "timeout": timedelta(minutes=10)}
    return partial(dist.init_process_group, world_size=2, rank=rank, **meeting)


with (
    patch.object(dist, "init_process_group", joining("example-store")),
    patch.object(sys, "argv", ["example", str(folder / "packed")]),
    redirect_stdout(io.StringIO()) as printed,
):
    runpy.run_path("examples/several_devices.py")
found["example"] = printed.getvalue()
joining("store")("gloo")


def read(files, name, shape, dtypes, row=None, original=TensorFiles.read):
    found["read"].append((name, row))
    return original(files, name, shape, dtypes, row)


TensorFiles.read = read
with torch.inference_mode():
    for name in "stacked", "packed":
        model = opyard.load_model(folder / name, 8, 32, process_group=dist.group.WORLD)
        found["logits"][name] = model(tokens[rank]).logits
    experts = model.model.layers[0].mlp.experts
    found["held"] = experts.local.down.experts
    found["layer"] = [experts(*batch[rank]) for batch in batches]
    found["generated"] = model.generate(
        prompts[rank], max_new_tokens=3 + 4 * rank, synced_gpus=True
    )
    dist.barrier()
    torch.save(found, folder / f"rank{rank}.pt")
    if rank == 1:
        os._exit(9)
    model(tokens[rank])
