"""Pickles written by release 0.1.0 name this module."""

from ._nn.packed import Packed as Packed
