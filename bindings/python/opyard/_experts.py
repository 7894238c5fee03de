"""Pickles written by release 0.1.0 name this module."""

from ._nn.experts import Experts as Experts
