"""The ranks' shares of a layer add up to the layer, as the packers' own libraries dequantise it."""

import pytest
import torch

import opyard
from opyard._integrations.vllm.experts_share import experts_share
from opyard._integrations.vllm.linear_share import LinearShare, rows_of_rank

from ...checkpoints import folders
from ...checkpoints.folders import BLOCK, K, Q, stacks, write
from ...checkpoints.test_floats import PACKERS as FLOAT_PACKERS
from ...logits import largest_error
from ...packers import Awq, CompressedTensors, Gptq

pytestmark = pytest.mark.needs("quantized_linear", "quantized_experts")
PACKERS = {
    "awq": Awq(64),
    "awq-rows": Awq(-1),
    "gptq-reordered": Gptq(group_size=64, sym=False, desc_act=True),
    "gptq-8-reordered": Gptq(bits=8, group_size=64, sym=True, desc_act=True),
    "compressed": CompressedTensors(all=(["Linear"], dict(num_bits=8, group_size=64))),
    **{key: FLOAT_PACKERS[key] for key in ("compressed-partial-blocks", "mxfp4", "nvfp4", "mixed")},
}
EXPERTS, HIDDEN, INNER = 2, 192, 192
SHAPES = {Q: (64, HIDDEN), K: (96, HIDDEN)} | {
    f"{BLOCK}.experts.{expert}.{part}_proj": (INNER, HIDDEN)
    for expert in range(EXPERTS)
    for part in ("gate", "up", "down")
}
TOLERANCE = 3 * torch.finfo(torch.float16).eps


@pytest.fixture(scope="module", params=PACKERS)
def stored(request, tmp_path_factory):
    """A folder, and its matrices in float32."""
    folder = tmp_path_factory.mktemp(request.param)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folders, "SHAPES", SHAPES)
        torch.manual_seed(0)
        real = write(folder, PACKERS[request.param])
    return folder, {name: matrix.float() for name, matrix in real.items()}


def test_ranks_hold_copies_of_too_few_heads():
    rows = [rows_of_rank([8, 4, 4], [2, 2, 2], rank, 4) for rank in range(4)]
    assert rows[1] == [2, 3, 8, 9, 12, 13]
    assert rows[2] == [4, 5, 10, 11, 14, 15]


def test_a_layer_that_is_not_split_is_whole_on_every_rank():
    assert rows_of_rank([3, 2], [3, 2], 1, 2) == [0, 1, 2, 3, 4]


def test_a_share_of_the_rows(stored, device):
    folder, real = stored
    checkpoint, x = opyard.Checkpoint(folder, device), torch.randn(5, HIDDEN).half()
    for rank in 0, 1, 31:  # an odd share of K parts two zero points that lie in one byte
        rows = rows_of_rank([64, 96], [2, 3], rank, 32)
        share = LinearShare(checkpoint, [Q, K], rows, range(HIDDEN))
        exact = x.float() @ torch.cat([real[Q], real[K]])[rows].T
        assert largest_error(share(x.to(device)), exact) < TOLERANCE


# A share is a group, a group and a half, or less than the smallest group of most formats.
@pytest.mark.parametrize("ranks", [3, 2, 8])
def test_a_share_of_the_columns(stored, ranks, device):
    folder, real = stored
    checkpoint, width = opyard.Checkpoint(folder, device), HIDDEN // ranks
    for start in range(0, HIDDEN, width):
        x = torch.randn(5, width).half()
        share = LinearShare(checkpoint, [Q], range(64), range(start, start + width))
        exact = x.float() @ real[Q][:, start : start + width].T
        assert largest_error(share(x.to(device)), exact) < TOLERANCE


@pytest.mark.parametrize(("ranks", "group_size"), [(3, 64), (2, 32)])
def test_groups_are_split_no_further_than_they_must(ranks, group_size, tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "SHAPES", {Q: SHAPES[Q]})
    write(tmp_path, Awq(64))
    width = HIDDEN // ranks
    (piece,) = LinearShare(
        opyard.Checkpoint(tmp_path), [Q], range(64), range(width, 2 * width)
    ).pieces
    assert piece.inputs is None
    assert (piece.linear.in_features, piece.linear.groups) == (width, width // group_size)


@pytest.mark.parametrize("ranks", [2, 4])  # four ranks get shares of different sizes
def test_the_shares_of_the_experts_add_up(stored, ranks, device, monkeypatch):
    folder, real = stored
    monkeypatch.setattr(folders, "EXPERTS", EXPERTS)
    gate_up, down = stacks(real)
    biases = {
        "gate_up_bias": torch.randn(EXPERTS, 2 * INNER).half(),
        "down_bias": torch.randn(EXPERTS, HIDDEN).half(),
    }
    x, weights = torch.randn(5, HIDDEN).half(), torch.rand(5, EXPERTS)
    gate, up = (x.float() @ gate_up.mT + biases["gate_up_bias"][:, None]).chunk(2, -1)
    each = (torch.nn.functional.silu(gate) * up) @ down.mT + biases["down_bias"][:, None]
    exact = (each * weights.T[..., None]).sum(0)

    whole = opyard.Checkpoint(folder, device).experts(BLOCK)
    whole |= {name: bias.to(device) for name, bias in biases.items()}
    shares = [opyard.Experts(**experts_share(whole, rank, ranks)) for rank in range(ranks)]
    ids = torch.arange(EXPERTS).repeat(5, 1)
    found = sum(share(x.to(device), weights.to(device), ids.to(device)).float() for share in shares)
    assert largest_error(found, exact) < TOLERANCE
    assert sum(share.down.in_features for share in shares) == INNER


def test_experts_too_narrow_to_share_are_refused(tmp_path):
    write(tmp_path, Awq())
    with pytest.raises(opyard.UnsupportedError, match=r"width 96 .* add --enable-expert-parallel"):
        experts_share(opyard.Checkpoint(tmp_path).experts(BLOCK), 0, 4)
