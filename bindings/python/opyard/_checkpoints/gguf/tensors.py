"""A GGUF model's tensors, under transformers' names and in its order of rows."""

from torch import Tensor

from ..._runtime.errors import ArgumentError
from ..tensors import TensorFiles
from .config import Config, architecture_of
from .container import Container
from .header import StoredTensor
from .names import IN_A_LAYER, OUTER, name_in_layer
from .rope import DIVISORS
from .views import LatentProjection, Rows

View = Rows | LatentProjection


class GgufTensors(TensorFiles):
    """A quantised tensor reports the shape of its weights, and its GGUF type as its dtype.

    One that transformers has no name for keeps its own, and so is refused as left over.
    """

    def __init__(self, container: Container, config: Config) -> None:
        super().__init__()
        self._stored, self._config = container.tensors, config
        self._is_permuted = architecture_of(container).is_permuted
        self._views: dict[str, View] = {}
        for stored in container.tensors.values():
            for name, view in self._views_of(stored).items():
                if name in self._views:
                    raise ArgumentError(f"{stored.name} and another tensor both stand for {name}")
                self._views[name] = view
                self._add(name, view.shape, view.dtype)

    def _load(self, name: str, row: int | None) -> Tensor:
        return self._views[name].load(row)

    def _map(self, name: str) -> Tensor:
        view = self._views[name]
        if isinstance(view, Rows) and len(view.shape) == 3:
            return view.map_stack()
        return view.load(None)

    def _views_of(self, stored: StoredTensor) -> dict[str, View]:
        if stored.name == DIVISORS:  # the config holds them
            return {}
        match = IN_A_LAYER.fullmatch(stored.name)
        if match is None:
            return {OUTER.get(stored.name, stored.name): Rows(stored, stored.shape)}
        layer, own_layers = int(match["layer"]), self._config["num_hidden_layers"]
        if own_layers <= layer < own_layers + self._config["num_nextn_predict_layers"]:
            return {}
        model_type = self._config["model_type"]
        return {
            name_in_layer(layer, module, match["part"], model_type) or stored.name: view
            for module, view in self._modules_in(stored, match["module"]).items()
        }

    def _modules_in(self, stored: StoredTensor, module: str) -> dict[str, View]:
        """What a stored tensor holds, under GGUF's names for modules that are not fused."""
        shape = stored.shape
        if module == "attn_qkv":
            return self._attention(stored, "attn_q", "attn_k", "attn_v")
        if module in ("attn_q", "attn_k") and self._is_permuted:
            return self._attention(stored, module)
        if module in ("attn_k_b", "attn_v_b"):
            return self._latent_projection(stored, module)
        if module == "ffn_gate_up_exps" and len(shape) == 3 and shape[1] % 2 == 0:
            half = shape[0], shape[1] // 2, shape[2]
            return {"ffn_gate_exps": Rows(stored, half), "ffn_up_exps": Rows(stored, half, half[1])}
        if module == "ffn_gate_inp_shexp" and len(shape) == 1:
            return {module: Rows(stored, (1, *shape))}
        return {module: Rows(stored, shape)}

    def _attention(self, stored: StoredTensor, *modules: str) -> dict[str, View]:
        head_size = self._config["head_dim"]
        views: dict[str, View] = {}
        first = 0
        for module in modules:
            key = "num_attention_heads" if module == "attn_q" else "num_key_value_heads"
            heads = self._config[key]
            permuted_heads = heads if self._is_permuted and module != "attn_v" else None
            shape = heads * head_size, *stored.shape[1:]
            views[module] = Rows(stored, shape, first, permuted_heads)
            first += shape[0]
        if len(stored.shape) > 2 or stored.shape[0] != first or head_size % 2:
            raise ArgumentError(
                f"{stored.name} has shape {list(stored.shape)}, but the keys imply {first} rows in "
                f"heads of {head_size}"
            )
        return views

    def _latent_projection(self, stored: StoredTensor, module: str) -> dict[str, View]:
        whole, keys, values = (
            stored.name.replace(module, other) for other in ("attn_kv_b", "attn_k_b", "attn_v_b")
        )
        if whole in self._stored:  # some tools store both forms
            return {}
        for name in keys, values:
            if name not in self._stored:
                raise ArgumentError(f"it has {stored.name}, but lacks {name}")
        if stored.name == values:
            return {}
        return {"attn_kv_b": LatentProjection(stored, self._stored[values])}
