"""The slots that a user has chosen for some of a model's operators."""

from collections.abc import Mapping

from .._runtime.build import KNOWN_OPERATORS
from .._runtime.errors import ArgumentError, UnsupportedError
from .._runtime.frameworks import REFERENCE_SLOT
from .._runtime.user_kernels import USER_SLOTS, active_slots, registered

# Packed weights serve only the slot that packed them.
READ_PACKED_WEIGHTS = "quantized_linear", "quantized_experts", "quantized_embedding"


class Slots:
    """Each layer asks for its operators' slots, so a choice that no layer uses is found."""

    def __init__(self, chosen: Mapping[str, int] | None, platform: str) -> None:
        if not isinstance(chosen, Mapping | None):
            raise ArgumentError(f"slots: expected a dict such as {{'rms_norm': 1}}, got {chosen!r}")
        self._chosen, self._platform = dict(chosen or {}), platform
        self._called: set[str] = set()
        for operator, slot in self._chosen.items():
            if operator not in KNOWN_OPERATORS:
                raise ArgumentError(f"slots: {operator!r} is not an operator")
            if type(slot) is not int:
                raise ArgumentError(f"slots: {operator}: expected an integer, got {slot!r}")
            self._require_active(operator, slot)
            if operator in READ_PACKED_WEIGHTS:
                self._require_active("pack_weights", slot, f", where {operator} needs it")

    def of(self, operator: str) -> int | None:
        """For a layer that will call the operator. None stands for its default slot."""
        self._called.add(operator)
        return self._chosen.get(operator)

    def of_each(self, *operators: str) -> dict[str, int | None]:
        return {operator: self.of(operator) for operator in operators}

    def have_same_slot(self, operator: str, other: str) -> bool:
        return self._chosen.get(operator) == self._chosen.get(other)

    def require_all_called(self) -> None:
        if unused := self._chosen.keys() - self._called:
            raise ArgumentError(
                f"slots: {min(unused)} would never be called; this model's layers call "
                f"{', '.join(sorted(self._called))}"
            )

    @property
    def are_capturable(self) -> bool:
        """A graph's replay runs no Python, and a reference may wait for the device."""
        for operator, slot in self._chosen.items():
            if slot == REFERENCE_SLOT:
                return False
            if slot in USER_SLOTS and not registered(operator, self._platform)[slot].capturable:
                return False
        return True

    def _require_active(self, operator: str, slot: int, why: str = "") -> None:
        active = active_slots(operator, self._platform)
        if slot not in active:
            raise UnsupportedError(
                f"slots: {operator} has no slot {slot} on {self._platform}{why}; "
                f"it has {', '.join(map(str, active)) or 'none'}"
            )
