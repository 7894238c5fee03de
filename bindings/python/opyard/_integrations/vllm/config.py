"""The quantisation config that we register with vLLM.

vLLM imports this module at every start, so the rest of the plug-in is imported only when needed.
"""

from typing import TYPE_CHECKING, Any

import torch
from vllm.model_executor.layers.quantization.base_config import QuantizationConfig

from ..._runtime.errors import speaking_as
from . import CALLER, NAME

if TYPE_CHECKING:
    from ..._checkpoints.checkpoint import Checkpoint
    from .source import Source

LEAST_CUDA_CAPABILITY = 80


class OpyardConfig(QuantizationConfig):
    """vLLM creates this in its front end and pickles it. Each worker then opens the checkpoint."""

    def __init__(self) -> None:
        super().__init__()
        self._model = ""
        self._mappers: list[Any] = []
        self._source: Source | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_source": None}  # open files cannot be pickled

    @classmethod
    def get_name(cls) -> str:
        return NAME

    @classmethod
    def get_supported_act_dtypes(cls) -> list[torch.dtype]:
        return [torch.bfloat16, torch.float16]

    @classmethod
    def get_min_capability(cls) -> int:
        return LEAST_CUDA_CAPABILITY

    @staticmethod
    def get_config_filenames() -> list[str]:
        return []

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "OpyardConfig":
        """Ignores `config`, which vLLM may have changed. `Checkpoint` reads the original."""
        return cls()

    @classmethod
    def override_quantization_method(
        cls, hf_quant_cfg: dict[str, Any], user_quant: str | None, hf_config: Any = None
    ) -> str | None:
        """vLLM asks this for every quantised checkpoint. Accept only if the user chose Opyard."""
        return NAME if user_quant == NAME else None

    def maybe_update_config(
        self, model_name: str, hf_config: Any = None, revision: str | None = None
    ) -> None:
        self._model = model_name

    def apply_vllm_mapper(self, hf_to_vllm_mapper: Any) -> None:
        """Records how a model renames the checkpoint's layers."""
        self._mappers.append(hf_to_vllm_mapper)

    def get_quant_method(self, layer: torch.nn.Module, prefix: str) -> Any:
        from .versions import require_known_interface

        with speaking_as(CALLER):
            require_known_interface()
            from .layers import method_for

            return method_for(layer, prefix, self._opened_source(), self)

    def open_checkpoint(self, device: torch.device) -> "Checkpoint":
        from .start import open_checkpoint

        return open_checkpoint(self._model, device)

    def _opened_source(self) -> "Source":
        from .start import open_source

        if self._source is None:
            self._source = open_source(self.open_checkpoint)
        while self._mappers:
            self._source.rename(self._mappers.pop(0).apply_dict)
        return self._source
