"""Kernels that users write in Python, at slots 1 to 15."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any, TypeVar

from .build import KEYWORDS, KNOWN_OPERATORS, REQUIRED, SLOTS, TORCH_DEVICES
from .errors import ArgumentError, UnsupportedError, pruned, require_known
from .frameworks import argument_names, by_name, call_with_torch

USER_SLOTS = range(1, 16)
ENTRY_POINT_GROUP = "opyard.kernels"

Function = TypeVar("Function", bound=Callable[..., object])


@dataclass(frozen=True)
class UserKernel:
    operator: str
    slot: int
    function: Callable[..., object]
    capturable: bool
    lacking: dict[str, object]  # the arguments that the function does not take, and their defaults

    def check(self, values: tuple[Any, ...]) -> None:
        """Refuses a call that sets an argument which the function does not take."""
        for name, value in by_name(self.operator, values).items():
            if name in self.lacking and not _is_default(value, self.lacking[name]):
                raise UnsupportedError(
                    f"{self.operator}: {name}: {_name_of(self.function)} does not take it, so "
                    f"slot {self.slot} serves only its default"
                )

    def run(self, values: tuple[Any, ...], stream: object) -> None:
        self.check(values)
        arguments = by_name(self.operator, values)
        taken = {name: value for name, value in arguments.items() if name not in self.lacking}
        call_with_torch(self.function, self.operator, self.slot, taken, stream)


_kernels: dict[tuple[str, str, int], UserKernel] = {}  # by operator, platform and slot


def _is_default(value: object, default: object) -> bool:
    return value is None if default is None else value == default


def _name_of(function: Callable[..., object]) -> str:
    if inspect.isroutine(function):
        return f"{function.__module__}.{function.__qualname__}"
    return repr(function)


def _arguments_lacking(operator: str, function: Callable[..., object]) -> dict[str, object]:
    """Refuses a function that cannot be called with the operator's arguments, by name."""
    if not callable(function):
        raise ArgumentError(f"register_kernel: expected a function, got {function!r}")
    names, signature = argument_names(operator), inspect.signature(function)
    takes_any = any(p.kind == p.VAR_KEYWORD for p in signature.parameters.values())
    taken = [name for name in names if takes_any or name in signature.parameters]
    try:
        signature.bind(**dict.fromkeys([*REQUIRED[operator], *taken]))
    except TypeError as error:
        optional = [name for name in names if name not in REQUIRED[operator]]
        raise ArgumentError(
            f"register_kernel: {_name_of(function)}: {error}; a kernel for {operator} takes "
            f"{', '.join(REQUIRED[operator])} by name"
            + (f", and may take {', '.join(optional)}" if optional else "")
        ) from None
    return {name: KEYWORDS[operator].get(name) for name in names if name not in taken}


def register_kernel(
    operator: str, *, platform: str, slot: int, capturable: bool = False
) -> Callable[[Function], Function]:
    """A decorator that puts a function at one of the operator's slots, from 1 to 15.

    The function gets the operator's arguments by name, as torch tensors that have passed its
    checks, and writes the outputs in place. It serves Python callers that name the slot.
    `capturable` promises that a CUDA graph may replay its launches without calling it again.
    """
    require_known("register_kernel", "operator", operator, KNOWN_OPERATORS)
    require_known("register_kernel", "platform", platform, TORCH_DEVICES)
    if type(slot) is not int or slot not in USER_SLOTS:
        raise ArgumentError(f"register_kernel: slot: must be 1 to {USER_SLOTS[-1]}, got {slot!r}")
    if type(capturable) is not bool:
        raise ArgumentError(
            f"register_kernel: capturable: expected True or False, got {capturable!r}"
        )
    if operator not in SLOTS:
        pruned(operator)()

    def register(function: Function) -> Function:
        lacking = _arguments_lacking(operator, function)
        # A notebook's cell or a reloaded module may define the same function anew.
        holder = _kernels.get((operator, platform, slot))
        if holder is not None and _name_of(holder.function) != _name_of(function):
            raise ArgumentError(
                f"register_kernel: slot: {slot} of {operator} on {platform} is taken by "
                f"{_name_of(holder.function)}"
            )
        kernel = UserKernel(operator, slot, function, capturable, lacking)
        _kernels[operator, platform, slot] = kernel
        return function

    return register


@cache
def _import_installed_kernels() -> None:
    """One broken package must not take the others' kernels with it, so it gets a warning."""
    from importlib.metadata import entry_points  # it is slow to import

    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            if not isinstance(entry.load(), ModuleType):
                raise TypeError("the entry point must name a module")
        except Exception as error:
            warnings.warn(
                f"the kernels of {entry.value} did not load: {type(error).__name__}: {error}",
                stacklevel=1,
            )


def registered(operator: str, platform: str) -> dict[int, UserKernel]:
    """By slot."""
    _import_installed_kernels()
    places = ((operator, platform, slot) for slot in USER_SLOTS)
    return {place[-1]: _kernels[place] for place in places if place in _kernels}


def active_slots(operator: str, platform: str) -> list[int]:
    return sorted([*SLOTS.get(operator, {}).get(platform, []), *registered(operator, platform)])


def find(operator: str, platform: str, slot: int) -> UserKernel:
    """The native module asks this for each call that names a user's slot."""
    _import_installed_kernels()
    kernel = _kernels.get((operator, platform, slot))
    if kernel is None:
        active = ", ".join(map(str, active_slots(operator, platform))) or "none"
        raise UnsupportedError(
            f"{operator}: slot: {slot} is not active on {platform}, which has {active}; "
            "opyard.register_kernel puts a kernel there"
        )
    return kernel
