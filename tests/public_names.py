"""Lists what the installed package offers, a line for each fact: its kind, its name and the rest.

It also ran on release 0.1.0, to write `released/stored/0.1.0/api.txt`.
"""

import argparse
import dataclasses
import importlib
import inspect
import io
import pkgutil
import re
import subprocess
from functools import cached_property
from pathlib import Path

import torch
import yaml

import opyard
import opyard.torch_ops
from opyard._cli import _parser

PACKAGE = Path(opyard.__file__).parent


def _function_lines(name, function):
    """Each argument has a line, so that a new one changes none of the others."""
    yield f"python {name}"
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = {
            parameter.POSITIONAL_ONLY: f"only-{place}",
            parameter.POSITIONAL_OR_KEYWORD: place,
            parameter.VAR_POSITIONAL: place,
            parameter.KEYWORD_ONLY: "keyword",
            parameter.VAR_KEYWORD: "keywords",
        }[parameter.kind]
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"python {name} {where} {parameter.name}{default}"


def _class_lines(name, cls):
    yield from _function_lines(name, cls)
    ours = [base for base in cls.__mro__ if base.__module__.startswith("opyard")]
    for member in {member for base in ours for member in vars(base) if member[0] != "_"}:
        value = getattr(cls, member)
        if member == "extra_repr":  # torch's hook, which users do not call
            continue
        if callable(value):
            yield from _function_lines(f"{name}.{member}", value)
        elif isinstance(value, property | cached_property) or dataclasses.is_dataclass(cls):
            yield f"python {name}.{member}"


def _module_lines(module, prefix=""):
    names = [name for name in dir(module) if name[0] != "_" or name == "__version__"]
    for name in getattr(module, "__all__", names):
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield f"python {module.__name__}.{name}"
            if value.__name__.startswith("opyard."):
                yield from _module_lines(value, f"{prefix}{name}.")
        elif inspect.isclass(value) and issubclass(value, Exception):
            yield from (f"python {prefix}{name} is {base.__name__}" for base in value.__bases__)
        elif inspect.isclass(value):
            yield from _class_lines(prefix + name, value)
        elif callable(value):
            yield from _function_lines(prefix + name, value)
        else:
            yield f"python {prefix}{name}"


def python_lines():
    for module in pkgutil.iter_modules(opyard.__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"opyard.{module.name}")
    return _module_lines(opyard)


def torch_lines():
    for qualified in torch._C._dispatch_get_all_op_names():
        namespace, _, name = qualified.partition("::")
        if namespace != "opyard" or name.startswith("_"):
            continue
        schema = getattr(torch.ops.opyard, name).default._schema
        yield f"torch {name} returns ({', '.join(str(result.type) for result in schema.returns)})"
        for place, argument in enumerate(schema.arguments):
            where = "keyword" if argument.kwarg_only else place
            kind = str(argument.real_type).replace(" ", "")
            written = "!" if argument.alias_info and argument.alias_info.is_write else ""
            default = f"={argument.default_value!r}" if argument.has_default_value() else ""
            yield f"torch {name} {where} {kind}{written} {argument.name}{default}"


def modules():
    """An `Experts` and a `Linear` that hold every optional tensor."""

    def weights(*rows):
        qweight = torch.zeros(*rows, 32, dtype=torch.uint8)
        qzeros = torch.zeros(*rows[:-1], rows[-1] // 2, 2, dtype=torch.uint8)
        return qweight, torch.ones(*rows, 2, dtype=torch.bfloat16), qzeros

    order = torch.arange(64)
    orders = {"gate_up_order": order[None], "down_order": order[None]}
    return {
        "Experts": opyard.Experts(weights(1, 128), weights(1, 64), **orders),
        "Linear": opyard.Linear(weights(8), torch.ones(8), order=order),
    }


def state_lines():
    for name, module in modules().items():
        for key, tensor in module.state_dict().items():
            yield f"state {name} {key} {tensor.dtype} {list(tensor.shape)}"


def pickle_lines(stored):
    """The names that a pickle written today holds, and those of stored ones that still resolve."""
    written = io.BytesIO()
    torch.save(modules(), written)
    written.seek(0)
    for file in (written, *stored.glob("*/*/*.mod*.pt")):
        for name in torch.serialization.get_unsafe_globals_in_checkpoint(file):
            if name.startswith("opyard."):
                module, _, member = name.rpartition(".")
                if hasattr(importlib.import_module(module), member):
                    yield f"pickle {name}"


def command_lines(parser=None, command="opyard"):
    for action in (parser or _parser())._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from command_lines(subparser, name)
            continue
        for flag in action.option_strings or [action.dest]:
            if flag != "-h":
                yield from (f"command {command} {flag} {c}".strip() for c in action.choices or [""])


def _headers(suffix):
    """The text of our installed headers, without comments."""
    paths = sorted((PACKAGE / "include/opyard").glob(f"*{suffix}"))
    text = "".join(path.read_text() for path in paths if path.name != "dlpack.h")
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.S)


