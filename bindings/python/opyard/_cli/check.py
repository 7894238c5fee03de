"""`opyard info --check`: each operator on the real device, against its reference."""

from importlib.util import find_spec

from .._runtime.build import PLATFORMS, SLOTS
from .._runtime.errors import ArgumentError, Error, UnsupportedError
from .._runtime.user_kernels import active_slots
from .output import write


def _slots_to_check(platform: str, slot: int | None) -> dict[str, int]:
    """By operator: `slot` where it is active, or else the one that a call gets by default."""
    if slot is not None:
        return {name: slot for name in SLOTS if slot in active_slots(name, platform)}
    return {name: slots[platform][0] for name, slots in SLOTS.items() if slots[platform]}


def _check_device(name: str, slot: int | None) -> list[str]:
    """Returns what failed. Each row starts before its check, so a kernel that hangs is named."""
    from .._check.comparison import Target, check
    from .._nn.devices import platform_of, resolve

    device = resolve("info", name)
    platform = name.partition(":")[0]
    if platform not in PLATFORMS:
        platform = platform_of(device)
    slots = _slots_to_check(platform, slot)
    if not slots:
        raise ArgumentError(f"info: no operator has such a slot on {platform}")

    failed, has_checked_any = [], False
    width = max(map(len, [*slots, platform]))
    write(f"{platform:{width}}  slot  calls    error  result\n")
    for operator, chosen in slots.items():
        write(f"{operator:{width}}  {chosen:4}")
        outcome = check(Target(operator, platform, chosen, device))
        if outcome.why_unchecked:
            write(f"  {'-':>5}  {'-':>7}  not checked: {outcome.why_unchecked}\n")
            continue
        has_checked_any = True
        result = f"FAILED: {outcome.failure}" if outcome.failure else "ok"
        write(f"  {outcome.calls:5}  {outcome.error:7.1e}  {result}\n")
        if outcome.failure:
            failed.append(f"{operator} on {platform}")
    if not has_checked_any:
        raise Error(f"info: no operator could be checked on {platform}")
    return failed


def run(device: str | None, slot: int | None) -> None:
    if not any(find_spec(f"opyard._references.{name}") for name in SLOTS):
        raise UnsupportedError("info: --check needs the references; build with WITH_TORCH=ON")
    # A user's kernels may be for one platform alone.
    names = [name for name in PLATFORMS if _slots_to_check(name, slot)]
    if not names:
        raise ArgumentError(f"info: --slot: no operator has slot {slot}")
    failed = []
    for number, name in enumerate(names if device is None else [device]):
        if number > 0:
            write("\n")
        try:
            failed += _check_device(name, slot)
        except Error as error:
            if device is not None:
                raise
            write(f"{name}: FAILED: {error}\n")
            failed.append(name)
    if failed:
        raise Error(f"the check failed for {', '.join(failed)}")
