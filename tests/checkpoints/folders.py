"""A checkpoint of one layer, written with no model class."""

import json

import torch
from safetensors.torch import save_file

from ..packers import Awq, CompressedTensors, Gptq

BLOCK, ATTENTION = "model.layers.0.mlp", "model.layers.0.self_attn"
Q, K, UP = f"{ATTENTION}.q_proj", f"{ATTENTION}.k_proj", f"{BLOCK}.experts.1.up_proj"
EXPERTS, HIDDEN, INNER = 3, 64, 96
SHAPES = {
    Q: (64, HIDDEN),
    K: (32, HIDDEN),
    **{
        f"{BLOCK}.experts.{expert}.{part}_proj": shape
        for expert in range(EXPERTS)
        for part, shape in dict(gate=(96, 64), up=(96, 64), down=(64, 96)).items()
    },
}
ASYMMETRIC = dict(num_bits=4, group_size=32, symmetric=False)
METHODS = {
    "awq": Awq(),
    "gptq": Gptq(sym=False, desc_act=True),
    "compressed": CompressedTensors(all=(["Linear"], ASYMMETRIC)),
}


def save(folder, tensors, **config):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"dtype": "float16"} | config))
    save_file({n: t.contiguous().clone() for n, t in tensors.items()}, folder / "model.safetensors")


def write(folder, packer=None):
    """Returns each matrix as the packer's own library dequantises it."""
    tensors, real = {}, {}
    for name, shape in SHAPES.items():
        real[name] = (torch.randn(shape) / 10).half()
        real[name][0].abs_()  # for a zero point of 0, which GPTQ v1 stores with a borrow
        if packed := packer and packer.pack(name, real[name]):
            parts, real[name] = packed
            tensors |= {f"{name}.{part}": tensor for part, tensor in parts.items()}
        else:
            tensors[f"{name}.weight"] = real[name]
    save(folder, tensors, quantization_config=packer and packer.settings())
    return real


def stacks(real):
    """Gate and up, and down, of all the experts."""

    def stack(part):
        return torch.stack([real[f"{BLOCK}.experts.{e}.{part}_proj"] for e in range(EXPERTS)])

    return torch.cat([stack("gate"), stack("up")], 1), stack("down")


def read_everything(checkpoint):
    for name in Q, K:
        checkpoint.linear(name, shapes=[SHAPES[name]])
    checkpoint.experts(BLOCK, (EXPERTS, HIDDEN, INNER))
    checkpoint.require_all_read()
