"""What NVIDIA's GEMM kernels need of their schedules, however those are tuned. No GPU is needed."""

from collections import defaultdict
from functools import partial

import pytest

from .questions import (
    H100,
    LARGEST_BLOCK,
    LARGEST_CLUSTER,
    WARP_SIZE,
    answers,
    compiled,
    each_gpu,
    each_hopper,
)

COUNTS = [1, 2, 7, 8, 9, 33, 100, 145, 700, 4096, 163840]
BOTH = False, True
WGMMA_GRAIN = 16
TILES = 8, 16, 32, 64  # those that the tiled kernel and the panel kernel are compiled for
# Tokens, routes for each, and experts.
EXPERT_LAYERS = COUNTS, [1, 2, 8, 10, 40], [0, 1, 8, 60, 384]
# Rows, panels, channels, and whether the format has a direct kernel and a panel kernel.
DENSE_LAYERS = COUNTS, [1, 16, 64, 448], [96, 128, 384, 2880, 4064, 4096, 14336], BOTH, BOTH


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    return partial(answers, compiled("nvidia_schedule.cpp", tmp_path_factory.mktemp("schedule")))


@pytest.fixture(scope="module")
def limits(ask):
    return ask("limits", H100)[()]


def assert_a_kernel_takes_it(schedule, gpu, limits):
    if schedule.method != "panel_wgmma":
        assert schedule.cluster_blocks == 1
    if schedule.method == "tiled":
        assert schedule.tile in TILES
        return
    assert gpu.is_hopper
    if schedule.method in ("direct", "streamed"):
        assert schedule.tile == limits.streamed_tile
    elif schedule.method == "panel_wgmma":
        assert schedule.tile in TILES
        assert 1 <= schedule.task_panels <= limits.task_panels
        assert 1 <= schedule.cluster_blocks <= LARGEST_CLUSTER
    else:
        assert schedule.method == "wgmma"
        assert 0 < schedule.tile <= limits.wgmma_tile
        assert schedule.tile % limits.wgmma_tile_step == 0


def order_of_summation(schedule):
    """Two schedules that agree in this give a row the same bits."""
    parts = getattr(schedule, "parts", 1) * schedule.cluster_blocks
    if schedule.method == "tiled":
        return "tiled", schedule.tile, parts
    # The other kernels share a row's slabs among as many warps as the batch leaves idle.
    assert schedule.method in ("wgmma", "panel_wgmma")
    return "wgmma", parts


def assert_the_order_ignores_the_batch(found):
    orders = defaultdict(set)
    for (_, *layer), schedule in found.items():
        orders[tuple(layer)].add(order_of_summation(schedule))
    assert not {layer: several for layer, several in orders.items() if len(several) > 1}


@each_gpu
def test_a_kernel_takes_every_expert_layer(ask, limits, gpu):
    found = ask("experts", gpu, *EXPERT_LAYERS)
    for (tokens, top_k, _), schedule in found.items():
        assert_a_kernel_takes_it(schedule, gpu, limits)
        if not schedule.planned:
            assert schedule.method == "streamed"
            assert tokens * top_k <= WARP_SIZE, "each lane of a warp looks at one route"
        if schedule.sums_routes:
            assert (tokens, schedule.method) == (1, "streamed")
            assert top_k <= limits.streamed_warps, "each warp of a thread block takes one route"


@each_gpu
def test_invariant_experts_sum_in_one_order(ask, limits, gpu):
    found = ask("invariant_experts", gpu, *EXPERT_LAYERS, BOTH, BOTH)
    assert_the_order_ignores_the_batch(found)
    for (tokens, top_k, _, in_slabs, has_panel_kernel), schedule in found.items():
        assert_a_kernel_takes_it(schedule, gpu, limits)
        assert in_slabs or schedule.method == "tiled"
        assert has_panel_kernel or schedule.method != "panel_wgmma"
        if not schedule.planned:
            assert schedule.method == "panel_wgmma" and tokens * top_k <= WARP_SIZE


def test_only_the_tiled_kernel_gets_layers_that_do_not_fit_slabs(ask, limits):
    experts = ask("odd_experts", H100, COUNTS, [2], [8])
    dense = ask("dense", H100, COUNTS, [64], [limits.slab - 32], BOTH, BOTH)
    assert {schedule.method for schedule in (experts | dense).values()} == {"tiled"}


@each_gpu
@pytest.mark.parametrize(("top_k", "experts"), [(1, 1), (2, 8), (8, 384)])
def test_tiles_grow_with_the_batch(ask, gpu, top_k, experts):
    schedules = list(ask("experts", gpu, COUNTS, [top_k], [experts]).values())
    tiles = [schedule.tile for schedule in schedules]
    assert tiles == sorted(tiles) and tiles[0] < tiles[-1]
    if gpu.is_hopper:
        assert (schedules[0].method, schedules[-1].method) == ("streamed", "wgmma")


