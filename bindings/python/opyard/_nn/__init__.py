"""The torch modules: `Experts`, `Linear` and their packed weights."""

import torch

from .._runtime.versions import require_version

require_version(torch, (2, 7), "Opyard's torch modules and models")
