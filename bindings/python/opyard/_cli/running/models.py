"""Opens a model on the runner, or on transformers if the runner does not know it."""

from typing import TYPE_CHECKING, TypeAlias

from ..._checkpoints.checkpoint import Checkpoint, gguf_of
from ..._engine.llm import LLM
from ..._engine.tokenizer import tokenizer_of
from ..._nn.devices import resolve
from ..._runtime.defaults import DEFAULT_BIT
from ..._runtime.errors import UnsupportedError
from ..output import note

if TYPE_CHECKING:
    from .fallback import Fallback

Model: TypeAlias = "LLM | Fallback"


class Source:
    """A model's small files. They come first, so that their faults show before the long load."""

    def __init__(self, name: str, device: str) -> None:
        self.name = name
        self.checkpoint = Checkpoint(name, resolve("--device", device))
        self.tokenizer = tokenizer_of(self.checkpoint, name)

    def load(self, bit: int | None, group_size: int | None) -> Model:
        """Each is None if its flag was not given."""
        if self.checkpoint.quant_method is None:
            return self._load(bit or DEFAULT_BIT, group_size)
        if bit is not None or group_size is not None:
            note(f"{self.name} is quantised already, so --bit and --group-size do nothing")
        return self._load(DEFAULT_BIT, None)

    def load_unrounded(self) -> Model:
        """A quantised model keeps its weights, but its activations are not rounded."""
        return self._load(None, None, activations=None)

    def _load(
        self, bit: int | None, group_size: int | None, activations: str | None = "auto"
    ) -> Model:
        try:
            return self._on_the_runner(bit, group_size, activations)
        except UnsupportedError as error:
            if gguf_of(self.checkpoint):  # nothing else could run it
                raise
            note(f"running through transformers, which is slower, because of this: {error}")
        from .fallback import Fallback  # transformers takes seconds to import

        return Fallback(self.name, self.checkpoint, self.tokenizer, bit, group_size)

    def _on_the_runner(
        self, bit: int | None, group_size: int | None, activations: str | None
    ) -> LLM:
        llm = LLM(self.name, self.checkpoint.device, bit, group_size, activations)
        # Only a step shows whether this platform and build have every operator that it calls.
        llm.generate([[0]], max_tokens=1)
        return llm
