"""Each rank holds some of the experts, and answers its own prompt.

torchrun --standalone --nproc-per-node 2 examples/several_devices.py MODEL [cpu | cuda]
"""

import os
import sys

import torch
import torch.distributed as dist
from transformers import AutoTokenizer

import opyard

name, device = sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "cpu"
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl" if device == "cuda" else "gloo")
rank = dist.get_rank()

model = opyard.load_model(name, device=device, process_group=dist.group.WORLD)
tokenizer = AutoTokenizer.from_pretrained(name)
prompt = ["The capital of France is", "Water boils at"][rank % 2]
tokens = tokenizer(prompt, return_tensors="pt").input_ids.to(device)
# With synced_gpus, a rank that has finished goes on serving its experts to the others.
answer = model.generate(tokens, max_new_tokens=8, synced_gpus=True)
print(f"rank {rank}: {tokenizer.decode(answer[0])!r}\n", end="")
dist.destroy_process_group()
