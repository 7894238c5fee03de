"""The torch modules: `Experts`, `Linear` and their packed weights."""
