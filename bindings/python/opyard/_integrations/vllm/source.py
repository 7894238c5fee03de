"""Finds the checkpoint's matrices for each of vLLM's layers, which may be named differently."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..._checkpoints.checkpoint import Checkpoint, files_of
from ..._nn.devices import platform_of
from ..._runtime.catalog import slots
from ..._runtime.errors import ArgumentError, UnsupportedError

# Always use our own kernels. A linked slot would call back into vLLM, and the reference in slot 31
# cannot be captured in a graph.
SLOT = 0
OPERATORS = "pack_weights", "quantized_linear", "quantized_experts"
# The default for models that join these matrices without listing them in `packed_modules_mapping`.
USUAL_PARTS = {"qkv_proj": ["q_proj", "k_proj", "v_proj"], "gate_up_proj": ["gate_proj", "up_proj"]}
CACHE_SCALES = ".k_scale", ".kv_scale"


def _numbered_layer(name: str) -> str | None:
    """Returns the prefix up to the layer's number, such as `model.layers.3.`, if there is one."""
    match = re.match(r".*?\.\d+\.", name)
    return match[0] if match else None


class Source:
    """A quantised checkpoint whose weights are looked up by vLLM's layer names.

    `module_keywords` holds the keyword arguments to pass to every `Linear` and `Experts`.
    """

    def __init__(self, checkpoint: Checkpoint, batch_invariant: bool = False) -> None:
        if checkpoint.quant_method is None:
            raise ArgumentError(
                f"{checkpoint.folder} is not quantised; `opyard quantize` saves a copy that is"
            )
        platform = platform_of(checkpoint.device)
        for operator in OPERATORS:
            if SLOT not in slots(operator, platform):
                raise UnsupportedError(f"this build has no {operator} of its own for {platform}")
        self.checkpoint, self.files = checkpoint, files_of(checkpoint)
        self.module_keywords: dict[str, Any] = {"slot": SLOT, "batch_invariant": batch_invariant}
        self.has_cache_scales = any(name.endswith(CACHE_SCALES) for name in checkpoint.shapes)

        # Maps vLLM's name for a matrix or a block of experts to the checkpoint's. The keys end in a
        # dot, because vLLM's renaming rules expect one.
        self._stored_names = {f"{name}.": name for name in checkpoint.matrices}
        self._stored_names |= {f"{name}.experts.": name for name in checkpoint.blocks}
        self._quantized = set(filter(checkpoint.is_quantized, self._stored_names.values()))
        self._found: set[str] = set()
        self._parts: dict[str, set[str]] = defaultdict(set)
        for tensor in checkpoint.shapes:
            owner, _, part = tensor.rpartition(".")
            self._parts[owner].add(part)

    def rename(self, rename_keys: Callable[[dict[str, str]], dict[str, str]]) -> None:
        """Adds the new names and keeps the old, since a submodel may rename only its own layers."""
        self._stored_names |= rename_keys(self._stored_names)

    def parts_of(self, names: Iterable[str]) -> dict[str, list[str]]:
        """Maps each suffix, such as `scales`, to the names of these matrices' tensors with it."""
        tensors = defaultdict(list)
        for name in names:
            for part in self._parts[name]:
                tensors[part].append(f"{name}.{part}")
        return tensors

    def is_quantized(self, layer: str) -> bool:
        return self._stored_names.get(f"{layer}.") in self._quantized

    def find(self, layer: str, joined: Mapping[str, Sequence[str]]) -> list[str]:
        """Returns the checkpoint's names for a layer's matrices, or for its block of experts.

        The list is empty if they are unquantised. `joined` lists the matrices in each layer that
        vLLM joins, such as `qkv_proj`.
        """
        owner, _, last = layer.rpartition(".")
        keys = [f"{layer}."]
        if keys[0] not in self._stored_names:
            keys = [f"{owner}.{part}." for part in (USUAL_PARTS | dict(joined)).get(last, [last])]
        if not all(key in self._stored_names for key in keys):
            self._require_floats_around(layer)
            return []
        names = [self._stored_names[key] for key in keys]
        self._found.update(names)
        return [] if self._quantized.isdisjoint(names) else names

    def require_all_found(self) -> None:
        """Raises an error if a quantised matrix was not claimed by any of vLLM's layers.

        vLLM may skip such a matrix silently, which would leave weights unset. Only the numbered
        layers that were built on this rank are checked, since other ranks may hold the rest.
        """
        built = set(map(_numbered_layer, self._found)) - {None}
        for name in sorted(self._quantized - self._found):
            if _numbered_layer(name) in built:
                raise UnsupportedError(
                    f"{name} is quantised, but vLLM's model supports only unquantised weights there"
                )

    def _require_floats_around(self, layer: str) -> None:
        """Rejects a layer that is not in the checkpoint, if it may be a renamed quantised one.

        That is possible if an unclaimed quantised matrix lies under the layer's closest ancestor
        that the checkpoint has.
        """
        path = layer.split(".")
        for length in reversed(range(len(path))):
            ancestor = "".join(f"{word}." for word in path[:length])
            nearby = {name for key, name in self._stored_names.items() if key.startswith(ancestor)}
            if (nearby - self._found) & self._quantized:
                raise UnsupportedError(f"the checkpoint has no weights under the name of {layer}")
            if nearby:
                return
