"""Errors, the catalogue of this build, and what the native module asks of Python."""
