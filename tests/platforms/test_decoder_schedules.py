"""What NVIDIA's attention and dense GEMM need of their schedules, however those are tuned.

No GPU is needed.
"""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import pytest

from .questions import H100, LARGEST_CLUSTER, answers, compiled, each_gpu


class Shape(NamedTuple):
    key_width: int
    value_width: int
    is_mla: bool = False
    is_paged: bool = True
    has_softcap: bool = False
    fits_tensor_map: bool = True
    has_near_tokens: bool = True


HEADS, MLA = Shape(128, 128), Shape(576, 512, is_mla=True)
SHAPES = [
    HEADS,
    Shape(64, 64),
    Shape(80, 80),
    HEADS._replace(is_paged=False),
    HEADS._replace(has_softcap=True),
    HEADS._replace(fits_tensor_map=False),
    HEADS._replace(has_near_tokens=False),
    MLA,
    MLA._replace(fits_tensor_map=False),
    Shape(128, 96, is_mla=True),
]
BOTH = False, True
# Tokens, sequences, KV heads, query heads for each, and the most keys.
ATTENTION_SIZES = [0, 1, 3, 40, 700], [0, 1, 3, 40], [1, 4, 32], [1, 7, 8, 128], [0, 64, 80, 32768]
# Rows, heads, outputs and channels.
DENSE_SIZES = [0, 1, 9, 17, 65, 4096], [1, 16], [0, 1, 128, 2048, 152064], [0, 8, 520, 7168]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    return partial(answers, compiled("decoder_schedules.cpp", tmp_path_factory.mktemp("schedules")))


def assert_a_kernel_takes_it(schedule, shape, gpu):
    if schedule.method == "tiled":
        return
    assert gpu.is_hopper and not shape.has_softcap
    if schedule.method == "latent":
        assert shape == MLA
        return
    assert not shape.is_mla and shape.key_width == shape.value_width in (64, 128)
    if schedule.method == "streamed":
        assert shape.is_paged and shape.has_near_tokens
    else:
        assert schedule.method in ("wgmma", "spans") and shape.fits_tensor_map


@each_gpu
def test_a_kernel_takes_all_attention_and_has_room_for_it(ask, gpu):
    for problem, s in ask("attention", gpu, *ATTENTION_SIZES, SHAPES, BOTH).items():
        tokens, _, kv_heads, group, _, shape, _ = problem
        assert_a_kernel_takes_it(s, shape, gpu)
        assert 1 <= s.cluster_blocks <= (LARGEST_CLUSTER if s.method == "streamed" else 1)
        parts, left_over = divmod(s.splits, s.cluster_blocks)
        assert parts >= 1 and not left_over
        assert parts == 1 or tokens * kv_heads * group * parts <= s.room
        assert s.split_keys.bit_count() == 1, "a task divides by it with a shift"


def test_a_sequences_last_tile_has_enough_spare_rows(ask):
    found = ask("attention", H100, [1, 40, 700], [1], [4], [1, 7, 8, 128], [80], SHAPES, BOTH)
    for (_, _, _, group, *_), s in found.items():
        assert s.spare_rows == max(-length * group % s.tile_rows for length in range(s.tile_rows))


@each_gpu
@pytest.mark.parametrize("shape", [HEADS, MLA], ids=["heads", "mla"])
def test_decoding_splits_its_keys_until_the_batch_fills_the_gpu(ask, gpu, shape):
    batches = [(size, size) for size in (1, 4, 32, 1024)]
    found = ask("attention", gpu, batches, [1], [8], [32768], [shape], [False])
    splits = [schedule.splits for schedule in found.values()]
    assert splits == sorted(splits, reverse=True) and splits[0] > splits[-1] == 1


@each_gpu
def test_a_long_prompt_gets_tiles_no_shorter_than_decodings_and_no_splits(ask, gpu):
    for shape in SHAPES:
        found = ask("attention", gpu, [1, 8192], [1], [1], [8], [8192], [shape], [False])
        token, prompt = found.values()
        assert prompt.tile_rows >= token.tile_rows and prompt.splits == 1


@each_gpu
def test_invariant_attention_sums_in_one_order(ask, gpu):
    orders = defaultdict(set)
    for problem, s in ask("attention", gpu, *ATTENTION_SIZES, SHAPES, [True]).items():
        *_, most_keys, shape, _ = problem
        if s.splits > 1:
            assert s.method == "spans", "only spans are joined alike by one block and by many"
            assert s.splits * s.split_keys >= most_keys, "a block takes one span at most"
        # MLA's two tiles take steps of different sizes.
        orders[shape].add((s.method, s.split_keys, s.tile_rows if shape.is_mla else None))
    assert not {shape: several for shape, several in orders.items() if len(several) > 1}


def test_a_dense_gemm_is_cut_only_if_its_tiles_are_few(ask):
    problems = [(16, 1, 128, 4096), (16, 1, 152064, 4096), (4096, 1, 4096, 4096)]
    few, wide, tall = ask("dense", H100, problems, [False]).values()
    assert few.parts > wide.parts == tall.parts == 1


@each_gpu
def test_the_parts_cover_the_channels_and_fit_the_workspace(ask, gpu):
    for (rows, heads, outputs, channels, _), s in ask("dense", gpu, *DENSE_SIZES, BOTH).items():
        assert s.parts * s.part_channels >= channels
        if s.method == "streamed":
            assert rows <= s.tile_rows and s.parts == 1
        if s.parts > 1:
            assert (s.parts - 1) * s.part_channels < channels
            assert rows * heads * outputs * s.parts <= s.room


@each_gpu
def test_an_invariant_dense_gemm_sums_in_one_order(ask, gpu):
    found = ask("dense", gpu, *DENSE_SIZES, [True]).values()
    assert {(schedule.method, schedule.parts) for schedule in found} == {("tiled", 1)}


@pytest.mark.parametrize("is_invariant", BOTH, ids=["usual", "invariant"])
@pytest.mark.parametrize(
    ("question", "sizes", "shape"),
    [("attention", ATTENTION_SIZES, HEADS), ("dense", DENSE_SIZES, ())],
    ids=["attention", "dense"],
)
def test_a_workspace_never_shrinks_as_a_size_grows(ask, question, sizes, shape, is_invariant):
    found = ask(question, H100, *sizes, [shape], [is_invariant])
    for problem, schedule in found.items():
        for axis, values in enumerate(sizes):
            for larger in (value for value in values if value > problem[axis]):
                assert found[(*problem[:axis], larger, *problem[axis + 1 :])].room >= schedule.room


def test_a_divisor_is_exact(ask):
    near_powers = {2**power + step for power in range(32) for step in (-1, 0, 1)}
    numbers = sorted(n for n in {*range(50), *near_powers, 10**9 + 7} if n < 2**31)
    for (number, divisor), found in ask("divide", H100, numbers, numbers[1:]).items():
        assert (found.quotient, found.remainder) == divmod(number, divisor)
