"""Faults that other libraries shipped, where an operator's own cases do not already meet them."""

import pytest
import torch

from ..harness import check, run, run_once
from ..packing import Unpacked
from ..weights import random_routes, unit_weights
from . import test_moe_wna16_gemm as gemm
from . import test_quantized_experts as experts
from .test_moe_align_block_size import align, alignment
from .test_topk_softmax import routing

on = pytest.mark.operators


@on("topk_softmax")
@pytest.mark.parametrize("count", [1, 3, 60, 160, 257, 384, 512])
def test_the_last_experts_are_chosen_in_any_batch(target, count):
    top_k = min(count, 8)
    # Kernels change their method with the batch, and one failed only past 54,272 tokens.
    for tokens in [1, 33] if target.device.type == "cpu" else [1, 33, 1025, 4097, 54273]:
        logits = (torch.arange(count) / count).repeat(tokens, 1)
        found = run_once(target, target.operator, routing(logits, top_k))[0]["topk_indices"].view
        assert found.unique(dim=0).tolist() == [list(range(count - 1, count - 1 - top_k, -1))]


@on("moe_align_block_size")
@pytest.mark.parametrize("tokens", [3, 600])
def test_a_batch_of_padding_alone_lists_nothing(target, tokens):
    target.skip_if_it("trusts_indices")
    assert align(target, alignment(torch.full((tokens, 2), -1), 4, 4))[2] == [0]


@on("quantized_experts")
@pytest.mark.parametrize("tokens", [1, 3, 600])
def test_a_batch_of_padding_alone_gives_zeros(target, tokens):
    arguments = experts.layer(tokens, 4, 2, 128, 128)
    arguments["topk_ids"].fill_(-1)
    assert not experts.compute(target, arguments).any()


@on("moe_wna16_gemm")
def test_a_route_does_not_depend_on_its_place(target):
    target.skip_if_it("unrepeatable")
    if target.slot == 31:
        pytest.skip("PyTorch's matrix product does not promise it")
    arguments = gemm.example(150, block=64)
    routes = arguments["sorted_token_ids"].clone()
    count = int((routes == 300).int().argmax())  # the first expert's
    routes[:count] = routes[torch.randperm(count)]
    shuffled = arguments | {"sorted_token_ids": routes}
    assert torch.equal(*(run(target, target.operator, a)["output"] for a in (arguments, shuffled)))


@on("moe_wna16_gemm")
def test_a_list_that_ends_within_its_last_block(target):
    target.skip_if_it("trusts_indices")
    arguments = gemm.gemm(torch.ones(17, 32), unit_weights(1, 8, 32, 32), torch.zeros(17, 1).int())
    arguments |= {
        "sorted_token_ids": torch.tensor([*range(16), *[17] * 112, 16]).int(),
        "expert_ids": torch.zeros(9).int(),
        "num_tokens_post_pad": torch.tensor([144]).int(),
    }
    assert check(target, target.operator, arguments)["output"].unique().tolist() == [32]


@on("quantized_experts")
def test_a_layer_split_within_its_groups(target):
    """Four ranks get 192 of 768 channels each, so groups of 128 become two of 64."""
    whole = experts.layer(3, 2, 2, 128, 768, (128, 128))
    gate_up, down = whole["gate_up"], whole["down"]
    headers = [header.repeat_interleave(2, -1) for header in (down.scales, down.qzeros)]

    def on_rank(rank):
        rows = (t.unflatten(1, (2, 4, -1))[:, :, rank].flatten(1, 2) for t in gate_up[:3])
        columns = (t.chunk(4, -1)[rank].contiguous() for t in (down.qweight, *headers))
        weights = {"gate_up": Unpacked(*rows, gated=True), "down": Unpacked(*columns)}
        return experts.check(target, whole | weights).float()

    expected = experts.check(target, whole).float()
    assert (sum(map(on_rank, range(4))) - expected).norm() < 0.01 * expected.norm()


@on("quantized_experts")
@pytest.mark.parametrize("tokens", [1, 4, 100])
def test_a_graph_follows_new_routes(target, tokens):
    if target.device.type != "cuda" or not target.is_capturable:
        pytest.skip("only a GPU's kernels are captured")
    arguments = experts.layer(tokens, 8, 2, 128, 128)
    tensors, call = run_once(target, target.operator, arguments)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        call()
    news = torch.randn(tokens, 128).bfloat16(), *random_routes(tokens, 8, 2)
    for name, new in zip(("input", "topk_weights", "topk_ids"), news, strict=True):
        tensors[name].view.copy_(new)
        arguments[name] = new
    graph.replay()
    assert torch.equal(tensors["out"].view.cpu(), run(target, target.operator, arguments)["out"])


@on("moe_wna16_gemm")
def test_one_token_fits_its_scratch(target):
    routing_weights, ids = random_routes(1, 64, 8)
    arguments = gemm.gemm(
        torch.ones(1, 512), unit_weights(64, 2560, 512, 128), ids, routing_weights, 8
    )
    found = run(target, target.operator, arguments)["output"]  # which checks the guard bytes
    torch.testing.assert_close(found, (512 * routing_weights[..., None]).to(found).expand_as(found))
