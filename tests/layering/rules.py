"""Who may import and include whom. A tree is the text of each file, by its path from the root."""

import posixpath
import re
import sys
from fnmatch import fnmatchcase

import yaml

from .imports import UNKNOWN, imports_in

PACKAGE = "bindings/python/opyard/"
FOLDERS = {PACKAGE: "opyard/", "ops/": "opyard/_references/", "cmake/generate/": "generate/"}

# The modules of `opyard`, in rows. The references import nothing of it, so any row may use them.
ROWS = {
    "references": ["_references"],
    "runtime": ["_runtime", "_native"],
    "operators": ["_operators", "_allocation", "functional", "torch_ops"],
    "check": ["_check"],
    "nn": ["_nn"],
    "checkpoints": ["_checkpoints"],
    "models": ["_models"],
    "engine": ["_engine"],
    "transformers": ["_integrations.transformers"],
    "vllm": ["_integrations.vllm"],
    "old pickles": ["_experts", "_layers", "_linear", "_model", "_packed"],
    "bench": ["_bench"],
    "cli": ["_cli", "__main__"],
}
# `opyard` itself, and so each of its public names, is the row "public".
BASE = {"references", "runtime", "operators"}
LIBRARY = BASE | {"nn", "checkpoints", "models", "engine", "transformers", "vllm"}
MAY_IMPORT = {
    "generator": set(),
    "references": set(),
    "runtime": {"references"},
    "operators": {"references", "runtime"},
    "check": BASE,
    "nn": BASE,
    "checkpoints": BASE,
    "models": BASE | {"nn", "checkpoints"},
    "engine": BASE | {"nn", "checkpoints", "models"},
    "transformers": BASE | {"nn", "checkpoints"},
    "vllm": BASE | {"nn", "checkpoints"},
    "old pickles": {"nn", "transformers"},
    "public": LIBRARY,
    "bench": LIBRARY | {"public"},
    "cli": LIBRARY | {"public", "bench", "check"},
}
# The reader gives tensors and builds no module. These two files of `_nn` hold plain functions.
ALSO_ALLOWED = {"checkpoints": ("opyard._nn.devices.", "opyard._nn.quantize.")}

# Other packages than Python's own. A row that is not named here may use any.
PACKAGES = {
    "generator": ["yaml"],
    "references": ["torch"],
    "runtime": ["torch"],
    "operators": ["torch"],
    "check": ["torch"],
    "nn": ["torch", "torch_*"],
    "checkpoints": ["torch", "safetensors", "huggingface_hub", "tqdm"],
    "models": ["torch"],
}
IMPORTED_WITHOUT_TORCH = "public", "runtime", "cli"
IMPORTED_LATE = "opyard._cli.running"  # by a command once it runs, so it may import torch

# What the C, C++ and CUDA files of a folder may include of ours. {own} is the folder's last name.
SHARED = "opyard/*", "core/*", "ops/common/*", "generated/formats.h"
MAY_INCLUDE = {
    "core/opyard": ["opyard/*"],
    "core": ["opyard/*", "core/*"],
    "ops/common": SHARED,
    "ops/*": [*SHARED, "ops/formats/*", "ops/{own}/*", "generated/ops/*"],
    "platforms/*": [
        *SHARED,
        *("ops/*", "generated/ops/*", "vendor.h"),
        *("platforms/{own}/*", "generated/decoders/{own}.h"),
        *("platforms/simt/*", "generated/decoders/simt.h"),
    ],
    "bindings/*": ["opyard/*", "core/*", "bindings/{own}/*"],
    "examples": ["opyard/*"],
}
OUR_HEADERS = "opyard/", "core/", "ops/", "platforms/", "bindings/", "generated/"
TORCH_HEADERS = "torch/", "ATen/", "c10/"
PYTHON_HEADERS = "pybind11/", "Python.h"
NATIVE = ".h", ".hpp", ".c", ".cpp", ".cu", ".mlu"


def _is_within(name, module):
    return f"{name}.".startswith(f"{module}.")


def _row_of(name):
    """None for a name in another package."""
    if _is_within(name, "generate"):
        return "generator"
    for row, modules in ROWS.items():
        if any(_is_within(name, f"opyard.{module}") for module in modules):
            return row
    return "public" if _is_within(name, "opyard") else None


def _python_files(tree):
    """Each file's path, its module's name and the package that its imports start from."""
    for path in tree:
        for folder, place in FOLDERS.items():
            if path.startswith(folder) and path.endswith(".py"):
                name = (place + path.removeprefix(folder).removesuffix(".py")).replace("/", ".")
                yield path, name.removesuffix(".__init__"), name.rpartition(".")[0]


