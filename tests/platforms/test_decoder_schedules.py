"""How NVIDIA's attention and dense GEMM share their work among blocks. No GPU is needed."""

import subprocess
from collections import namedtuple
from itertools import product

import pytest

from ..programs import output, tool
from ..targets import ROOT

Attention = namedtuple("Attention", "tile_rows spare_rows splits room")
Dense = namedtuple("Dense", "tile_rows parts part_channels room")
# Tokens, sequences, KV heads, query heads for each, and the most keys.
ATTENTION_SIZES = [0, 1, 3, 40, 700], [0, 1, 3, 40], [1, 4, 32], [1, 7, 8, 128], [0, 64, 80, 32768]
# Rows, heads, outputs and channels.
DENSE_SIZES = [0, 1, 16, 17, 65, 4096], [1, 16], [0, 1, 128, 2048, 152064], [0, 8, 520, 7168]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    program = tmp_path_factory.mktemp("schedules") / "program"
    source = ROOT / "tests/platforms/decoder_schedules.cpp"
    output(tool("c++"), "-std=c++17", "-fsanitize=undefined", f"-I{ROOT}", source, "-o", program)

    def answers(question, problems):
        problems = list(problems)
        lines = "".join(f"{question} {' '.join(map(str, sizes))}\n" for sizes in problems)
        done = subprocess.run(program, input=lines, capture_output=True, text=True, check=True)
        assert not done.stderr
        kind = Dense if question == "dense" else Attention
        found = (kind(*map(int, line.split())) for line in done.stdout.splitlines())
        return dict(zip(problems, found, strict=True))

    return answers


def test_decoding_splits_its_keys_until_the_batch_fills_the_gpu(ask):
    found = ask("heads", [(batch, batch, 4, 8, 32768) for batch in (1, 32, 64)]).values()
    assert [(s.tile_rows, s.splits) for s in found] == [(16, 66), (16, 2), (16, 1)]


@pytest.mark.parametrize(("question", "tile_rows"), [("heads", 64), ("mla", 32)])
def test_a_long_prompt_gets_tall_tiles_and_no_splits(ask, question, tile_rows):
    (schedule,) = ask(question, [(4096, 1, 1, 16, 4096)]).values()
    assert (schedule.tile_rows, schedule.splits) == (tile_rows, 1)


@pytest.mark.parametrize("question", ["heads", "mla"])
def test_attention_has_room_for_its_tiles_and_splits(ask, question):
    for (tokens, _, kv_heads, group, _), s in ask(question, product(*ATTENTION_SIZES)).items():
        assert s.splits == 1 or tokens * kv_heads * group * s.splits <= s.room
        assert s.spare_rows == max(-length * group % s.tile_rows for length in range(s.tile_rows))


def test_a_dense_gemm_is_cut_only_if_its_tiles_are_few(ask):
    problems = [(1, 1, 128, 2048), (1, 1, 152064, 2048), (32, 1, 4096, 4096), (4096, 1, 4096, 4096)]
    found = ask("dense", problems).values()
    assert [(s.tile_rows, s.parts) for s in found] == [(16, 8), (16, 1), (64, 4), (128, 1)]


def test_the_parts_cover_the_channels_and_fit_the_workspace(ask):
    for (rows, heads, outputs, channels), s in ask("dense", product(*DENSE_SIZES)).items():
        assert s.parts * s.part_channels >= channels
        if s.parts > 1:
            assert (s.parts - 1) * s.part_channels < channels
            assert rows * heads * outputs * s.parts <= s.room


@pytest.mark.parametrize(
    ("question", "sizes"),
    [("heads", ATTENTION_SIZES), ("dense", DENSE_SIZES)],
    ids=["heads", "dense"],
)
def test_a_workspace_never_shrinks_as_a_size_grows(ask, question, sizes):
    found = ask(question, product(*sizes))
    for problem, schedule in found.items():
        for axis, values in enumerate(sizes):
            for larger in (value for value in values if value > problem[axis]):
                assert found[(*problem[:axis], larger, *problem[axis + 1 :])].room >= schedule.room
