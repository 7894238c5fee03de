"""Lays out a stand-in SDK in a folder."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import yaml

HERE = Path(__file__).parent
SDKS = yaml.safe_load((HERE / "sdks.yaml").read_bytes())
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1"]
# CoreX keeps the shuffle without a mask, which NVIDIA's GPUs have dropped. Its matrix builtins are
# here for their types alone.
COREX_BUILTINS = """\
#include <cuda_fp16.h>
#define __shfl_xor(value, lanes) __shfl_xor_sync(~0u, value, lanes)
typedef __fp16 v4f16 __attribute__((vector_size(8)));
typedef __bf16 v4bf16 __attribute__((vector_size(8)));
typedef float v4f32 __attribute__((vector_size(16)));
__device__ inline v4f32 __ivcorex_matrix_mad_f32x4_f16x4(v4f16, v4f16, v4f32 c) { return c; }
__device__ inline v4f32 __ivcorex_matrix_mad_f32x4_bf16x4(v4bf16, v4bf16, v4f32 c) { return c; }
"""


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _aclnn_headers(include):
    """ACL's are the vendor's own, from its wheel. aclnn's declare what aclnn_*.h define."""
    (include / "acl").unlink(missing_ok=True)
    (include / "acl").symlink_to(Path(os.environ["STAND_IN_WHEELS"], "torch_npu/include/acl"))
    source = "".join(path.read_text() for path in sorted(HERE.glob("aclnn_*.h")))
    for header, signature in re.findall(r"^OPERATOR\((\w+),\s(.*?)\) \{$", source, re.M | re.S):
        yield f"aclnnop/aclnn_{header}.h", f"DECLARE_OPERATOR({signature});\n"


def install(platform, folder, sanitize=False, clang=None):
    """With `clang`, kernels go to that real compiler as CUDA, and cannot be run."""
    sdk, include = SDKS[platform], folder / "include"
    headers = {name: f'#include "{HERE / target}"\n' for name, target in sdk["headers"].items()}
    include.mkdir(parents=True, exist_ok=True)
    if platform == "ascend":
        for name, declaration in _aclnn_headers(include):
            headers[name] = headers.get(name, "#include <aclnn/acl_meta.h>\n") + declaration
    if clang:
        # clang's own headers ask for two that CUDA 13 dropped.
        headers = dict.fromkeys(["texture_fetch_functions.h", "curand_mtgp32_kernel.h"], "")
        headers["corex.h"] = COREX_BUILTINS
    for name, text in headers.items():
        _write(include / name, text)

    host_flags = [*sdk["defines"], *(SANITIZERS if sanitize else [])]
    if "compiler" in sdk:
        settings = sdk | {"sdk": str(folder), "defines": host_flags, "clang": clang}
        command = sys.executable, "-S", str(HERE / "compiler.py"), json.dumps(settings)
        _write(folder / sdk["compiler"], f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (folder / sdk["compiler"]).chmod(0o755)

    # The libraries are built without the sanitizers, which cannot follow the emulator's fibers.
    flags = "-std=c++17", "-O2", "-march=native", "-fcf-protection=none", "-shared", "-fPIC"
    flags += "-fno-strict-aliasing", "-fno-semantic-interposition"
    flags += f'-DPLATFORM="{platform}"', f"-I{include}", *sdk["defines"]
    for number, library in enumerate(folder / name for name in sdk["libraries"]):
        library.parent.mkdir(parents=True, exist_ok=True)
        source = ["-xc++", "/dev/null"] if number else [HERE / sdk["source"]]
        soname = f"-Wl,-soname,{library.name}"
        subprocess.run(["g++", *flags, soname, *source, "-o", library], check=True)


def sanitizer_environment():
    """What Python needs to load kernels that were built with the sanitizers."""

    def path(library):
        return subprocess.check_output(["g++", f"-print-file-name={library}"], text=True).strip()

    return {
        "LD_PRELOAD": " ".join(map(path, ["libasan.so", "libubsan.so", "libstdc++.so"])),
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0:malloc_context_size=0",
    }
