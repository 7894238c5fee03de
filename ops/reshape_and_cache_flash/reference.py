from torch import Tensor

from ..common.cache import write_slots


def reshape_and_cache_flash(
    key: Tensor, value: Tensor, slot_mapping: Tensor, key_cache: Tensor, value_cache: Tensor
) -> None:
    write_slots(key_cache, slot_mapping, key)
    write_slots(value_cache, slot_mapping, value)
