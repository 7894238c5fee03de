"""Changes to a checkpoint's folder. Each function returns one, to be called with the folder."""

import json

from safetensors.torch import load_file, save_file


def edit_tensors(change):
    def edit(folder):
        tensors = {k: t.clone() for k, t in load_file(folder / "model.safetensors").items()}
        change(tensors)
        tensors = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})

    return edit


def edit_tensor(name, change):
    """`change` gets the tensor, or None if there is none."""
    return edit_tensors(lambda tensors: tensors.update({name: change(tensors.get(name))}))


def drop_tensor(name):
    return edit_tensors(lambda tensors: tensors.pop(name))


def edit_config(*path, **changes):
    """`path` leads to an object within the config."""

    def edit(folder):
        place = config = json.loads((folder / "config.json").read_bytes())
        for key in path:
            place = place[key]
        place |= changes
        (folder / "config.json").write_text(json.dumps(config))

    return edit


def edit_quantization(*path, **changes):
    return edit_config("quantization_config", *path, **changes)
