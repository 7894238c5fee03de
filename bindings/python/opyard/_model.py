"""Pickles written by release 0.1.0 name this module."""

from ._integrations.transformers.adopt import _refuse_to_save as _refuse_to_save
