"""A frame in grey, at the sizes that the later stages sample."""

import math

import cv2
import numpy as np

from onloc_edge.geometry.camera import Camera

_SMALLEST_LEVEL_PX = 32


class GreyFrame:
    """One frame in grey, with the halvings of it that antialias the drapes."""

    def __init__(self, frame_bgr: np.ndarray, camera: Camera) -> None:
        self.camera = camera
        self._levels = [cv2.cvtColor(frame_bgr, cv2.COLOR_BGR2GRAY)]

    def halved(self, wanted_factor: float) -> tuple[np.ndarray, int]:
        """The smallest level that is reduced no more than wanted, and its factor."""
        largest = min(self._levels[0].shape) / _SMALLEST_LEVEL_PX
        level = int(math.log2(max(1.0, min(wanted_factor, largest))))
        while len(self._levels) <= level:
            self._levels.append(cv2.pyrDown(self._levels[-1]))
        return self._levels[level], 2**level
