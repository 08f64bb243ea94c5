"""A frame in grey, at the sizes that the later stages sample."""

import math

import numpy as np

from onloc_edge.geometry.camera import Camera
from onloc_edge.imaging.pyramid import CpuPyramid, PyramidOf

_SMALLEST_LEVEL_PX = 32


class GreyFrame:
    """One frame in grey, with the halvings of it that antialias the drapes."""

    def __init__(
        self, frame_bgr: np.ndarray, camera: Camera, pyramid_of: PyramidOf = CpuPyramid
    ) -> None:
        self.camera, self.pyramid = camera, pyramid_of(frame_bgr, camera)

    def halvings(self, wanted_factor: float) -> int:
        """Of the smallest level that is reduced no more than wanted."""
        largest = min(self.camera.width_px, self.camera.height_px) / _SMALLEST_LEVEL_PX
        return int(math.log2(max(1.0, min(wanted_factor, largest))))

    def halved(self, wanted_factor: float) -> tuple[np.ndarray, int]:
        """That level, and its factor."""
        halvings = self.halvings(wanted_factor)
        return self.pyramid.level(halvings), 2**halvings
