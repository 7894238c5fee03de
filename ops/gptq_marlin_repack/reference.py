from torch import Tensor

from ..common.marlin import fields, repack


def gptq_marlin_repack(
    b_q_weight: Tensor,
    perm: Tensor | None,
    size_k: int,
    size_n: int,
    num_bits: int,
    is_a_8bit: bool,
    out: Tensor,
) -> None:
    q = fields(b_q_weight, num_bits).transpose(1, 2).flatten(0, 1)
    if perm is not None:
        valid = (perm >= 0) & (perm < size_k)
        q = q[perm * valid] * valid[:, None]
    repack(q, num_bits, is_a_8bit, out)
