"""The figures of `opyard eval`."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..._checkpoints.progress import progress
from ..._runtime.errors import ArgumentError
from .models import Model


class Window(NamedTuple):
    inputs: list[int]
    targets: list[int]  # what should follow each of the last inputs


def windows(token_ids: list[int], special_ids: list[int], context: int) -> list[Window]:
    """Each token after the first is a target once, with at most `context - 1` tokens before it.

    If the text starts with a special token, every window does, since such models fail without it.
    """
    opening = token_ids[:1] if token_ids[0] in special_ids else []
    found, start = [], 0
    while start < len(token_ids) - 1:
        prefix = opening if start > 0 and context > 2 else []
        tokens = token_ids[start : start + context - len(prefix)]
        found.append(Window(prefix + tokens[:-1], tokens[1:]))
        start += len(tokens) - 1
    return found


def _log_probabilities(model: Model, window: Window) -> Iterator[Tensor]:
    """A row for each target. A long window's logits are never all in memory."""
    skipped = len(window.inputs) - len(window.targets)
    for chunk in model.logits_in_chunks(window.inputs):
        yield from chunk[skipped:].cpu().log_softmax(-1)
        skipped = max(0, skipped - len(chunk))


def _perplexity(total_loss: float, count: int) -> float:
    return torch.tensor(total_loss / count, dtype=torch.float64).exp().item()


def score(model: Model, reference: "Model | None", text: list[Window]) -> dict[str, float]:
    if reference and reference.vocab_size != model.vocab_size:
        raise ArgumentError(
            f"--reference: has {reference.vocab_size} tokens, but the model has {model.vocab_size}"
        )
    count = sum(len(window.targets) for window in text)
    loss = reference_loss = divergence = agreements = 0.0
    for window in progress(text, "Scoring", unit="window"):
        reference_rows = _log_probabilities(reference, window) if reference else None
        for target, row in zip(window.targets, _log_probabilities(model, window), strict=True):
            loss -= row[target].item()
            if reference_rows is not None:
                exact = next(reference_rows)
                reference_loss -= exact[target].item()
                divergence += (exact.exp() * (exact - row)).sum().item()
                if exact.argmax() == row.argmax():
                    agreements += 1
    figures = {"tokens": count, "perplexity": _perplexity(loss, count)}
    if reference:
        figures["reference_perplexity"] = _perplexity(reference_loss, count)
        figures["mean_kl_divergence"] = divergence / count
        figures["same_top_token"] = agreements / count
    return figures