def _reference_fault(tree, path, found, target):
    if not found.written.startswith("."):
        return "a reference never imports `opyard`"
    own, other = path.split("/")[1], target.split(".")[2]
    if other in (own, "common"):
        return None
    if own == "common":  # it finds a format's reference by its name
        return None if target.endswith(f"formats.{UNKNOWN}.reference") else "common code is first"
    if own == "formats":
        return "a format imports only common code"
    operator = yaml.safe_load(tree[f"ops/{own}/op.yaml"])
    needs = [*operator.get("needs", []), operator.get("runs_as", {}).get("operator")]
    return None if other in ("formats", *needs) else f"its op.yaml does not need {other}"


def _import_fault(tree, path, row, found, target):
    other, package = _row_of(target), target.partition(".")[0]
    if package == UNKNOWN or _is_within(target, f"opyard.{UNKNOWN}"):
        return None if row == "public" else "its name is computed, so it cannot be checked"
    if other is None:
        allowed = any(fnmatchcase(package, name) for name in PACKAGES.get(row, ["*"]))
        return None if allowed or package in sys.stdlib_module_names else f"{row} may not use it"
    if row == other == "references":
        return _reference_fault(tree, path, found, target)
    if other in (row, *MAY_IMPORT[row]) or f"{target}.".startswith(ALSO_ALLOWED.get(row, ())):
        return None
    return f"{row} may not import {other}"


def _chain_to_torch(module, eager_imports, seen):
    """The modules by which importing this one imports torch. Empty if it does not."""
    seen.add(module)
    for target in eager_imports[module]:
        if _is_within(target, "torch"):
            return [module, "torch"]
        for other in eager_imports:
            is_next = other not in seen and _is_within(target, other)
            if is_next and (chain := _chain_to_torch(other, eager_imports, seen)):
                return [module, *chain]
    return []


def python_faults(tree):
    eager_imports = {}
    for path, module, package in _python_files(tree):
        row, imports = _row_of(module), imports_in(tree[path])
        if row == "public" and module not in ("opyard", "opyard._integrations"):
            yield f"{path}: is in no row of the table"
        eager_imports[module] = [found.target(package) for found in imports if found.is_eager]
        for found in imports:
            target = found.target(package)
            if fault := _import_fault(tree, path, row, found, target):
                yield f"{path}:{found.line}: imports {target}, but {fault}"
    for path, module, _ in _python_files(tree):
        is_light = _row_of(module) in IMPORTED_WITHOUT_TORCH and not _is_within(
            module, IMPORTED_LATE
        )
        if is_light and (chain := _chain_to_torch(module, eager_imports, set())):
            yield f"{path}: loads torch at import, by {' -> '.join(chain)}"


def _include_fault(path, written):
    if written[0] not in '"<':
        return "its name is computed, so it cannot be checked"
    header = posixpath.normpath(written[1:-1])
    if header.startswith(TORCH_HEADERS):
        return "no binary links to libtorch"
    if header.startswith(PYTHON_HEADERS):
        return None if path.startswith("bindings/pybind/") else "only its own binding knows Python"
    if written[0] == "<" and not header.startswith(OUR_HEADERS):
        return None
    if "/kernels/" in header:
        return "a kernel's file is compiled, and never included"
    for folder, patterns in MAY_INCLUDE.items():
        if fnmatchcase(path, f"{folder}/*"):
            own = path.split("/")[folder.count("/")]
            allowed = any(fnmatchcase(header, pattern.format(own=own)) for pattern in patterns)
            return None if allowed else f"{folder.replace('*', own)} may not"
    return "its own folder is not in the table"


def native_faults(tree):
    modules = {module for _, module, _ in _python_files(tree)} | {"opyard._native"}
    for path in (path for path in tree if path.endswith(NATIVE)):
        for number, line in enumerate(tree[path].splitlines(), 1):
            include = re.match(r'\s*#\s*include\s*("[^"]+"|<[^>]+>|\w+)', line)
            if include and (fault := _include_fault(path, include[1])):
                yield f"{path}:{number}: includes {include[1]}, but {fault}"
            for name in re.findall(r'(?:\bimport\(|"(?=opyard\._))"?([\w.]+)"', line):
                if _row_of(name) != "runtime" or name not in modules:
                    yield f"{path}:{number}: imports {name}, which is no module of the runtime"


def faults(tree):
    return [*python_faults(tree), *native_faults(tree)]
