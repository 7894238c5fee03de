"""How NVIDIA's GEMMs choose their tiles. No GPU is needed."""

import subprocess
from itertools import product

import pytest

from ..programs import output, tool
from ..targets import ROOT

STREAMED, WGMMA, TILED = range(3)
COUNTS = [1, 2, 7, 8, 9, 33, 100, 700, 4096, 163840]


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    program = tmp_path_factory.mktemp("schedule") / "program"
    source = ROOT / "tests/platforms/nvidia_schedule.cpp"
    output(tool("c++"), "-std=c++17", "-fsanitize=undefined", f"-I{ROOT}", source, "-o", program)

    def answers(question, problems, hopper=1):
        lines = "".join(f"{question} {a} {b} {c} {hopper}\n" for a, b, c in problems)
        done = subprocess.run(program, input=lines, capture_output=True, text=True, check=True)
        assert not done.stderr
        return [tuple(map(int, line.split())) for line in done.stdout.splitlines()]

    return answers


def test_an_expert_layer_streams_few_tokens_and_multiplies_many(ask):
    assert ask("experts", [(tokens, 8, 128) for tokens in (1, 16, 256, 4096)]) == [
        (STREAMED, 8, False),
        (STREAMED, 8, True),
        (WGMMA, 48, True),
        (WGMMA, 144, True),
    ]


@pytest.mark.parametrize("hopper", [0, 1])
@pytest.mark.parametrize(("top_k", "experts"), [(1, 1), (2, 8), (4, 60), (8, 384)])
def test_tiles_grow_with_the_batch(ask, top_k, experts, hopper):
    methods, tiles, planned = zip(
        *ask("experts", [(tokens, top_k, experts) for tokens in COUNTS], hopper), strict=True
    )
    assert list(tiles) == sorted(tiles)
    assert set(methods) == ({STREAMED, WGMMA} if hopper else {TILED})
    # With no plan, a warp looks at all the routes at once.
    assert all(has or tokens * top_k <= 32 for has, tokens in zip(planned, COUNTS, strict=True))


def test_a_dense_layer_is_cut_into_whole_slabs(ask):
    problems = list(product(COUNTS, [1, 16, 64, 448], [128, 384, 4096, 14336]))
    found = dict(zip(problems, ask("dense", problems), strict=True))
    for (_, _, channels), (method, tile, rows, parts) in found.items():
        assert 0 < rows <= tile and channels % (128 * parts) == 0
        assert parts == 1 or method == WGMMA
    assert found[100, 64, 14336][3] > 1, "16 tasks would leave most of the GPU idle"
    assert found[4096, 64, 14336][3] == 1


def test_few_tiles_are_cut_into_equal_runs_of_groups(ask):
    problems = list(product([0, *COUNTS], [1, 7, 16, 56, 61], [32, 128, 4096]))
    found = dict(zip(problems, ask("parts", problems), strict=True))
    assert all(groups % parts == 0 for (_, groups, _), (parts,) in found.items())
    assert (found[33, 56, 128], found[700, 56, 128]) == ((8,), (1,))


def test_every_warp_has_a_slab(ask):
    problems = list(product(COUNTS, [1, 2, 3, 6, 17, 56, 112], [0]))
    for (_, slabs, _), (splits, panels, blocks) in zip(
        problems, ask("share", problems), strict=True
    ):
        assert splits <= min(slabs, 8 * blocks)
        assert splits % blocks == 0 and blocks <= 8
        assert splits == 1 or panels == 1, "warps add up their sums in the memory of their rings"
