"""Matching vLLM's layers to a checkpoint, and what is refused. None of this needs vLLM."""

from types import SimpleNamespace

import pytest
import torch

import opyard
from opyard._integrations.vllm import source as source_module
from opyard._integrations.vllm.expert_options import activation_of, local_experts, refuse_options
from opyard._integrations.vllm.placeholders import Placeholders
from opyard._integrations.vllm.source import Source

from ...checkpoints.folders import ATTENTION, BLOCK, K, Q, write
from ...edits import edit_tensors
from ...packers import Awq

pytestmark = pytest.mark.needs("quantized_linear", "quantized_experts")
JOINED = {"qk_proj": ["q_proj", "k_proj"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awq")
    write(folder, Awq())
    floats = {f"{name}.weight": torch.ones(8, 64) for name in (f"{BLOCK}.gate", "visual.0.qkv")}
    edit_tensors(lambda tensors: tensors.update(floats))(folder)
    return folder


@pytest.fixture
def source(folder):
    return Source(opyard.Checkpoint(folder))


def test_layers_are_found_by_their_parts_and_floats_are_left(source):
    assert source.find(f"{ATTENTION}.qk_proj", JOINED) == [Q, K]
    assert source.find(f"{BLOCK}.experts", JOINED) == [BLOCK]
    assert source.find(f"{BLOCK}.gate", JOINED) == []
    source.require_all_found()


def test_a_model_may_rename_its_layers(source):
    source.rename(lambda names: {k.replace(".self_attn.", ".attn."): v for k, v in names.items()})
    assert source.find("model.layers.0.attn.qk_proj", JOINED) == [Q, K]


def test_an_unknown_layer_is_refused_only_among_quantised_ones(source):
    assert source.find("visual.0.renamed", {}) == []
    for layer in f"{ATTENTION}.renamed", "decoder.layers.0.q_proj":
        with pytest.raises(opyard.UnsupportedError, match=f"no weights under the name of {layer}"):
            source.find(layer, {})


def test_a_matrix_that_no_layer_took_is_refused_unless_another_rank_has_its_layer(source):
    source.find("visual.0.qkv", {})
    source.require_all_found()
    source.find(Q, {})
    source.find(f"{BLOCK}.experts", {})
    with pytest.raises(opyard.UnsupportedError, match=f"{K} is quantised, but vLLM's model"):
        source.require_all_found()


def test_a_build_with_only_linked_slots_is_refused(folder, monkeypatch):
    monkeypatch.setattr(source_module, "slots", lambda operator, platform: [16, 31])
    with pytest.raises(opyard.UnsupportedError, match="no pack_weights of its own for cpu"):
        Source(opyard.Checkpoint(folder))


def test_placeholders_hold_nothing_and_take_weights_once(source):
    layer = torch.nn.Module()
    placeholders = Placeholders(layer, source)
    placeholders.add_for_linear([Q, K])
    sizes = {name: parameter.numel() for name, parameter in layer.named_parameters()}
    assert sizes == {"qweight": 0, "qzeros": 0, "scales": 0}
    scales = source.checkpoint.tensor(f"{K}.scales")
    layer.scales.weight_loader(layer.scales, scales, "k")
    with pytest.raises(opyard.UnsupportedError, match="vLLM's model rearranges it"):
        layer.scales.weight_loader(layer.scales, scales.flip(1), "k")
    placeholders.remove()
    assert not list(layer.parameters())
    with pytest.raises(opyard.UnsupportedError, match="into a running model"):
        placeholders.remove()


def experts(activation="silu", backend=None, **settings):
    parallel = SimpleNamespace(
        use_all2all_kernels=backend is not None,
        use_ag_rs_all2all_kernels=backend == "allgather_reducescatter",
        all2all_backend=backend,
    )
    return SimpleNamespace(
        activation=SimpleNamespace(value=activation),
        moe_config=SimpleNamespace(moe_parallel_config=parallel),
        **{"apply_router_weight_on_input": False} | settings,
    )


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (experts("relu2_no_mul"), "activation relu2_no_mul is not one of silu"),
        (experts(swiglu_limit=10.0), "silu is not supported with swiglu_limit"),
        (experts("swigluoai", swiglu_beta=2.0), "not supported with swiglu_beta"),
        (experts(apply_router_weight_on_input=True), "apply_router_weight_on_input"),
        (experts(backend="deepep_low_latency"), "--all2all-backend deepep_low_latency"),
    ],
)
def test_experts_that_we_would_compute_wrongly_are_refused(layer, message):
    with pytest.raises(opyard.UnsupportedError, match=message):
        refuse_options(layer)
        activation_of(layer, {})


def test_local_experts_come_in_the_order_of_their_places():
    assert local_experts(torch.tensor([-1, 1, -1, 0])) == [3, 1]
