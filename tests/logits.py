"""Compares a model's logits with transformers' at every position.

Rounding flips a few tokens' choice of experts, and attention would spread that to every later
token. So the exact model is made to follow those few choices, and then no token is excused.
"""

from contextlib import ExitStack, contextmanager

import torch

# Of all pairs of a token and a layer. A wrong router changes far more.
MOST_CHANGED = 0.15


@contextmanager
def _before_experts(model, hook):
    """Calls `hook(module, (hidden_states, ids, weights))` before each layer's experts."""
    with ExitStack() as stack:
        for name, module in model.named_modules():
            if name.endswith(".experts"):
                stack.enter_context(module.register_forward_pre_hook(hook))
        yield


@torch.no_grad()
def logits_and_routes(model, tokens):
    """A transformers model's logits, and each expert layer's `(ids, weights)`."""
    routes = []
    with _before_experts(model, lambda module, arguments: routes.append(arguments[1:])):
        return model(tokens.to(model.device)).logits, routes


@torch.no_grad()
def exact_logits(exact, tokens, routes=None):
    """transformers' logits for `tokens [B, T]`, following `routes` where they name other experts.

    `routes` has `(ids, weights)` for each expert layer, both `[B * T, top_k]`.
    """
    remaining, changes = list(routes or []), []

    def follow(module, arguments):
        if routes is None:
            return arguments
        hidden_states, own_ids, own_weights = arguments
        ids, weights = remaining.pop(0)
        ids, weights = ids.to(own_ids).view_as(own_ids), weights.to(own_weights).view_as(own_ids)
        changed = (ids.sort().values != own_ids.sort().values).any(-1, keepdim=True)
        changes.append(changed.float().mean().item())
        return hidden_states, ids.where(changed, own_ids), weights.where(changed, own_weights)

    with _before_experts(exact, follow):
        logits = exact(tokens.to(exact.device)).logits
    assert not remaining, "the exact model has fewer expert layers"
    assert sum(changes) <= MOST_CHANGED * len(changes), f"too many routes changed: {changes}"
    return logits


def largest_error(found, exact):
    """Over all positions, relative to each one's norm. It is NaN if any logit is."""
    assert found.shape == exact.shape
    found, exact = found.float().cpu(), exact.float().cpu()
    return ((found - exact).norm(dim=-1) / exact.norm(dim=-1)).max().item()


def logit_error(model, exact):
    """`largest_error` between two transformers models, on two random sequences."""
    tokens = torch.randint(exact.get_input_embeddings().num_embeddings, (2, 20))
    found, routes = logits_and_routes(model, tokens)
    return largest_error(found, exact_logits(exact, tokens, routes))
