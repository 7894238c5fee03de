"""Presents a GGUF file as a config and tensors with the names that transformers uses."""
