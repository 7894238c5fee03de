"""Damaged quantisation settings give a result or an error of ours."""

import pytest

import opyard
from opyard._checkpoints.files import reading
from opyard._checkpoints.methods import method_for

from ..damage import damaged

CT_WEIGHTS = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32}
QUANTISATIONS = [
    {"quant_method": "awq", "bits": 4, "group_size": 32, "version": "gemm"},
    {"bits": 8, "group_size": -1, "sym": True, "dynamic": {"+:.*up": {"bits": 4}}},
    {
        "quant_method": "compressed-tensors",
        "format": "pack-quantized",
        "config_groups": {"0": {"targets": ["re:.*up", "Linear"], "weights": CT_WEIGHTS}},
    },
    {
        "quant_method": "auto-round",
        "bits": 8,
        "group_size": 32,
        "extra_config": {".*up": {"bits": 4}},
    },
]


@pytest.mark.parametrize("sound", QUANTISATIONS, ids=["awq", "gptq", "compressed", "auto-round"])
def test_quantisation_settings(sound, for_all):
    def check(document):
        try:
            with reading("config.json"):  # as the loader has it; choosing a scheme comes later
                chosen = method_for(document)
            bit, group_size, *_ = chosen.scheme("mlp.up")
        except opyard.Error:
            return
        assert type(bit) is type(group_size) is int and bit in (4, 8)
        assert group_size == -1 or (group_size > 0 and group_size % 32 == 0)

    assert method_for(sound).scheme("mlp.up").bit == 4
    for_all(damaged(sound), check, times=20)