def _one_line(text):
    return " ".join(text.split()).replace("( ", "(")


def c_lines():
    text = _headers(".h")
    for macro in re.findall(r"^#define (OPYARD_\w+)(?: |\()", text, re.M):
        yield f"c {macro}"
    functions = re.findall(r"^OPYARD_API ([\w *]+?)\s(opyard_\w+)(\([^;]*\));", text, re.M)
    declared = {
        name: f"{_one_line(arguments)} -> {result}" for result, name, arguments in functions
    }
    nm = "nm", "--dynamic", "--defined-only", "-j", PACKAGE / "lib/libopyard.so"
    for name in subprocess.check_output(nm, text=True).split():
        yield f"c {name} {declared.get(name, 'is exported, but not declared')}"
    for name, body in re.findall(r"typedef \w+ (opyard_\w+) {(.*?)}", text, re.S):
        members = filter(None, map(_one_line, re.split("[,;]", body)))
        yield from (f"c {name} {place} {member}" for place, member in enumerate(members))


def cpp_lines():
    text = re.sub(r"namespace detail {.*?\n}\s*\n}", "", _headers(".hpp"), flags=re.S)
    for result, name, arguments in re.findall(r"^inline (.+?) (\w+)(\([^;]*?\)) {\s", text, re.M):
        yield f"c++ {name} {_one_line(arguments)} -> {result}"
    for name, target in re.findall(r"^using (\w+) = (.+);", text, re.M):
        yield f"c++ {name} is {target}"
    for name, base in re.findall(r"^(?:struct|class|enum class) (\w+)(?: : ([\w:]+))?", text, re.M):
        yield f"c++ {name} is {base or 'a type'}"
    for name in re.findall(r"^(?:inline )?constexpr .*?(\w+) =", text, re.M):
        yield f"c++ {name}"


def _setting_lines(*folders):
    """The CMake options that these folders define, and the variables of ours that they read."""
    suffixes = ".txt", ".cmake", ".py", ".h", ".cpp", ".cu", ".mlu"
    for path in (path for folder in folders for path in [folder, *folder.rglob("*")]):
        if path.suffix not in suffixes:
            continue
        text = path.read_text()
        if path.suffix in (".txt", ".cmake"):
            names = re.findall(r"option\((\w+)", text) + re.findall(
                r"set\((\w+) [^()]* CACHE", text
            )
            yield from (f"cmake {name}" for name in names)
        for name in re.findall(r"""(?:getenv\("|environ\S*["']|ENV{)(OPYARD_\w+)""", text):
            yield f"environment {name}"


def platform_lines(folder):
    yield f"cmake WITH_{folder.name.upper()}"
    if sdk := yaml.safe_load((folder / "platform.yaml").read_text()).get("sdk"):
        yield f"environment {sdk['variable']}"
    yield from _setting_lines(folder)


def setting_lines(root):
    shared = "CMakeLists.txt", "cmake", "core", "ops", "bindings", "platforms/simt"
    yield from _setting_lines(*(root / name for name in shared))
    for path in root.glob("platforms/*/platform.yaml"):
        yield from platform_lines(path.parent)


def format_lines(root):
    return (f"format {path.parent.name}" for path in root.glob("ops/formats/*/format.yaml"))


def all_lines(root, stored):
    """`root` holds the sources of the installed package, and `stored` the releases' files."""
    return {
        *python_lines(),
        *torch_lines(),
        *state_lines(),
        *pickle_lines(stored),
        *command_lines(),
        *c_lines(),
        *cpp_lines(),
        *setting_lines(root),
        *format_lines(root),
    }
