"""Pickles written by release 0.1.0 name this module."""

from ._integrations.transformers.layers import ExpertsLayer as ExpertsLayer
from ._integrations.transformers.layers import RMSNorm as RMSNorm
from ._integrations.transformers.layers import route as route
