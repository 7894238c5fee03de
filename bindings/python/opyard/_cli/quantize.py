"""`opyard quantize`: round a model's weights and save them."""

import argparse
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .._runtime.defaults import DEFAULT_BIT
from .._runtime.errors import UnsupportedError, speaking_as
from . import options as shared
from . import threads
from .output import note, status_for

MIXED_NOTE = (
    "a --mixed result is for Opyard. transformers reads neither experts with zero points nor a "
    "quantised tied head, and vLLM may not; leave out --mixed for a result that they read"
)


def add_to(commands: shared.Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "quantize",
        help="round a model's weights and save them",
        description="Rounds a model's experts, or a dense model's linear layers, and saves it as "
        "compressed-tensors with its tokenizer.",
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="hub name or folder, unquantised")
    add(
        "folder",
        metavar="FOLDER",
        help="new, empty, or an unchanged result of this command, which is replaced",
    )
    layers = parser.add_mutually_exclusive_group()
    layers.add_argument(
        "--mixed",
        action="store_true",
        help="save what `opyard generate` makes of MODEL: zero points, and 8 bits for attention "
        "and the head. It is faster and more accurate, but other programs may not read it",
    )
    layers.add_argument(
        "--all-layers",
        action="store_true",
        help="round attention and shared experts too: smaller and faster, but at 4 bits much "
        "less accurate",
    )
    shared.add_rounding(parser, None, "one that fits")
    shared.add_hardware(parser)
    return parser


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP would end Python at once, and leave the half-written files."""
    if threading.current_thread() is not threading.main_thread():  # only it gets signals
        yield
        return
    before = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    # `nohup` starts us with SIGHUP ignored, and it must stay so.
    before = {n: handler for n, handler in before.items() if handler != signal.SIG_IGN}

    def unwind(received: int, _: object) -> None:
        for number in before:  # a second signal must not cut the clean-up short
            signal.signal(number, signal.SIG_IGN)
        sys.exit(status_for(received))

    try:
        for number in before:
            signal.signal(number, unwind)
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run(options: argparse.Namespace) -> None:
    threads.limit_spinning()
    threads.set_count(options.threads)
    from .._checkpoints.checkpoint import Checkpoint
    from .._checkpoints.gguf.locate import refuse_gguf
    from .._checkpoints.saving.plan import PlanOptions, make_plan
    from .._checkpoints.saving.save import save
    from .._integrations.transformers.contents import contents_of
    from .._nn.devices import resolve

    device = resolve("quantize", options.device)
    bit = options.bit or int(DEFAULT_BIT)
    wanted = PlanOptions(bit, options.group_size, options.all_layers, options.mixed)
    with speaking_as("quantize"), _unwinding_on_signals():
        refuse_gguf(options.model)
        checkpoint = Checkpoint(options.model, device)
        if checkpoint.quant_method is not None:
            raise UnsupportedError(f"MODEL: {options.model} is quantised already")
        contents = contents_of(checkpoint)
        plan = make_plan(checkpoint, wanted, contents)
        save(options.model, checkpoint, contents, plan, options.folder, note)
    if options.mixed:
        note(MIXED_NOTE)
    elif any("input_linear" in block.layout[0] for block in checkpoint.blocks.values()):
        note("transformers alone cannot read Granite's quantised experts")
