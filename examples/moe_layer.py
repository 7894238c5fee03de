"""A mixture-of-experts layer from Python: quantise the weights once, then route and run."""

import torch

import opyard

tokens, expert_count, hidden, inner = 4, 8, 256, 128
gate_up = torch.randn(expert_count, 2 * inner, hidden) / 16
down = torch.randn(expert_count, hidden, inner) / 16
experts = opyard.Experts.quantize(gate_up, down, bit=4, group_size=128)

x = torch.randn(tokens, hidden).bfloat16()
logits = torch.randn(tokens, expert_count)
routing_weights, ids, _ = opyard.functional.topk_softmax(logits, top_k=2, renormalize=True)
y = experts(x, routing_weights, ids)
print(y.shape)
