"""What NVIDIA's GEMM kernels need of their schedules, however those are tuned. No GPU is needed."""

import json
import subprocess
from itertools import product
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from ..programs import output, tool
from ..targets import ROOT

COUNTS = [1, 2, 7, 8, 9, 33, 100, 700, 4096, 163840]
WARP_SIZE, LARGEST_CLUSTER, WGMMA_GRAIN = 32, 8, 16
TILED_TILES = 8, 16, 32, 64  # those that with_tile_tokens knows


class Gpu(NamedTuple):
    multiprocessors: int
    is_hopper: bool


H100, SLICE_OF_H100, A100 = Gpu(132, True), Gpu(16, True), Gpu(108, False)
each_gpu = pytest.mark.parametrize("gpu", [H100, SLICE_OF_H100, A100], ids=["h100", "mig", "a100"])


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Gives a dictionary from each problem to its answer."""
    program = tmp_path_factory.mktemp("schedule") / "program"
    source = ROOT / "tests/platforms/nvidia_schedule.cpp"
    output(tool("c++"), "-std=c++17", "-fsanitize=undefined", f"-I{ROOT}", source, "-o", program)

    def answers(question, gpu, *choices):
        problems = list(product(*choices))
        start = f"{question} {gpu.multiprocessors} {gpu.is_hopper:d}"
        lines = "".join(f"{start} {a} {b} {c}\n" for a, b, c in problems)
        done = subprocess.run(program, input=lines, capture_output=True, text=True, check=True)
        assert not done.stderr
        found = (SimpleNamespace(**json.loads(line)) for line in done.stdout.splitlines())
        return dict(zip(problems, found, strict=True))

    return answers


@pytest.fixture(scope="module")
def limits(ask):
    return ask("limits", H100, [0], [0], [0])[0, 0, 0]


def assert_a_kernel_takes_it(schedule, gpu, limits):
    if schedule.method == "tiled":
        assert schedule.tile in TILED_TILES
        return
    assert gpu.is_hopper
    if schedule.method == "streamed":
        assert schedule.tile == limits.streamed_tile
    else:
        assert schedule.planned
        assert 0 < schedule.tile <= limits.wgmma_tile
        assert schedule.tile % limits.wgmma_tile_step == 0


@each_gpu
def test_a_kernel_takes_every_expert_layer(ask, limits, gpu):
    found = ask("experts", gpu, COUNTS, [1, 2, 8, 10, 40], [0, 1, 8, 60, 384])
    for (tokens, top_k, _), schedule in found.items():
        assert_a_kernel_takes_it(schedule, gpu, limits)
        if not schedule.planned:
            assert schedule.method == "streamed"
            assert tokens * top_k <= WARP_SIZE, "each lane of a warp looks at one route"
        if schedule.sums_routes:
            assert (tokens, schedule.method) == (1, "streamed")
            assert top_k <= limits.streamed_warps, "each warp of a thread block takes one route"


def test_only_the_tiled_kernel_gets_layers_that_do_not_fit_slabs(ask, limits):
    experts = ask("odd_experts", H100, COUNTS, [2], [8])
    dense = ask("dense", H100, COUNTS, [64], [limits.slab - 32])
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
def test_a_kernel_takes_every_dense_layer(ask, limits, gpu):
    found = ask("dense", gpu, COUNTS, [1, 16, 64, 448], [128, 384, 2880, 4064, 4096, 14336])
    for (_, _, channels), schedule in found.items():
        assert_a_kernel_takes_it(schedule, gpu, limits)
        if schedule.method == "wgmma":
            assert 0 < schedule.block_rows <= schedule.tile
            assert schedule.parts == 1 or channels % (limits.slab * schedule.parts) == 0
        else:
            # These kernels number the rows themselves, and know nothing of parts.
            assert not schedule.planned
            assert (schedule.block_rows, schedule.parts) == (schedule.tile, 1)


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


@pytest.mark.parametrize("gpu", [H100, SLICE_OF_H100], ids=["h100", "mig"])
@pytest.mark.parametrize("question", ["fp8_dense", "odd_fp8_dense"])
def test_an_fp8_kernel_takes_every_dense_layer(ask, limits, gpu, question):
    is_aligned = question == "fp8_dense"
    for schedule in ask(question, gpu, [0, *COUNTS], [0, 1, 16, 448], [1, 3, 112]).values():
        assert_an_fp8_kernel_takes_it(schedule, is_aligned, limits)
        assert (schedule.planned, schedule.block_rows, schedule.parts) == (False, schedule.tile, 1)
        assert schedule.task_panels in ((1, 2, 4) if is_aligned else (1, 2))


def test_split_k_serves_only_layers_that_would_leave_the_gpu_idle(ask):
    few_rows, many_rows = ask("dense", H100, [128, 163840], [32], [1 << 20]).values()
    assert few_rows.parts > 1 and many_rows.parts == 1
    few_tiles, many_tiles = ask("tiled_parts", H100, [1, 163840], [1024], [128]).values()
    assert few_tiles.parts > 1 and many_tiles.parts == 1


@each_gpu
def test_the_tiled_kernels_parts_are_equal_runs_of_groups(ask, gpu):
    found = ask("tiled_parts", gpu, [0, *COUNTS], [1, 7, 16, 56, 61], [32, 128, 4096])
    for (_, groups, _), answer in found.items():
        assert answer.parts >= 1 and groups % answer.parts == 0


@pytest.mark.parametrize("gpu", [H100, SLICE_OF_H100], ids=["h100", "mig"])
def test_the_streamed_kernel_takes_every_split(ask, limits, gpu):
    found = ask("warp_split", gpu, COUNTS, [1, 2, 3, 6, 17, 56, 112], [0])
    for (_, slabs, _), split in found.items():
        assert 1 <= split.warps_per_panel <= slabs, "every warp needs a slab"
        assert split.cluster_blocks <= LARGEST_CLUSTER
        assert split.warps_per_panel % split.cluster_blocks == 0
        assert split.warps_per_panel // split.cluster_blocks <= limits.streamed_warps
        if split.warps_per_panel > 1:
            assert split.panels_per_warp == 1, "their rings must be free to hold their sums"
