"""The plan as CMake variables, and as a table for people."""

from collections.abc import Iterable

from .documents import ConfigureError
from .plan import REFERENCE, Plan
from .text import Files, cmake_string, lines


def _set(name: str, values: Iterable[object]) -> str:
    return f"set({name} {' '.join(map(cmake_string, values))})"


def emit(plan: Plan) -> Files:
    statements = [_set("OPYARD_PLATFORMS", (platform.name for platform in plan.platforms))]
    statements.append(_set("OPYARD_CONTRACTS", (contract.path for contract in plan.contracts)))
    for platform in plan.platforms:
        native = [op.name for op in plan.native(platform)]
        for_c = [op.name for op in plan.operators if set(plan.slots(op, platform)) - {REFERENCE}]
        format_types = [format.struct for format in plan.formats_of(platform)]
        statements += [
            _set(f"OPYARD_{platform.name}_OPERATORS", native),
            _set(f"OPYARD_{platform.name}_C_OPERATORS", for_c),
            _set(f"OPYARD_{platform.name}_KERNELS", filter(None, map(platform.kernel, native))),
            _set(f"OPYARD_{platform.name}_FORMATS", (f.name for f in plan.formats_of(platform))),
            _set(f"OPYARD_{platform.name}_FORMAT_TYPES", format_types),
        ]
        if sdk := platform.sdk:
            if not (folder := sdk.find()):
                raise ConfigureError(f"{platform.option} is on, but {sdk.why_missing()}")
            statements += [
                _set(f"OPYARD_{platform.name}_SDK", [folder]),
                _set(f"OPYARD_{platform.name}_SDK_VARIABLE", [sdk.variable]),
                _set(f"OPYARD_{platform.name}_HAS_DEVICE", [platform.has_device()]),
                _set(f"OPYARD_{platform.name}_COMPILER", [folder / sdk.file]),
            ]
    return {"plan.cmake": lines(statements) + "\n"}


def table(plan: Plan) -> str:
    rows = [["operator", *(platform.name for platform in plan.platforms)]]
    for op in plan.operators:
        slots = (" ".join(map(str, plan.slots(op, platform))) for platform in plan.platforms)
        rows.append([op.name, *(cell or "-" for cell in slots)])
    width = max(len(name) for name, *_ in rows) + 2
    return lines(
        name.ljust(width) + "".join(f"{cell:12}" for cell in cells).rstrip()
        for name, *cells in rows
    )
