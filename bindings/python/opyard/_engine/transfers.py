"""Copies between the host and a device that keep neither of them waiting."""

import torch
from torch import Tensor

from .._models.step import Batch


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Does not wait for the device. `tensor` may be freed at once, since the driver copies it."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def joined_bytes(batch: Batch) -> Tensor:
    """One copy to a device is quicker than six."""
    # Counted in bytes, a long prompt has so many elements that torch would wake all its threads.
    return torch.cat([tensor.flatten().view(torch.int32) for tensor in batch]).view(torch.uint8)


def batch_in_bytes(memory: Tensor, like: Batch) -> Batch:
    """Views of what `joined_bytes` gave. They are aligned, since the widest dtypes come first."""
    parts = memory.split_with_sizes([tensor.nbytes for tensor in like])
    views = (part.view(t.dtype).view(t.shape) for part, t in zip(parts, like, strict=True))
    return Batch(*views)


def upload_batch(batch: Batch, device: torch.device) -> Batch:
    if device.type == "cpu":
        return batch
    return batch_in_bytes(upload(joined_bytes(batch), device), batch)


class Download:
    """A copy to the host that waits only for the work before it, and holds up none after it."""

    def __init__(self, tensor: Tensor) -> None:
        self._done = None
        if not tensor.is_cuda:
            self._copy = tensor.cpu()
            return
        stream = torch.cuda.Stream(tensor.device)
        stream.wait_stream(torch.cuda.current_stream(tensor.device))
        with torch.cuda.stream(stream):
            self._copy = tensor.to("cpu", non_blocking=True)
        self._done = stream.record_event()

    def wait(self) -> Tensor:
        if self._done is not None:
            self._done.synchronize()
        return self._copy
