"""A vendor's compiler: checks the command line as its SDK would, then compiles for the emulator.

Usage: compiler.py SETTINGS ARGUMENT...
"""

import json
import os
import re
import subprocess
import sys

COMMON = ["-std=c++17", "-fPIC"]


def run(*command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **options)
    return done.stdout if done.returncode == 0 else sys.exit(done.returncode)


def parse(sdk, arguments):
    """Gives the source, the output, the preprocessor's flags and those of the architecture."""
    flags, values, passed, words = [], {}, [], iter(arguments)
    for word in words:
        if word in ("-c", "-o"):
            values[word] = next(words)
        elif word == "-include":
            passed += word, next(words)
        elif word.startswith(("-I", "-D")):
            passed.append(word)
        elif not re.fullmatch(r"-O\d", word):
            flags.append(f"-x {next(words)}" if word == "-x" else word)
    needed = {*COMMON, *(flag.format(sdk=sdk["sdk"]) for flag in sdk["flags"])}
    for flag in sorted(set(flags) - needed - sdk["architectures"].keys()):
        sys.exit(f"{sdk['compiler']}: unknown argument: {flag}")
    for flag in sorted(needed - set(flags)):
        sys.exit(f"{sdk['compiler']}: needs {flag}")
    for flag in sdk["architectures"].keys() & flags:
        return values["-c"], values["-o"], [*COMMON, *passed], sdk["architectures"][flag]
    sys.exit(f"{sdk['compiler']}: needs an architecture")


def for_the_emulator(source, output, flags):
    flags = [*flags, "-O2", "-march=native", "-fno-strict-aliasing"]
    text = run("g++", *flags, "-E", "-xc++", source)
    # g++ cannot parse a launch, so it becomes an operator of launch.h.
    text = re.sub(r"<<<(.*?)>>>", r" * ::stand_in::Launch(\1)", text)
    run("g++", *flags, "-xc++-cpp-output", "-c", "-", "-o", output, input=text)


def as_cuda(source, output, flags, clang):
    """Compiles device and host code separately: clang cannot drive CUDA 13's fatbinary tool."""
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    command = [clang, "-xcuda", f"--cuda-path={toolkit}", "--cuda-gpu-arch=sm_80", "-O2"]
    command += "-Wno-unknown-cuda-version", "-Werror", "-include", "corex.h", *flags, source
    run(*command, "--cuda-device-only", "-c", "-o", f"{output}.cubin")
    run(*command, "--cuda-host-only", "-c", "-o", output)


if __name__ == "__main__":
    settings = json.loads(sys.argv[1])
    *files, common, architecture = parse(settings, sys.argv[2:])
    if settings["clang"]:
        as_cuda(*files, common, settings["clang"])
    else:
        for_the_emulator(*files, [*common, *architecture, *settings["defines"]])
