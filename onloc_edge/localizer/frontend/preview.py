"""A small, undistorted copy of each frame, for odometry and for judging the picture itself."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from onloc_edge.geometry.camera import Camera
from onloc_edge.localizer.frontend.grey import GreyFrame

_WIDTH_PX = 480
# A pinhole picture wider than this spends most of its pixels on the rim.
_WIDEST_DEG = 100.0
# Half the tracker's window, so that it never reads the edge of the picture.
_RIM_PX = 8


@dataclass(frozen=True, eq=False)
class Preview:
    """`grey` and its `detail` about 128, through the ideal `camera`, with each pixel's ray."""

    camera: Camera
    rays: np.ndarray
    interior: np.ndarray
    grey: np.ndarray
    detail: np.ndarray

    def tangents_from_pixels(self, pixels_xy: np.ndarray) -> np.ndarray:
        """(N, 2) right and down, for a unit forward."""
        camera = self.camera
        return (pixels_xy - [camera.cx_px, camera.cy_px]) / [camera.fx_px, camera.fy_px]

    def pixels_from_tangents(self, tangents: np.ndarray) -> np.ndarray:
        """(N, 2) across and down."""
        camera = self.camera
        return tangents * [camera.fx_px, camera.fy_px] + [camera.cx_px, camera.cy_px]


class Previewer:
    """Makes previews for one camera."""

    def __init__(self, camera: Camera) -> None:
        edges_xy = np.array([[0.0, camera.cy_px], [camera.width_px - 1.0, camera.cy_px]])
        left, right = camera.rays_from_pixels(edges_xy)
        wide_deg = min(math.degrees(math.acos(left[0]) + math.acos(right[0])), _WIDEST_DEG)
        width_px = min(_WIDTH_PX, camera.width_px)
        height_px = round(width_px * camera.height_px / camera.width_px)
        self._camera = Camera.from_field_of_view(width_px, height_px, wide_deg)
        pixels_xy = np.stack(np.meshgrid(np.arange(width_px), np.arange(height_px)), axis=-1)
        self._rays = self._camera.rays_from_pixels(pixels_xy).astype(np.float32)
        self._source_xy, seen = camera.pixels_from_rays(self._rays)
        rim = np.ones((2 * _RIM_PX + 1,) * 2, np.uint8)
        self._interior = cv2.erode(seen.astype(np.uint8), rim, borderValue=0).astype(bool)
        # Rounded up a little, so that a frame of exactly twice the width is halved.
        self._reduction = 1.1 * camera.fx_px / self._camera.fx_px
        self._maps: dict[int, np.ndarray] = {}

    def __call__(self, frame: GreyFrame) -> Preview:
        halvings = frame.halvings(self._reduction)
        if halvings not in self._maps:
            self._maps[halvings] = (self._source_xy / 2**halvings).astype(np.float32)
        grey, detail = frame.pyramid.sampled(halvings, self._maps[halvings])
        return Preview(self._camera, self._rays, self._interior, grey, detail)
