"""An operator's example, ready to be called with one thing changed."""

import pytest

import opyard

from ..harness import cases_of, guard
from ..packing import packed_for
from ..targets import default_target


class Call:
    def __init__(self, operator, device):
        self.operator, self.target = operator, default_target(operator, device)
        example = packed_for(self.target, operator, cases_of(operator).example())
        self.tensors, self.arguments = guard(operator, example, device)

    def run(self, **changes):
        getattr(opyard, self.operator)(**self.arguments | changes)

    def refuses(self, message, error=opyard.ArgumentError, **changes):
        with pytest.raises(error, match=f"^{self.operator}: {message}"):
            self.run(**changes)
        for name, tensor in self.tensors.items():
            assert tensor.is_unchanged(), name
