"""A model with its KV cache, which calls take turns to use."""

import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from .._models.decoder import Decoder
from .._native import with_threads_ready
from .._nn.devices import platform_of
from .._runtime.cores import usable_threads
from .batches import last_tokens, make_batch, table_width
from .graphs import DecodeGraphs
from .pages import PAGE_SIZE, PagePool, pages_for
from .recordings import DecodeRecordings
from .rotary_table import RotaryTable
from .scheduler import Chunk, S, Scheduler
from .transfers import upload_batch

# A step's tokens. More make a prompt a little faster, and take more memory.
CPU_STEP_TOKENS, DEVICE_STEP_TOKENS = 512, 8192
CPU_RETAINED_TOKENS = 4096  # of old prefixes, beyond what sequences have needed at once

T = TypeVar("T")


class Engine:
    """Each call has a scheduler of its own, and only one of them holds pages at a time.

    So a call that fails, or is left unfinished, cannot keep another from running. One that takes
    its turn again finds most of its pages where it left them, through their digests.
    """

    def __init__(self, decoder: Decoder, pages: int, max_context: int) -> None:
        self.decoder, self.device = decoder, decoder.device
        is_cpu = self.device.type == "cpu"
        self.step_tokens = CPU_STEP_TOKENS if is_cpu else DEVICE_STEP_TOKENS
        self.pool = PagePool(pages, pages_for(CPU_RETAINED_TOKENS) if is_cpu else None)
        self._rotary = RotaryTable(decoder.architecture.attention.rotary, max_context, self.device)
        self._rotary.fill_to(1 if is_cpu else max_context)  # only the host's memory is taken lazily
        self.forward = partial(
            decoder.hidden_states,
            caches=decoder.new_caches(pages, PAGE_SIZE),
            cos_sin=self._rotary.cos_sin,
        )
        self._platform = platform_of(self.device)
        self.graphs: DecodeGraphs | DecodeRecordings | None = None
        if is_cpu:
            self.graphs = DecodeRecordings(self.forward)
        elif self._platform == "nvidia":
            self.graphs = DecodeGraphs(self.forward, self.device)
        self._last_stream: torch.cuda.Stream | None = None
        self._lock = threading.Lock()
        self._holder: Scheduler[Any] | None = None

    def new_scheduler(self, sequences: Iterable[S]) -> Scheduler[S]:
        return Scheduler(self.pool, sequences, self.step_tokens)

    def take_turn(self, scheduler: Scheduler[Any], work: Callable[[], T]) -> T:
        """Runs `work`, which may use the scheduler and call `step`."""
        with self._lock, torch.inference_mode():
            try:
                if self._holder is not scheduler:
                    self._take_back_pages()
                    scheduler.restart()
                    self._holder = scheduler
                self._wait_for_last_stream()
                threads = usable_threads(torch.get_num_threads())
                return with_threads_ready(self._platform, threads, work)
            except BaseException:
                self._take_back_pages()
                raise

    def step(self, scheduler: Scheduler[Any], *, last_only: bool) -> tuple[list[Chunk], Tensor]:
        """Computes the scheduler's next chunks, and returns them with their hidden states.

        With `last_only`, those are only the states of each chunk's last token.
        """
        chunks = scheduler.schedule()
        self._rotary.fill_to(max(chunk.stop for chunk in chunks))
        is_decoding = all(chunk.stop - chunk.start == 1 for chunk in chunks)
        if self.graphs is not None and is_decoding:
            hidden_states = self.graphs.run(chunks)
        else:
            batch = make_batch(chunks, table_width(chunks))
            last = last_tokens(chunks, self.device) if last_only and not is_decoding else None
            hidden_states = self.forward(upload_batch(batch, self.device), last)
        scheduler.commit(chunks)
        return chunks, hidden_states

    def abandon(self, scheduler: Scheduler[Any]) -> None:
        """Frees the pages of a call that will take no more turns."""
        # The garbage collector may call this in the middle of this thread's own turn, and waiting
        # would then never end. Whoever has the lock has taken the pages back anyway.
        if self._lock.locked():
            return
        with self._lock:
            if self._holder is scheduler:
                self._take_back_pages()

    def _wait_for_last_stream(self) -> None:
        """A turn may leave a step running, so wait for it if this turn uses another stream."""
        if self.device.type != "cuda":
            return
        stream = torch.cuda.current_stream(self.device)
        if self._last_stream is not None and self._last_stream != stream:
            self._last_stream.synchronize()
        self._last_stream = stream

    def _take_back_pages(self) -> None:
        self._holder = None
        self.pool.release_all()
