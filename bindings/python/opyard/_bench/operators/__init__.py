"""Benchmarks of one operator or one layer."""
