"""Pickles written by release 0.1.0 name this module."""

from ._integrations.transformers.model import _refuse_to_save as _refuse_to_save
