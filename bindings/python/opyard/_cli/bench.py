"""`opyard bench`: run one benchmark of `_bench`, and print its report."""

import argparse
from importlib import import_module
from typing import NamedTuple

from .. import _native
from .._runtime.defaults import DEFAULT_BIT, DEFAULT_GROUP_SIZE
from . import options as shared
from . import threads
from .output import note, write

MAX_TOKENS = 1 << 24
FORMATS = "int4", "fp8", "mxfp4", "nvfp4"
TASKS = "decode", "long-context", "prompt", "batch"
MODELS = "qwen3-30b-a3b", "llama-3.1-8b", "gpt-oss-20b"


class Benchmark(NamedTuple):
    function: str  # under `_bench`; it takes a report, a device, and the options below by name
    options: tuple[str, ...]
    summary: str


_MODEL = "model", "bit", "group_size"
_LAYER = "tokens", "format", "activations"
BENCHMARKS = {
    "experts": Benchmark(
        "operators.experts.run", (*_LAYER, "ggml"), "the expert layer, against ggml or vLLM"
    ),
    "off-grid": Benchmark(
        "operators.experts.run_off_grid", ("tokens",), "the same, on other shapes and formats"
    ),
    "gemm": Benchmark("operators.gemm.run", ("tokens",), "moe_wna16_gemm, against vLLM's"),
    "linear": Benchmark(
        "operators.linear.run", _LAYER, "the dense layer, against torch or Humming"
    ),
    "routing": Benchmark(
        "operators.routing.run", ("tokens",), "choosing and sorting routes, against vLLM"
    ),
    "elementwise": Benchmark(
        "operators.elementwise.run", ("tokens",), "norms, SwiGLU and sums, against memory's speed"
    ),
    "attention": Benchmark(
        "operators.attention.run", (), "paged attention and MLA, against FlashAttention 3"
    ),
    "sample": Benchmark("operators.sample.run", ("tokens",), "drawing tokens from 152,000 logits"),
    "call": Benchmark("operators.call.run", (), "the host's time for one tiny call from Python"),
    "decode": Benchmark(
        "models.decode.run", ("compile",), "a random Qwen3-30B-A3B in 40 GB, against transformers"
    ),
    "model": Benchmark(
        "models.model.run", _MODEL, "an unquantised MoE model, rounded, against transformers"
    ),
    "generate": Benchmark(
        "models.generate.run",
        ("model", "tasks", "gguf", "llama_cpp", "ik_llama_cpp"),
        "a whole model on the runner, against llama.cpp and ik_llama.cpp",
    ),
    "engine": Benchmark(
        "models.engine.run", ("models",), "random models of real sizes on the runner, against vLLM"
    ),
    "vllm": Benchmark(
        "models.vllm.run", ("models",), "the same models in vLLM, with our plug-in and without"
    ),
    "load": Benchmark("models.load.run", _MODEL, "the time and memory that load_model takes"),
}
DEFAULTS = {
    "model": shared.DEFAULT_MODEL,
    "bit": DEFAULT_BIT,
    "group_size": DEFAULT_GROUP_SIZE,
    "format": FORMATS[0],
}


def add_to(commands: shared.Commands) -> argparse.ArgumentParser:
    listing = "".join(f"  {name:13}{one.summary}\n" for name, one in BENCHMARKS.items())
    parser = commands.add_parser(
        "bench",
        help="measure speed against peers",
        description=f"Times each peer that it finds beside Opyard, and checks every result.\n\n"
        f"benchmarks:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "what",
        nargs="?",
        choices=BENCHMARKS,
        default="experts",
        metavar="BENCHMARK",
        help="one of those above" + shared.WITH_DEFAULT,
    )
    add("--json", action="store_true", help="print JSON, not a table")
    add(
        "--tokens",
        type=shared.whole_number(1, MAX_TOKENS),
        nargs="+",
        metavar="N",
        help="batch sizes, in place of an operator's usual ones",
    )
    add(
        "--format",
        choices=FORMATS,
        help=f"experts and linear: the weights' format (default: {DEFAULTS['format']})",
    )
    add("--activations", choices=("int8", "fp8"), help="experts and linear: round them to this")
    add("--ggml", metavar="LIBRARY", help="experts: libggml-cpu.so, if not on the loader's path")
    add("--compile", action="store_true", help="decode: torch.compile each model")
    add("--model", help=f"generate, model and load: what to run (default: {DEFAULTS['model']})")
    add(
        "--tasks",
        nargs="+",
        choices=TASKS,
        metavar="TASK",
        help=f"generate: any of {', '.join(TASKS)}",
    )
    add(
        "--models",
        nargs="+",
        choices=MODELS,
        metavar="NAME",
        help=f"engine and vllm: any of {', '.join(MODELS)}",
    )
    add("--gguf", metavar="FILE", help="generate: the peers' file, if it is not --model")
    add("--llama-cpp", metavar="FOLDER", help="generate: where llama.cpp's programs are")
    add("--ik-llama-cpp", metavar="FOLDER", help="generate: where ik_llama.cpp's programs are")
    scope = "For model and load, with an unquantised checkpoint."
    shared.add_rounding(parser, scope, str(DEFAULTS["group_size"]))
    shared.add_hardware(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    import torch

    from .._bench.report import Report
    from .._nn.devices import platform_of, resolve

    benchmark = BENCHMARKS[options.what]
    every_option = {name for one in BENCHMARKS.values() for name in one.options}
    for name in sorted(every_option - set(benchmark.options)):
        if getattr(options, name):
            note(f"`opyard bench {options.what}` has no use for {shared.flag(name)}")
    given = {name: getattr(options, name) for name in benchmark.options}
    given |= {name: value for name, value in DEFAULTS.items() if given.get(name, value) is None}

    threads.set_count(options.threads)
    device = resolve("bench", options.device)
    platform = platform_of(device)
    report = Report({platform: _native.open_platform(platform), "threads": torch.get_num_threads()})
    module, _, function = benchmark.function.rpartition(".")
    getattr(import_module(f"opyard._bench.{module}"), function)(report, device, **given)
    write((report.json() if options.json else report.table()) + "\n")