@each_gpu
@pytest.mark.parametrize("question", ["dense", "invariant_dense"])
def test_a_kernel_takes_every_dense_layer(ask, limits, gpu, question):
    for layer, schedule in ask(question, gpu, *DENSE_LAYERS).items():
        rows, _, channels, has_direct_kernel, has_panel_kernel = layer
        assert_a_kernel_takes_it(schedule, gpu, limits)
        assert not schedule.planned, "nothing fills a plan for a dense layer"
        if schedule.method == "wgmma":
            assert 0 < schedule.block_rows <= schedule.tile
            assert schedule.parts == 1 or channels % (limits.slab * schedule.parts) == 0
        else:
            # These kernels know nothing of parts.
            assert (schedule.block_rows, schedule.parts) == (schedule.tile, 1)
        if schedule.method == "direct":
            assert has_direct_kernel and rows == 1
        if schedule.method == "panel_wgmma":
            assert has_panel_kernel
            assert (schedule.cluster_blocks - 1) * limits.slab < channels, "each block needs a slab"
        blocks_of_a_part, left_over = divmod(schedule.blocks, schedule.parts)
        assert not left_over
        assert 0 <= blocks_of_a_part * schedule.block_rows - rows < schedule.block_rows


@each_gpu
def test_an_invariant_dense_layer_sums_in_one_order(ask, gpu):
    assert_the_order_ignores_the_batch(ask("invariant_dense", gpu, *DENSE_LAYERS))


@each_gpu
def test_a_second_call_takes_only_the_rows_past_the_last_whole_tile(ask, limits, gpu):
    counts = range(0, 4400, 37)
    found = ask("dense", gpu, counts, [16, 64, 448], [4096], [True], [True])
    for (rows, *_), answer in found.items():
        if answer.first_rows != rows:
            assert 0 < answer.first_rows == rows - rows % limits.wgmma_tile


@each_hopper
def test_the_direct_kernels_warps_cover_the_slabs_and_fit_a_block(ask, limits, gpu):
    found = ask("direct_split", gpu, COUNTS, [1, 2, 8, 40], [1, 3, 4, 5, 16, 23, 112])
    assert {split.suits for split in found.values()} == {False, True}
    for (_, routes, slabs), split in found.items():
        assert split.parts <= slabs <= split.parts * limits.direct_slabs
        assert split.warps == routes * split.parts
        if split.suits:
            assert split.warps <= limits.direct_warps <= LARGEST_BLOCK // WARP_SIZE


def assert_an_fp8_kernel_takes_it(schedule, is_aligned, limits):
    if schedule.method == "streamed":
        assert is_aligned and schedule.tile == limits.streamed_tile
    else:
        assert schedule.method == "wgmma"
        assert 0 < schedule.tile <= limits.fp8_wgmma_tile and schedule.tile % WGMMA_GRAIN == 0


@pytest.mark.parametrize("question", ["fp8_experts", "odd_fp8_experts"])
def test_an_fp8_kernel_takes_every_expert_layer(ask, limits, question):
    for schedule in ask(question, H100, [0, *COUNTS], [1, 8], [0, 8, 384]).values():
        assert_an_fp8_kernel_takes_it(schedule, question == "fp8_experts", limits)
        assert schedule.planned or schedule.method == "streamed"


@each_hopper
def test_an_fp8_kernel_takes_every_dense_layer(ask, limits, gpu):
    found = ask("fp8_dense", gpu, [0, *COUNTS], [0, 1, 16, 448], [1, 3, 112], BOTH, BOTH)
    for (*_, is_aligned, is_invariant), schedule in found.items():
        assert_an_fp8_kernel_takes_it(schedule, is_aligned, limits)
        if is_invariant:
            assert order_of_summation(schedule) == ("wgmma", 1)
        assert (schedule.planned, schedule.block_rows, schedule.parts) == (False, schedule.tile, 1)
        assert schedule.task_panels in ((1, 2, 4) if is_aligned else (1, 2))


def test_split_k_serves_only_layers_that_would_leave_the_gpu_idle(ask):
    for has_panel_kernel in BOTH:
        found = ask("dense", H100, [128, 163840], [32], [1 << 20], [False], [has_panel_kernel])
        few_rows, many_rows = (s.parts * s.cluster_blocks for s in found.values())
        assert few_rows > 1 and many_rows == 1
    few_tiles, many_tiles = ask("tiled_parts", H100, [1, 163840], [1024], [128]).values()
    assert few_tiles.parts > 1 and many_tiles.parts == 1


@each_gpu
def test_the_tiled_kernels_parts_are_equal_runs_of_groups(ask, gpu):
    found = ask("tiled_parts", gpu, [0, *COUNTS], [1, 7, 16, 56, 61], [32, 128, 4096])
    for (_, groups, _), answer in found.items():
        assert answer.parts >= 1 and groups % answer.parts == 0


@each_hopper
def test_the_streamed_kernel_takes_every_split(ask, limits, gpu):
    found = ask("warp_split", gpu, COUNTS, [1, 2, 3, 6, 17, 56, 112], [0])
    for (_, slabs, _), split in found.items():
        assert 1 <= split.warps_per_panel <= slabs, "every warp needs a slab"
        assert split.cluster_blocks <= LARGEST_CLUSTER
        assert split.warps_per_panel % split.cluster_blocks == 0
        assert split.warps_per_panel // split.cluster_blocks <= limits.streamed_warps
        if split.warps_per_panel > 1:
            assert split.panels_per_warp == 1, "their rings must be free to hold their sums"
