"""Two gloo ranks on loopback, which share five experts, against one process."""

import os
import re
import subprocess
import sys

import pytest
import torch

import opyard

from .. import tiny_models
from ..nn.test_experts import distance
from ..packers import Gptq, convert
from ..targets import ROOT
from .test_models import NEEDS

pytestmark = pytest.mark.needs(*NEEDS)
LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
TOKENS = [torch.arange(40).view(2, 20), torch.arange(50, 61)[None]]
PROMPTS = [torch.tensor([[1, 2, 3]]), torch.tensor([[4]])]


def batch(*ids):
    ids = torch.tensor(ids, dtype=torch.int64).view(-1, 2)
    return torch.randn(len(ids), 64).half(), ids, torch.rand(ids.shape)


CASES = {
    "both": [batch(0, 4, 1, 0, 2, 3), batch(4, 1)],
    "none_is_routed_to_a_rank": [batch(0, 1, 1, 0), batch(0, 1)],
    "a_rank_has_none_of_its_own": [batch(), batch(0, 4, 3, 2)],
    "none_at_all": [batch(), batch()],
    "routes_out_of_range": [batch(-1, 5, 2, 2**40), batch(7, 0)],
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The folder, each rank's results, and what rank 0 said after rank 1 died."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("ranks")
    tiny_models.save(folder / "stacked", "granitemoe", torch.float16, num_local_experts=5)
    tiny_models.save(folder / "source", "qwen2_moe", torch.float16, num_experts=5)
    convert(folder / "source", folder, Gptq(sym=False, desc_act=True))
    torch.save((TOKENS, PROMPTS, list(CASES.values())), folder / "inputs.pt")
    command = [sys.executable, "-m", "tests.integrations.ranks", folder]
    options = dict(cwd=ROOT, env=LOOPBACK, stderr=subprocess.PIPE, text=True)
    ranks = [subprocess.Popen([*command, rank], **options) for rank in "01"]
    try:
        # Well within the group's own timeout.
        errors = [rank.communicate(timeout=240)[1] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert [rank.returncode for rank in ranks] == [1, 9], errors
    return folder, [torch.load(folder / f"rank{rank}.pt") for rank in "01"], errors[0]


@pytest.mark.filterwarnings("ignore:load_model. bit and group_size are ignored")
@pytest.mark.parametrize("name", ["stacked", "packed"])
def test_logits(run, name):
    folder, results, _ = run
    model = opyard.load_model(folder / name, 8, 32)
    for tokens, found in zip(TOKENS, results, strict=True):
        assert distance(found["logits"][name], model(tokens).logits) < 3e-3


@pytest.mark.parametrize("case", CASES)
def test_one_layer(run, case):
    folder, results, _ = run
    experts = opyard.load_model(folder / "packed").model.layers[0].mlp.experts
    for arguments, found in zip(CASES[case], results, strict=True):
        found = found["layer"][list(CASES).index(case)]
        torch.testing.assert_close(found, experts(*arguments), rtol=2e-3, atol=1e-3)


def test_ranks_generate_answers_of_different_lengths(run):
    folder, results, _ = run
    model = opyard.load_model(folder / "packed")
    for rank, found in enumerate(results):
        expected = model.generate(PROMPTS[rank], max_new_tokens=3 + 4 * rank)
        assert torch.equal(found["generated"], expected)


def test_a_rank_reads_and_holds_only_its_own_experts(run):
    for found, mine in zip(run[1], ({0, 1}, {2, 3, 4}), strict=True):
        rows = {row for name, row in found["read"] if "put_linear" in name}
        named = re.findall(r"\.experts\.(\d+)\.", " ".join(name for name, _ in found["read"]))
        assert rows == set(map(int, named)) == mine
        assert found["held"] == len(mine)


def test_the_example(run):
    for rank, found in enumerate(run[1]):
        assert re.fullmatch(rf"rank {rank}: '(w\d+ ?){{11,}}'\n", found["example"])


def test_a_dead_rank_is_an_error(run):
    assert "opyard.DeviceError: experts: rank 0 lost another rank" in run[2]


def test_what_is_no_group(tmp_path):
    with pytest.raises(opyard.ArgumentError, match=r"^load_model: process_group: expected"):
        opyard.load_model(tmp_path, process_group=2)
