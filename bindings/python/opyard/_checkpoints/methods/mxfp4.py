"""MXFP4 experts, as gpt-oss and transformers store them."""

from ..tensors import TensorFiles
from .base import Encoding, Method
from .floats import Mxfp4Blocks
from .settings import Settings

BLOCKS = "_blocks"  # ends the name of a stack's codes


class Mxfp4Method(Method):
    def __init__(self, settings: Settings) -> None:
        """The tensors say all that the settings do."""

    def encoding(self, files: TensorFiles, name: str) -> Encoding | None:
        return Mxfp4Blocks() if name + BLOCKS in files.shapes else None
