"""The decoders that the runner knows: one shared layer, and a short file for each family."""
