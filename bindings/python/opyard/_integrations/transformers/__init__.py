"""`load_model` and `register_experts`."""
