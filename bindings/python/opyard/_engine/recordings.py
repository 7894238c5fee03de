"""Replays the CPU's decode steps from C++, since Python would take a large share of each.

As with a CUDA graph, a batch is copied into the tensors that its step was recorded with. Rows are
not padded, since on a CPU every row costs time.
"""

from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from .._models.step import Batch
from .._native import Recording
from .batches import BatchArrays, batch_arrays, batch_from_arrays, table_width
from .graphs import padded_width
from .scheduler import Chunk

MAX_SHAPES = 8


class RecordedStep(NamedTuple):
    inputs: BatchArrays
    output: Tensor
    recording: Recording


class DecodeRecordings:
    """Keeps a recording for each of the shapes that were last used."""

    def __init__(self, forward: Callable[[Batch], Tensor]) -> None:
        self._forward = forward
        self._steps: OrderedDict[tuple[int, int], RecordedStep] = OrderedDict()

    def run(self, chunks: list[Chunk]) -> Tensor:
        """Each chunk is one token. The next run may overwrite the result."""
        _, width = shape = len(chunks), padded_width(table_width(chunks))
        inputs = batch_arrays(chunks, width)
        if shape not in self._steps:
            return self._record(shape, inputs)
        self._steps.move_to_end(shape)
        step = self._steps[shape]
        for name, values in inputs.items():
            step.inputs[name][:] = values
        step.recording.replay()
        return step.output

    def _record(self, shape: tuple[int, int], inputs: BatchArrays) -> Tensor:
        recording = Recording()
        output = recording.record(lambda: self._forward(batch_from_arrays(inputs)))
        if recording.can_replay:  # a pruned build may leave an operator to its reference
            self._steps[shape] = RecordedStep(inputs, output, recording)
        if len(self._steps) > MAX_SHAPES:
            self._steps.popitem(last=False)
        return output


class RecordedLogits:
    """Replays the head for as long as its input is the output of one recorded step."""

    def __init__(self, logits: Callable[[Tensor], Tensor]) -> None:
        self._logits = logits
        self._last: tuple[Tensor, Tensor, Recording] | None = None

    def __call__(self, hidden_states: Tensor) -> Tensor:
        """The next call may overwrite the result."""
        if self._last is not None:
            last_input, output, recording = self._last
            if hidden_states is last_input:
                recording.replay()
                return output
        recording = Recording()
        output = recording.record(lambda: self._logits(hidden_states))
        self._last = (hidden_states, output, recording) if recording.can_replay else None
        return output
