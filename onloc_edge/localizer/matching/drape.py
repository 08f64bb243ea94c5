"""A frame draped over the terrain, on the same grid as the map."""

import math

import cv2
import numpy as np

from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.footprint import MIN_DEPRESSION_DEG, usable_ground
from onloc_edge.geometry.plane import Grid
from onloc_edge.localizer.frontend.grey import GreyFrame
from onloc_edge.localizer.pose import Pose

# The projection is computed at every fourth pixel and interpolated: it is smooth at that scale.
_LATTICE_STEP_PX = 4
# Bounds the work when a wide lens sees a thin, long strip of ground.
_MAX_GRID_OVER_VIEW = 1.5


def view_grid(camera: Camera, pose: Pose, resolution_m: float, side_px: int) -> Grid:
    """The footprint's bounding grid, cut to about `side_px` squared pixels round the pivot."""
    unit_ne, _ = usable_ground(camera, pose.ned_from_camera)
    ne_m = np.vstack([pose.camera_ned_m[:2] + unit_ne * pose.height_m, pose.pivot_ne_m])
    longest_m = side_px * resolution_m * _MAX_GRID_OVER_VIEW
    extent_m = np.minimum(ne_m.max(axis=0) - ne_m.min(axis=0), longest_m)
    low_m = np.clip(pose.pivot_ne_m - extent_m / 2, ne_m.min(axis=0), ne_m.max(axis=0) - extent_m)
    rows, cols = (np.ceil(extent_m / resolution_m).astype(int) + 1).tolist()
    north_m, east_m = low_m + extent_m / 2
    return Grid.around(north_m, east_m, resolution_m, rows, cols)


def drape(frame: GreyFrame, pose: Pose, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The frame on `grid`, as (rows, cols) uint8, and a mask of the pixels worth matching."""
    step = _LATTICE_STEP_PX
    lattice = Grid(
        grid.top_north_m,
        grid.left_east_m,
        grid.resolution_m * step,
        math.ceil(grid.rows / step),
        math.ceil(grid.cols / step),
    ).padded(1)
    rays = pose.rays_to(np.stack(np.broadcast_arrays(*lattice.axes_m()), axis=-1))
    x_px, y_px, seen = frame.camera.project(rays[..., 0], rays[..., 1], rays[..., 2])
    ranges_m = np.sqrt(np.einsum("rck,rck->rc", rays, rays))
    seen &= rays @ pose.ned_from_camera[2] >= ranges_m * math.sin(math.radians(MIN_DEPRESSION_DEG))

    pivot_range_m = float(np.linalg.norm(pose.rays_to(pose.pivot_ne_m)))
    grey, factor = frame.halved(grid.resolution_m * frame.camera.fx_px / pivot_range_m)

    def dense(values: np.ndarray) -> np.ndarray:
        whole = cv2.resize(values.astype(np.float32), None, fx=step, fy=step)
        return whole[step : step + grid.rows, step : step + grid.cols]

    draped = cv2.remap(
        grey,
        dense(np.clip(x_px / factor, -step, grey.shape[1] + step)),
        dense(np.clip(y_px / factor, -step, grey.shape[0] + step)),
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return draped, dense(seen) > 0.99
