"""Which ground a frame shows well, and the windows that cover it."""

from functools import lru_cache

import numpy as np

from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.rectify import GroundWindow

# The side of a gallery patch and of every window that is compared with one.
PATCH_SIDE_M = 200.0
# Flatter rays are smeared over so much ground, and so often blocked, that they match nothing.
MIN_DEPRESSION_DEG = 8.0
# Ground up to this many times further than the nearest in view is worth matching: beyond it a
# metre of unknown height moves a point by several, and one pixel covers more than the map's.
_REACH_OVER_NEAREST = 2.2
_SAMPLES_ACROSS = 48
# A further window must show this share of what the first one does to be worth an embedding.
_MIN_NEW_SHARE = 0.5


@lru_cache(maxsize=8)
def _sample_rays(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """(3, N) rays spread over the picture, and their (N,) shares of solid angle."""
    rows = max(2, round(_SAMPLES_ACROSS * camera.height_px / camera.width_px))
    x_px = np.linspace(0.5, camera.width_px - 1.5, _SAMPLES_ACROSS)
    y_px = np.linspace(0.5, camera.height_px - 1.5, rows)
    rays = camera.rays_from_pixels(np.stack(np.meshgrid(x_px, y_px), axis=-1).reshape(-1, 2))
    return rays.T.copy(), rays[:, 0] ** 3 if camera.model == "pinhole" else np.ones(len(rays))


def usable_ground(camera: Camera, ned_from_camera: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Samples of the level ground worth matching, for a camera one metre above it.

    Returns (N, 2) north and east of the point under the camera, and (N,) weights in proportion
    to the ground that each stands for. N is zero when the camera shows no such ground.
    """
    rays_camera, solid_angles = _sample_rays(camera)
    rays_ned = ned_from_camera @ rays_camera
    down = rays_ned[2]
    usable = down >= max(np.sin(np.radians(MIN_DEPRESSION_DEG)), down.max() / _REACH_OVER_NEAREST)
    north, east, down = rays_ned.compress(usable, axis=1)
    return np.array([north / down, east / down]).T, solid_angles[usable] / (down * down * down)


def ground_windows(
    camera: Camera, ned_from_camera: np.ndarray, height_agl_m: float, count: int = 1
) -> list[GroundWindow]:
    """Up to `count` patch-sized windows, best first: well filled, near, and not overlapping."""
    unit_ne, weights = usable_ground(camera, ned_from_camera)
    if len(unit_ne) == 0:
        return []
    ground_ne_m = unit_ne * height_agl_m
    centres_ne_m = ground_ne_m[:: max(1, len(ground_ne_m) // 150)]
    inside = (np.abs(centres_ne_m[:, :1] - ground_ne_m[:, 0]) <= PATCH_SIDE_M / 2) & (
        np.abs(centres_ne_m[:, 1:] - ground_ne_m[:, 1]) <= PATCH_SIDE_M / 2
    )
    # Dividing by the slant range prefers, of two full windows, the sharper one.
    worth = weights / np.sqrt(1 + (unit_ne**2).sum(axis=1))
    windows: list[GroundWindow] = []
    first_worth = 0.0
    while len(windows) < count:
        totals = inside @ worth
        best = int(totals.argmax())
        first_worth = first_worth or totals[best]
        if totals[best] < _MIN_NEW_SHARE * first_worth:
            break
        north_m, east_m = np.average(ground_ne_m, axis=0, weights=worth * inside[best])
        windows.append(GroundWindow(ned_from_camera, height_agl_m, north_m, east_m, PATCH_SIDE_M))
        worth = worth * ~inside[best]
    return windows
