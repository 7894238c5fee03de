"""Where a test's calls run."""

import os
from functools import cache
from pathlib import Path
from platform import machine
from typing import NamedTuple

import pytest
import torch

import opyard
from generate.contracts import load_contracts
from generate.operators import load_operators
from generate.platforms import load_platforms
from opyard._nn import devices
from opyard._runtime import build, resolver, user_kernels

ROOT = Path(__file__).parents[1]
OLD_DRIVER = "cudaErrorUnsupportedPtxVersion"
LEVELS = {"cpu": ["portable", "avx2", "avx512", "avx512_bf16"], "nvidia": ["sm_80", "sm_90"]}
# These differ from the levels above only for int8 activations.
INT8_LEVELS = {"cpu": ["avx_vnni", "avx512_vnni"]}
if machine() == "aarch64":
    LEVELS["cpu"], INT8_LEVELS["cpu"] = ["portable"], ["dotprod", "i8mm"]
OPTIONS = {"activations", "batch_invariant"}
SPECS = load_operators(ROOT)
PLATFORMS = {platform.name: platform for platform in load_platforms(ROOT)}
if build.IS_PORTABLE:
    PLATFORMS = {name: platform.as_portable() for name, platform in PLATFORMS.items()}
EMULATED = os.environ.get("STAND_IN_DEVICES")  # the platform that every tensor then belongs to


def platform_of(device):
    return EMULATED or devices.platform_of(device)


def on(device, arguments):
    """The arguments, with their tensors on the device."""
    return {name: v.to(device) if torch.is_tensor(v) else v for name, v in arguments.items()}


@cache
def _built_in_contracts():
    contracts = load_contracts(SPECS, list(PLATFORMS.values()), [])
    return {(c.implements, c.platform, c.slot): c for c in contracts}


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
    limits: tuple[tuple[str, str], ...] = ()  # its rules, each beside an argument's name

    @property
    def is_linked(self):
        return 16 <= self.slot < 31

    @property
    def is_users(self):
        return self.slot in user_kernels.USER_SLOTS

    @property
    def is_capturable(self):
        if self.is_users:
            return user_kernels.registered(self.operator, self.platform)[self.slot].capturable
        return self.slot != 31

    @property
    def formats(self):
        """Those that the slot reads. Slot 0 needs the platform's decoder for each."""
        decoders = PLATFORMS[self.platform].decoders if self.slot == 0 else None
        return [f for f in opyard.formats() if not decoders or (decoders / f"{f}.h").exists()]

    def as_declared(self):
        """Adds the platform's limits, or the contract's for the schema that is installed."""
        if self.is_users:
            return self._declaring(0, (), {})
        if self.slot == 0 and (limits := PLATFORMS[self.platform].limits.get(self.operator)):
            declared = self._declaring(limits.tolerance, limits.deviations, limits.requires)
            if self.platform == "nvidia" and "activations" in limits.requires:
                others = [limit for limit in declared.limits if limit[0] != "activations"]
                # Drawn bytes hold NaN codes, and sm_80 refuses fp8. test_fp8_activations.py has it.
                declared = declared._replace(
                    limits=(*others, ("activations", "activations is None"))
                )
            # Our own kernels refuse only options that a case asks for knowingly.
            is_ours = bool(limits.requires) and limits.requires.keys() <= OPTIONS
            return declared._replace(may_refuse=not is_ours)
        for contract in build.CONTRACTS:
            place = contract["implements"], contract["platform"], contract["slot"]
            if place == (self.operator, self.platform, self.slot):
                schema = resolver.resolve(contract["wanted"])["schema"]
                tolerance, deviations = contract["tolerance"], contract["deviations"][schema]
                built_in = _built_in_contracts().get(place)
                if built_in and built_in.wanted == contract["wanted"]:
                    return self._declaring(tolerance, deviations, built_in.schemas[schema].requires)
                return self._declaring(tolerance, deviations, {})
        return self

    def _declaring(self, tolerance, deviations, requires):
        limits = tuple((name, rule) for name, rules in requires.items() for rule in rules)
        return self._replace(
            may_refuse=True, tolerance=tolerance, deviations=tuple(deviations), limits=limits
        )

    def skip_if_it(self, *deviations):
        for deviation in set(deviations) & set(self.deviations):
            pytest.skip(f"the slot declares {deviation}")


def default_target(operator, device):
    """Where a call that names no slot runs."""
    platform = platform_of(device)
    slots = build.SLOTS.get(operator, {}).get(platform)
    if not slots:
        pytest.skip(f"{operator} has no slot on {platform} in this build")
    return Target(operator, platform, device, slots[0]).as_declared()
