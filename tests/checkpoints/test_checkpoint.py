"""`opyard.Checkpoint`: names, shapes, joined and rounded weights, and layouts of experts."""

import pytest
import torch

import opyard
from opyard._checkpoints.roles import roles

from ..edits import edit_tensor
from ..packers import Gptq
from ..programs import python
from .folders import BLOCK, METHODS, UP, K, Q, read_everything, save, stacks, write


def assert_same_state(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("method", [None, *METHODS])
def test_names_and_shapes_are_those_of_the_weights(method, tmp_path):
    write(tmp_path, METHODS.get(method))
    checkpoint = opyard.Checkpoint(tmp_path)
    assert checkpoint.config == {"dtype": "float16"}
    assert checkpoint.dtype == torch.float16
    assert checkpoint.matrices == {Q: (64, 64), K: (32, 64)}
    assert {name: block[:3] for name, block in checkpoint.blocks.items()} == {BLOCK: (3, 64, 96)}
    assert checkpoint.is_quantized(BLOCK) == checkpoint.is_quantized(Q) == (method is not None)


@pytest.mark.needs("fused_experts", "wna16_gemm")
def test_unquantised_weights_are_rounded_as_the_modules_round_them(device, tmp_path):
    real = {name: weight.to(device) for name, weight in write(tmp_path).items()}
    checkpoint = opyard.Checkpoint(tmp_path, device)
    assert_same_state(
        opyard.Experts(**checkpoint.experts(BLOCK, bit=8, group_size=32)),
        opyard.Experts.quantize(*stacks(real), 8, 32),
    )
    assert_same_state(
        opyard.Linear(**checkpoint.linear(Q, K)),
        opyard.Linear.quantize(torch.cat([real[Q], real[K]]), None, 4, 64),
    )
    fitted = checkpoint.experts(BLOCK, symmetric=True)
    assert [fitted[key].scales.shape[2] for key in ("gate_up", "down")] == [64 // 64, 96 // 32]
    assert fitted["down"].qzeros is None


@pytest.mark.needs("wna16_gemm")
def test_joined_matrices_keep_their_own_schemes_and_biases(device, tmp_path):
    real = write(tmp_path, Gptq(dynamic={".*k_proj": {"bits": 8, "group_size": 64, "sym": False}}))
    bias, x = torch.randn(32).half(), torch.randn(3, 64).half()
    edit_tensor(f"{K}.bias", lambda _: bias)(tmp_path)
    found = opyard.Linear(**opyard.Checkpoint(tmp_path, device).linear(Q, K))(x.to(device))
    exact = torch.cat([x.float() @ real[Q].float().T, x.float() @ real[K].float().T + bias], 1)
    torch.testing.assert_close(found.float().cpu(), exact, rtol=4e-3, atol=4e-3)


@pytest.mark.parametrize(
    ("packer", "expected"),
    [
        (None, True),
        (Gptq(), True),
        (Gptq(desc_act=True), False),
        (Gptq(dynamic={".*k_proj": {"bits": 8}}), False),
        (Gptq(dynamic={"-:.*k_proj": {}}), False),
    ],
)
def test_which_matrices_join(packer, expected, tmp_path):
    write(tmp_path, packer)
    assert opyard.Checkpoint(tmp_path).can_join(Q, K) == expected


GATE_UP, DOWN = torch.randn(3, 64, 32).half(), torch.randn(3, 32, 32).half()
GATE, UPS = GATE_UP.chunk(2, 1)


@pytest.mark.parametrize(
    "layout",
    [
        {"experts.{}.gate_proj": GATE, "experts.{}.up_proj": UPS, "experts.{}.down_proj": DOWN},
        {"experts.{}.w1": GATE, "experts.{}.w3": UPS, "experts.{}.w2": DOWN},
        {"experts.{}.gate_up_proj": GATE_UP, "experts.{}.down_proj": DOWN},
        {"experts.gate_up_proj": GATE_UP, "experts.down_proj": DOWN},
        {"input_linear.{}.linear": GATE_UP, "output_linear.{}.linear": DOWN},
        {"input_linear.weight": GATE_UP, "output_linear.weight": DOWN},
    ],
    ids=lambda layout: next(iter(layout)),
)
def test_experts_in_every_layout(layout, tmp_path):
    tensors = {}
    for name, stack in layout.items():
        if "{}" in name:
            tensors |= {f"mlp.{name.format(e)}.weight": matrix for e, matrix in enumerate(stack)}
        else:
            tensors[f"mlp.{name}"] = stack
    save(tmp_path, tensors)
    checkpoint = opyard.Checkpoint(tmp_path)
    local = checkpoint.experts("mlp", (3, 32, 32), local_experts=[2])
    checkpoint.require_all_read()
    whole = checkpoint.experts("mlp")
    for key in "gate_up", "down":
        assert all(map(torch.equal, local[key].of(0), whole[key].of(2)))
    assert all(map(torch.equal, checkpoint.expert_weights("mlp"), (GATE_UP, DOWN)))
    assert checkpoint.matrices == {}


def test_each_expert_of_a_stack_is_checked(tmp_path):
    def read_with(value):
        down = DOWN.clone()
        down[1] = value
        save(tmp_path, {"mlp.experts.gate_up_proj": GATE_UP, "mlp.experts.down_proj": down})
        opyard.Checkpoint(tmp_path).experts("mlp")

    with pytest.warns(UserWarning, match="has a matrix of zeros"):
        read_with(0)
    with pytest.raises(opyard.ArgumentError, match="down_proj holds values that are not finite"):
        read_with(torch.nan)


def test_roles(tmp_path):
    expected = {
        "lm_head": "head",
        "model.embed_tokens": "embedding",
        "model.layers.0.mlp.gate": "router",
        "model.layers.0.mlp.gate_proj": "linear",
        "model.layers.0.mlp.shared_expert_gate": "router",
        "model.layers.0.block_sparse_moe.router.layer": "router",
    }
    save(tmp_path, {f"{name}.weight": torch.ones(2, 2) for name in expected})
    assert roles(opyard.Checkpoint(tmp_path)) == expected


@pytest.mark.parametrize(
    ("value", "message"),
    [(torch.nan, "not finite"), (-torch.inf, "not finite"), (1e6, "too large for torch.float16")],
)
def test_floats_must_be_finite_after_the_cast(value, message, tmp_path):
    weight = torch.ones(4, 32)
    weight[2, 5] = value
    save(tmp_path, {"w.weight": weight})
    checkpoint = opyard.Checkpoint(tmp_path)
    for read, name in (checkpoint.tensor, "w.weight"), (checkpoint.weight, "w"):
        with pytest.raises(opyard.ArgumentError, match=f"w.weight holds values that are {message}"):
            read(name)


def test_a_weight_that_is_not_finite_is_not_rounded(tmp_path):
    write(tmp_path)
    edit_tensor(f"{UP}.weight", lambda weight: weight / 0)(tmp_path)
    with pytest.raises(opyard.ArgumentError, match=f"{UP}.weight holds values that are not finite"):
        read_everything(opyard.Checkpoint(tmp_path))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.tensor("none"), "lacks none"),
        (lambda c: c.weight(Q, (64, 10**9)), r"has shape \[64, 64\], but .* \[64, 1000000000\]"),
        (lambda c: c.linear(), "expected one or more names"),
        (lambda c: c.linear(Q, bit=3), "bit: must be 4 or 8"),
        (lambda c: c.linear(Q, bit=None), "q_proj was expected to be stored quantised"),
        (lambda c: c.linear(Q, f"{BLOCK}.experts.0.down_proj"), "differ in their inputs"),
        (lambda c: c.experts("model"), "has no experts under model"),
        (lambda c: c.experts(BLOCK, (4, 64, 96)), r"of \[3, 64, 96\], but .* imply \[4, 64, 96\]"),
        (lambda c: c.experts(BLOCK, local_experts=[3]), "local_experts: expected some of the 3"),
        (lambda c: c.require_all_read([r"\.experts\."]), f"no place for {K}.weight, or for 1 more"),
    ],
)
def test_a_wrong_request(call, message, tmp_path):
    write(tmp_path)
    with pytest.raises(opyard.Error, match=message):
        call(opyard.Checkpoint(tmp_path))


@pytest.mark.parametrize("method", [None, *METHODS])
def test_it_ignores_the_default_device(method, tmp_path):
    write(tmp_path, METHODS.get(method))
    expected = opyard.Checkpoint(tmp_path).experts(BLOCK)
    with torch.device("meta"):
        found = opyard.Checkpoint(tmp_path).experts(BLOCK)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_it_needs_no_transformers(tmp_path):
    write(tmp_path)
    done = python(
        f"import opyard, sys; opyard.Checkpoint({str(tmp_path)!r}).experts({BLOCK!r}); "
        "print('transformers' in sys.modules)"
    )
    assert done.stdout == "False\n", done.stderr
