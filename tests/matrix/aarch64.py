"""A pytest plug-in that sends every operator call to an aarch64 build, under qemu."""

import os
import struct
import subprocess
from contextlib import ExitStack
from functools import cache, partial

import pytest
import torch

import opyard

from ..programs import build, compile_against, output, tool
from ..targets import SPECS

ARGUMENT = struct.Struct("dqqBBHi6q6q32s")
LEVELS = "portable", "dotprod", "i8mm"
ABSENT = -1  # as in aarch64.cpp

DLPACK_CODES = dict(int=0, uint=1, float=2, bfloat=4, bool=6, float8_e4m3fn=10, float8_e5m2=12)


def _encode(value, starts):
    no_tensor = [0] * 16
    if value is None:
        return ARGUMENT.pack(0, 0, ABSENT, *no_tensor, b"")
    if isinstance(value, str):
        return ARGUMENT.pack(0, 0, 0, *no_tensor, value.encode())
    if not torch.is_tensor(value):
        return ARGUMENT.pack(value, value if isinstance(value, int) else 0, 0, *no_tensor, b"")
    offset = starts[value.untyped_storage().data_ptr()] + value.storage_offset() * value.itemsize
    name = str(value.dtype).removeprefix("torch.")
    kind = name if name in DLPACK_CODES else name.rstrip("0123456789")
    dtype = DLPACK_CODES[kind], 8 * value.itemsize, 1
    rest = [0] * (6 - value.ndim)
    geometry = value.ndim, *value.shape, *rest, *value.stride(), *rest
    return ARGUMENT.pack(0, 0, offset, *dtype, *geometry, b"")


def _call(server, number, spec, *by_place, slot=0, workspace=None, **by_name):
    """Whole storages go there and back, so guard bytes and aliases keep their meaning."""
    assert slot == 0
    opyard.workspace_size(spec.name, *by_place, **by_name)  # so that a bad call raises here
    given = dict(zip((p.name for p in spec.parameters), by_place, strict=False)) | by_name
    values = [given.get(p.name, p.default) for p in spec.parameters]
    storages = {
        storage.data_ptr(): torch.empty(0, dtype=torch.uint8).set_(storage)
        for storage in (v.untyped_storage() for v in values if isinstance(v, torch.Tensor))
    }
    memory, starts = bytearray(), {}
    for address, storage in storages.items():
        starts[address] = len(memory)
        memory += storage.numpy().tobytes() + bytes(64 - len(storage) % 64)
    arguments = b"".join(_encode(value, starts) for value in values)
    server.stdin.write(struct.pack("3q", number, len(values), len(memory)) + arguments + memory)
    server.stdin.flush()
    assert server.stdout.readinto(memory) == len(memory), "the aarch64 process died"
    returned = torch.frombuffer(memory, dtype=torch.uint8)
    for address, storage in storages.items():
        storage.copy_(returned[starts[address] :][: len(storage)])
    (layout,) = struct.unpack("q", server.stdout.read(8))
    return layout if spec.returns_layout else None


def _latest_symbol(spec):
    return spec.name if spec.revision == 1 else f"{spec.name}_v{spec.revision}"


@pytest.fixture(scope="session")
def _built(tmp_path_factory):
    prefix, compiler = tmp_path_factory.mktemp("aarch64"), tool("aarch64-linux-gnu-g++")
    cross = {"CMAKE_SYSTEM_NAME": "Linux", "CMAKE_SYSTEM_PROCESSOR": "aarch64"}
    build(prefix / "build", CMAKE_CXX_COMPILER=compiler, **cross)
    output(tool("cmake"), "--install", prefix / "build", "--prefix", prefix)
    names = [name for name in opyard.operators() if 0 in opyard.slots(name, "cpu")]
    lines = (f"OPERATOR({_latest_symbol(SPECS[name])})\n" for name in names)
    (prefix / "include/operators.inc").write_text("".join(lines))
    program = compile_against(prefix, "tests/matrix/aarch64.cpp", compiler, prefix)
    command = tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", program
    return command, names


@pytest.fixture(scope="session")
def _servers(_built):
    with ExitStack() as stack:

        @cache
        def server_at(level):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            environment = os.environ | {"OPYARD_CPU_LEVEL": level}
            return stack.enter_context(subprocess.Popen(_built[0], env=environment, **pipes))

        yield server_at


def pytest_generate_tests(metafunc):
    """Arm's other levels differ only for int8 activations."""
    levels = LEVELS if getattr(metafunc.module, "EVERY_LEVEL", False) else LEVELS[:1]
    metafunc.parametrize("_under_qemu", levels, indirect=True, ids=lambda level: f"arm_{level}")


@pytest.fixture(autouse=True)
def _under_qemu(request, _built, _servers, monkeypatch):
    for number, name in enumerate(_built[1]):
        call = partial(_call, _servers(request.param), number, SPECS[name])
        monkeypatch.setattr(opyard, name, call)
