"""The program whose calls `stored/0.1.0/trace.json` records."""

import torch

import opyard

x = torch.ones(1, 32, dtype=torch.bfloat16)
weights = torch.empty(1, 1)
ids = torch.empty(1, 1, dtype=torch.int32)
opyard.rms_norm(x, x[0].clone(), 1e-6, x)
opyard.topk_softmax(torch.ones(1, 2), None, None, True, weights, ids, torch.empty_like(ids))

experts = opyard.Experts.quantize(torch.ones(2, 64, 32), torch.ones(2, 32, 32), 4, 32)
experts(x, weights, ids)
experts.state_dict()

linear = opyard.Linear.quantize(torch.ones(8, 32), None, 8, 32, slot=31)
linear(x)
