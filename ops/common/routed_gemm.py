"""What the references of the GEMMs over aligned routes share."""

from collections.abc import Callable

from torch import Tensor


def routes_by_expert(
    sorted_token_ids: Tensor, expert_ids: Tensor, total: Tensor, block_size: int, routes: int
) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {}
    listed = sorted_token_ids.tolist()
    for start, expert in zip(range(0, int(total), block_size), expert_ids.tolist(), strict=False):
        for route in listed[start : start + block_size]:
            if route >= routes:
                break
            if route >= 0:
                found.setdefault(expert, []).append(route)
    return found


def multiply(
    x: Tensor,
    weight_of: Callable[[int], Tensor],
    experts: int,
    routes_of: dict[int, list[int]],
    topk_weights: Tensor | None,
    top_k: int,
    output: Tensor,
) -> None:
    rows = output.zero_().view(len(x) * top_k, output.shape[-1])
    for expert in routes_of.keys() & range(experts):
        routes = routes_of[expert]
        y = x[[route // top_k for route in routes]] @ weight_of(expert).T
        if topk_weights is not None:
            y *= topk_weights.flatten()[routes, None]
        rows[routes] = y.to(rows.dtype)
