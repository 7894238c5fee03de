"""Reads a checkpoint's files into named weights. It knows no model class."""
