"""The program whose calls `stored/0.2.0/trace.json` records."""

from pathlib import Path

import opyard

FOLDERS = Path(__file__).parents[1] / "stored/0.2.0/folders"

# The activations are named, since the default depends on the CPU.
for name in "moe_mixed", "dense_mixed", "moe":
    llm = opyard.LLM(FOLDERS / name, activations=None, cache_tokens=256)
    llm.generate([[1, 2, 3]], max_tokens=3, temperature=1.0, repetition_penalty=1.1, seed=0)
