"""The `opyard` command. Each subcommand imports what it needs, so `info` runs without torch."""

import argparse
import sys
from collections.abc import Sequence

from .. import _native
from .._runtime.build import CONTRACTS
from .._runtime.catalog import operators, platforms, slots
from .._runtime.errors import Error

DEFAULT_MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"


def _info(_: argparse.Namespace) -> None:
    rows = [["operator", *platforms()]]
    for name in operators():
        rows.append([name, *(" ".join(map(str, slots(name, p))) or "-" for p in platforms())])
    for name, *cells in rows:
        print(f"{name:24}" + "".join(f"{cell:12}" for cell in cells).rstrip())
    print()
    for platform in platforms():
        try:
            print(f"{platform}: {_native.open_platform(platform)}")
        except Error as error:
            print(error)


def _resolve(_: argparse.Namespace) -> None:
    from .._runtime.resolver import attempt

    if not CONTRACTS:
        print("This build has no contracts; build with WITH_LINKED=ON.")
    unmatched = 0
    for contract in CONTRACTS:
        wanted = contract["wanted"]
        print("{implements} on {platform}, slot {slot}".format(**contract))
        if isinstance(found := attempt(wanted), str):
            unmatched += 1
            print(f"  no match: {found}")
        else:
            print(f"  version: {wanted['distribution']} {found['version']}")
            print(f"  library: {found['library']}\n  schema: {wanted['schemas'][found['schema']]}")
    if unmatched:
        sys.exit(f"opyard: {unmatched} of {len(CONTRACTS)} contracts have no match")


def _generate(options: argparse.Namespace) -> None:
    from .generate import generate

    model = options.model, options.bit, options.group_size, options.device
    generate(options.prompt, *model, options.max_tokens)


def _quantize(options: argparse.Namespace) -> None:
    from .._integrations.transformers.save import save

    scheme = options.bit, options.group_size, options.all_layers
    save(options.model, options.folder, *scheme, options.device)


def _bench(options: argparse.Namespace) -> None:
    import torch

    from .._bench import call, elementwise, experts, gemm, linear, report, routing
    from .._nn.devices import platform_of, resolve

    device = resolve("bench", options.device)
    platform = platform_of(device)
    found = report.Report({platform: _native.open_platform(platform)})
    found.setting["threads"] = torch.get_num_threads()
    if options.what in ("experts", "off-grid"):
        experts.run(found, device, options.ggml, options.tokens, options.what == "off-grid")
    elif options.what == "gemm":
        gemm.run(found, device, platform, options.tokens)
    elif options.what == "linear":
        linear.run(found, device, options.tokens)
    elif options.what == "routing":
        routing.run(found, device, options.tokens)
    elif options.what == "elementwise":
        elementwise.run(found, device, options.tokens)
    elif options.what == "call":
        call.run(found, device, platform)
    elif options.what == "decode":
        from .._bench import decode

        decode.run(found, device, options.compile)
    else:
        from .._bench import load, model

        run = load.run if options.what == "load" else model.run
        run(found, options.model, options.bit, options.group_size, device)
    print(found.json() if options.json else found.table())


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, got {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    default = " (default: %(default)s)"
    rounding = argparse.ArgumentParser(add_help=False)
    add = rounding.add_argument
    add("--bit", type=int, choices=(4, 8), default=4, help="to round weights to" + default)
    add("--group-size", type=int, default=128, help="rounded weights per scale" + default)
    add("--device", default="cpu", help="such as cpu, cuda or nvidia:1" + default)
    model = argparse.ArgumentParser(add_help=False, parents=[rounding])
    model.add_argument("--model", default=DEFAULT_MODEL, help="hub name or folder" + default)

    parser = argparse.ArgumentParser("opyard", description="LLM inference operators.")
    commands = parser.add_subparsers(required=True)
    commands.add_parser("info", help="list operators, platforms and slots").set_defaults(run=_info)
    commands.add_parser("resolve", help="match each linked provider").set_defaults(run=_resolve)

    generate = commands.add_parser("generate", parents=[model], help="answer a prompt")
    generate.add_argument("prompt")
    generate.add_argument("--max-tokens", type=_positive, default=256, help="at most" + default)
    generate.set_defaults(run=_generate)

    quantize = commands.add_parser("quantize", parents=[rounding], help="save compressed-tensors")
    quantize.add_argument("model", metavar="MODEL", help="hub name or folder, unquantised")
    quantize.add_argument("folder", metavar="FOLDER", help="new, empty, or an earlier result")
    quantize.add_argument("--all-layers", action="store_true", help="not only the experts")
    quantize.set_defaults(run=_quantize)

    bench = commands.add_parser("bench", parents=[model], help="measure speed against peers")
    layers = "experts", "off-grid", "gemm", "linear", "routing", "elementwise"
    bench.add_argument(
        "what",
        nargs="?",
        choices=(*layers, "call", "decode", "model", "load"),
        default="experts",
        help="each is described in docs/performance.md" + default,
    )
    bench.add_argument("--tokens", type=_positive, nargs="+", help="in place of the grid's")
    bench.add_argument(
        "--ggml", metavar="LIBRARY", help="libggml-cpu.so, if not on the loader's path"
    )
    bench.add_argument("--compile", action="store_true", help="decode: torch.compile each model")
    bench.add_argument("--json", action="store_true", help="print JSON, not a table")
    bench.set_defaults(run=_bench)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
    except Error as error:
        sys.exit(f"opyard: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"opyard: this command needs {error.name}; install opyard with its [models] extra")
    except KeyboardInterrupt:
        sys.exit(130)
