from torch import Tensor

from ..common.marlin import fields, in_order, repack


def awq_marlin_repack(
    b_q_weight: Tensor, size_k: int, size_n: int, num_bits: int, is_a_8bit: bool, out: Tensor
) -> None:
    repack(in_order(fields(b_q_weight, num_bits)).flatten(1), num_bits, is_a_8bit, out)
