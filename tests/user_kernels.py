"""Kernels that a test registers for itself."""

from collections import Counter

import opyard
from opyard._runtime.frameworks import reference_of


def register_references(operators, platform="cpu", **keywords):
    """Puts each operator's reference at slot 1. Returns the count of each one's calls."""
    calls = Counter()

    def register(operator):
        @opyard.register_kernel(operator, platform=platform, slot=1, **keywords)
        def counted(**arguments):
            calls[operator] += 1
            reference_of(operator)(**arguments)

    for operator in operators:
        register(operator)
    return calls
