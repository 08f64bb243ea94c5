"""What every engine offers, and what an exported model says about itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.rectify import GroundWindow
from onloc_edge.settings import Settings

# The ONNX graph maps INPUT, float32 (1, 3, input_px, input_px) of normalised RGB, to DESCRIPTOR,
# (1, descriptor_size), and TOKENS, (1, token_rows, token_rows, token_size).
INPUT, DESCRIPTOR, TOKENS = "image", "descriptor", "tokens"
# The ONNX metadata entry that holds a ModelInfo as JSON.
MODEL_INFO_KEY = "onloc"


class ModelInfo(Settings):
    """A model's identity and preprocessing. `model_id` changes whenever its outputs would."""

    format_version: Literal[1] = 1
    model_id: str
    backbone: str
    input_px: int
    mean_rgb: tuple[float, float, float]
    std_rgb: tuple[float, float, float]
    descriptor_size: int
    token_rows: int
    token_size: int


@dataclass(frozen=True, eq=False)
class Embedding:
    """One picture's `descriptor`, (descriptor_size,), and its `tokens`, (rows, rows, token_size).

    Both are float32 unit vectors. The descriptor finds patches; the tokens, one per cell of the
    picture, find the place within them.
    """

    descriptor: np.ndarray
    tokens: np.ndarray


class Engine(Protocol):
    """Runs the model. Use an engine only from the thread that opened it."""

    model: ModelInfo

    def embed_patch(self, patch_bgr: np.ndarray) -> Embedding:
        """Embed an (input_px, input_px, 3) uint8 picture."""

    def embed_views(
        self, frame_bgr: np.ndarray, camera: Camera, windows: Sequence[GroundWindow]
    ) -> list[Embedding]:
        """Rectify each window from one (height, width, 3) uint8 frame, and embed it."""

    def close(self) -> None:
        """Free what the engine holds."""
