from torch import Tensor

from ..common.gguf_blocks import FORMATS


def split_gguf_blocks(
    blocks: Tensor,
    qweight: Tensor,
    scales: Tensor,
    minimums: Tensor | None,
    subscales: Tensor | None,
    subminimums: Tensor | None,
    kind: str,
) -> None:
    if blocks.numel() == 0:
        return
    _, rearrange = FORMATS[kind.upper()]
    plain = rearrange(blocks.flatten(0, 1))
    outputs = {"qweight": qweight, "scales": scales, "minimums": minimums}
    outputs |= {"subscales": subscales, "subminimums": subminimums}
    for name, out in outputs.items():
        if out is not None:
            out.copy_(plain[name].reshape(out.shape))
