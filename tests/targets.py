"""Where a test's calls run."""

import os
from pathlib import Path
from typing import NamedTuple

import pytest
import torch

from generate.platforms import load_platforms
from opyard._nn import devices
from opyard._runtime import build, resolver

ROOT = Path(__file__).parents[1]
OLD_DRIVER = "cudaErrorUnsupportedPtxVersion"
LEVELS = {"cpu": ["portable", "avx2", "avx512", "avx512_bf16"], "nvidia": ["sm_80", "sm_90"]}
PLATFORMS = {platform.name: platform for platform in load_platforms(ROOT)}
EMULATED = os.environ.get("STAND_IN_DEVICES")  # the platform that every tensor then belongs to


def platform_of(device):
    return EMULATED or devices.platform_of(device)


class Target(NamedTuple):
    operator: str
    platform: str
    device: torch.device
    slot: int
    level: str = ""
    # What a slot on someone else's kernel declares.
    may_refuse: bool = False
    tolerance: int = 0
    deviations: tuple[str, ...] = ()

    @property
    def is_linked(self):
        return 0 < self.slot < 31

    def as_declared(self):
        """Adds the platform's limits, or the contract's for the schema that is installed."""
        if self.slot == 0 and (limits := PLATFORMS[self.platform].limits.get(self.operator)):
            return self._declaring(limits.tolerance, limits.deviations)
        for contract in build.CONTRACTS:
            place = contract["implements"], contract["platform"], contract["slot"]
            if place == (self.operator, self.platform, self.slot):
                schema = resolver.resolve(contract["wanted"])["schema"]
                return self._declaring(contract["tolerance"], contract["deviations"][schema])
        return self

    def _declaring(self, tolerance, deviations):
        return self._replace(may_refuse=True, tolerance=tolerance, deviations=tuple(deviations))

    def skip_if_it(self, *deviations):
        for deviation in set(deviations) & set(self.deviations):
            pytest.skip(f"the slot declares {deviation}")
