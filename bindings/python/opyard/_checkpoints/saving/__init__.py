"""Writes a rounded checkpoint, for `opyard quantize`."""
