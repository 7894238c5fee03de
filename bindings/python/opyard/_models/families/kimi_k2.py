"""Kimi-K2: DeepSeek-V3 under another name."""

from .deepseek_v3 import DEFAULTS, describe

__all__ = ["DEFAULTS", "describe"]
