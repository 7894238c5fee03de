"""Every file that the generator writes."""

from . import (
    emit_c,
    emit_cmake,
    emit_formats,
    emit_functional,
    emit_kernels,
    emit_linked,
    emit_operators,
    emit_python,
    emit_registry,
    emit_specs,
)
from .plan import Plan
from .text import Files


def emit(plan: Plan) -> Files:
    files: Files = {}
    for emitter in (
        *(emit_formats, emit_operators, emit_registry, emit_kernels, emit_linked),
        *(emit_cmake, emit_c, emit_python, emit_functional, emit_specs),
    ):
        files |= emitter.emit(plan)
    return files
