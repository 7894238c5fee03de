import torch
from torch import Tensor

from ..common.cache import write_slots


def concat_and_cache_mla(
    latent: Tensor, key_rope: Tensor, slot_mapping: Tensor, kv_cache: Tensor
) -> None:
    write_slots(kv_cache, slot_mapping, torch.cat([latent, key_rope], -1))
