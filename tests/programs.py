"""Running compilers and other programs from tests."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from .targets import ROOT


def attempt(*command, **environment):
    command = list(map(str, command))
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=900
    )


def output(*command, **environment):
    done = attempt(*command, **environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python(code, **environment):
    return attempt(sys.executable, "-c", code, **environment)


def tool(name):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")


def configure(folder, source=ROOT, environment=None, **options):
    options |= {"Python_EXECUTABLE": sys.executable, "CMAKE_MAKE_PROGRAM": tool("ninja")}
    defines = (f"-D{name}={value}" for name, value in options.items())
    return attempt(
        tool("cmake"), "-GNinja", "-S", source, "-B", folder, *defines, **environment or {}
    )


def copy_sources(folder):
    """Copies the project, without its hidden files and what was built in it."""

    def left_out(parent, names):
        prefixes = (".", "__pycache__")
        if Path(parent) == ROOT:
            prefixes += ("build", "dist")
        return [name for name in names if name.startswith(prefixes)]

    return shutil.copytree(ROOT, folder, ignore=left_out)


def build(folder, source=ROOT, environment=None, **options):
    """Returns what the configure step printed."""
    configured = configure(folder, source, environment, **options)
    assert configured.returncode == 0, configured.stderr
    output(tool("cmake"), "--build", folder)
    return configured.stdout


def build_examples(prefix, folder, **options):
    """Builds a copy of the examples with find_package, and returns the programs' folder."""
    source = shutil.copytree(ROOT / "examples", folder / "examples")
    build(source / "build", source, CMAKE_PREFIX_PATH=prefix, **options)
    return source / "build"


def in_build(folder, code, *path):
    """Runs Python on the package in a build folder."""
    return python(code, PYTHONPATH=os.pathsep.join(map(str, [folder / "generated/python", *path])))


def compile_against(prefix, source, compiler, folder):
    program, lib = folder / "program", prefix / "lib"
    strict = [] if compiler == "nvcc" else ["-Wall", "-Wextra", "-Werror"]
    flags = *strict, f"-I{prefix / 'include'}", f"-L{lib}", "-Xlinker", f"-rpath={lib}"
    output(tool(compiler), ROOT / source, *flags, "-lopyard", "-o", program)
    return program
