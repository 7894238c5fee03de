"""Opyard inside other libraries."""
