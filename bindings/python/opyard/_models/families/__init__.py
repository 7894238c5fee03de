"""One file for each `model_type`, with transformers' `DEFAULTS` and a function `describe`."""

import pkgutil
from importlib import import_module
from typing import Any

from ..architecture import Architecture
from ..settings import Settings

FAMILIES = sorted(module.name for module in pkgutil.iter_modules(__path__))


def describe(config: dict[str, Any], source: str = "config.json") -> Architecture:
    """Errors name the `source` of the config."""
    settings = Settings(config, source)
    if not settings.has("model_type"):
        raise settings.invalid("model_type", "the name of a family")
    family = import_module(f".{settings.choice('model_type', FAMILIES)}", __name__)
    architecture: Architecture = family.describe(settings.with_defaults(family.DEFAULTS))
    return architecture
