"""Compares the runner's logits with those of transformers in float32, at every position."""

from contextlib import contextmanager

import pytest
import torch

import opyard
from opyard._models.feed_forward import Router

from ..logits import exact_logits, largest_error

TOKENS = 40  # two and a half pages
STEP_TOKENS = {"prefill": TOKENS, "chunks": 7, "decode": 1}
# Of each position's norm. A model of two layers gathers the errors of several roundings.
LIMITS = {torch.float16: 0.006, torch.bfloat16: 0.048}


@contextmanager
def recording_routes():
    """Gives each router's `(ids, weights)` by position. It works within a CUDA graph too."""
    routes, route = {}, Router.route

    def route_and_record(router, x, residual, norm, step):
        weights, ids = route(router, x, residual, norm, step)
        if router not in routes:
            routes[router] = [t.new_zeros(TOKENS, t.shape[1]) for t in (ids, weights)]
        for record, found in zip(routes[router], (ids, weights), strict=True):
            record.index_copy_(0, step.batch.positions, found)
        return weights, ids

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Router, "route", route_and_record)
        yield routes


def logit_errors(folder, exact, device, ways=STEP_TOKENS, **keywords):
    """The largest error through prefill, chunks and decode, each as a share of its limit."""
    errors = {}
    with recording_routes() as routes:
        llm = opyard.LLM(folder, device, **{"activations": None} | keywords)
        if (
            llm.device.type == "cpu"
        ):  # a replay would leave out torch's part in recording the routes
            llm._engine.graphs = None
        for way in ways:
            # Other tokens each time, so that what is left in the cache is of no use.
            tokens = torch.randint(llm.vocab_size, (TOKENS,))
            llm._engine.step_tokens = STEP_TOKENS[way]
            found = llm.logits(tokens.tolist())
            assert found.dtype == torch.float32
            expected = exact_logits(exact, tokens[None], list(routes.values()))[0]
            errors[way] = largest_error(found, expected) / LIMITS[llm._engine.decoder.dtype]
    return errors


def assert_same_logits(folder, exact, device, **keywords):
    errors = logit_errors(folder, exact, device, **keywords)
    assert all(error <= 1 for error in errors.values()), errors
