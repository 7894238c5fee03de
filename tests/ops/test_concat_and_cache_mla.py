import pytest
import torch

from ..harness import check, short, strided
from . import test_reshape_and_cache_flash

OPERATOR = "concat_and_cache_mla"
FREE_SIZES = {"kv_cache"}
settle = test_reshape_and_cache_flash.settle


def example(tokens=5, latent=32, rope=8, pages=3, page_size=16, dtype=torch.bfloat16):
    return dict(
        latent=torch.randn(tokens, latent).to(dtype),
        key_rope=torch.randn(tokens, rope).to(dtype),
        slot_mapping=torch.randperm(pages * page_size)[:tokens].clone(),
        kv_cache=torch.randn(pages, page_size, latent + rope).to(dtype),
    )


@pytest.mark.smoke
def test_known_slots(target):
    arguments = example(2) | {"slot_mapping": torch.tensor([-1, 35])}
    expected = arguments["kv_cache"].clone()
    expected[2, 3, :32], expected[2, 3, 32:] = arguments["latent"][1], arguments["key_rope"][1]
    assert torch.equal(check(target, OPERATOR, arguments)["kv_cache"], expected)


@pytest.mark.parametrize(
    "sizes",
    [
        (70, 512, 64, 2, 64, torch.bfloat16),
        (0, 8, 8, 1, 16, torch.float16),
        (4, 3, 0, 2, 5, torch.float16),
        (9, 33, 7, 4, 3, torch.float32),
    ],
    ids=short,
)
def test_shapes(target, sizes):
    check(target, OPERATOR, example(*sizes))


def test_slots_out_of_range_are_skipped(target):
    target.skip_if_it("trusts_indices")
    arguments = example() | {"slot_mapping": torch.tensor(test_reshape_and_cache_flash.BAD_SLOTS)}
    assert torch.equal(check(target, OPERATOR, arguments)["kv_cache"], arguments["kv_cache"])


def test_strided(target):
    arguments = example()
    views = {name: strided(arguments[name]) for name in ("latent", "key_rope", "kv_cache")}
    check(target, OPERATOR, arguments | views)
