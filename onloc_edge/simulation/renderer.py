"""Frames of a scene from any pose and lens."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from onloc_edge.geometry.camera import Camera
from onloc_edge.simulation.conditions import Conditions, change_season, photograph
from onloc_edge.simulation.grain import grain
from onloc_edge.simulation.scene import Scene
from onloc_edge.simulation.shading import shade
from onloc_edge.simulation.sweep import SKY_DISTANCE_M, Sweep, sweep
from onloc_edge.simulation.texture import LEVELS, Texture

# Frame pixels between depth samples. It blurs only silhouettes: colours are looked up per pixel.
_SWEEP_STEP_PX = 3.0
# Bare terrain has no sharp silhouettes but its skyline.
_BARE_SWEEP_STEP_PX = 5.0
# Colour samples along the line of sight. Flatter views than they cover go to a coarser level.
_MAX_TAPS = 3
# Strips of this many pixels keep their temporaries in the processor's cache.
_STRIP_PX = 24_000
# Nothing on the ground stands 60° above a camera, and rises diverge towards the zenith.
_MAX_RISE = math.tan(math.radians(150 / 2))
_CLEAR_DAY = Conditions()


@dataclass(frozen=True, eq=False)
class RollingShutter:
    """Motion while the rows are read, top first. The pose is that of the middle row."""

    readout_s: float
    velocity_ned_mps: np.ndarray
    angular_velocity_ned_rps: np.ndarray


@dataclass(frozen=True, eq=False)
class _View:
    """Each pixel's unit ray, (3, rows, cols), and its column and row in the sweep."""

    rays_ned: np.ndarray
    sweep: Sweep
    sweep_xy: tuple[np.ndarray, np.ndarray]

    def per_pixel(
        self, table: np.ndarray, rows: slice, method: int = cv2.INTER_LINEAR
    ) -> np.ndarray:
        """These rows of the frame, looked up in a table laid out like the sweep."""
        x, y = self.sweep_xy
        return cv2.remap(table, x[rows], y[rows], method, borderMode=cv2.BORDER_REPLICATE)


def render(
    scene: Scene,
    camera: Camera,
    camera_ned_m: np.ndarray,
    ned_from_camera: np.ndarray,
    conditions: Conditions = _CLEAR_DAY,
    rng: np.random.Generator | None = None,
    shutter: RollingShutter | None = None,
) -> np.ndarray:
    """A (height, width, 3) uint8 BGR frame. Down is minus the altitude; `rng` draws the noise."""
    camera_ned_m = np.asarray(camera_ned_m, float)
    view = _look(scene, camera, camera_ned_m, ned_from_camera, shutter)
    height_m = -camera_ned_m[2] - scene.ground_m(*camera_ned_m[:2])
    shading = shade(view.sweep, camera_ned_m, height_m, conditions)

    origins_ne_m = np.tile(camera_ned_m[:2], (camera.height_px, 1, 1))
    if shutter:
        origins_ne_m += _row_times_s(camera, shutter)[..., None] * shutter.velocity_ned_mps[:2]
    origins_xy = (scene.texture.grid.pixels_from_ne(origins_ne_m) + 0.5).astype(np.float32)
    pixel_rad = _lens(camera)[1]
    light_bgr = np.empty((camera.height_px, camera.width_px, 3), np.uint8)
    strip_rows = max(1, _STRIP_PX // camera.width_px)
    for top in range(0, camera.height_px, strip_rows):
        rows = slice(top, top + strip_rows)
        air = view.per_pixel(shading.airlight_and_gain, rows)
        light_bgr[rows] = cv2.cvtColor(air, cv2.COLOR_BGRA2BGR)
        gain = cv2.extractChannel(air, 3)
        if not gain.any():
            continue
        rays_ned, nearness = view.rays_ned[:, rows], view.per_pixel(view.sweep.nearness, rows)
        stretch = view.per_pixel(shading.stretch, rows, cv2.INTER_NEAREST)
        ground_bgr = _ground_colours(
            scene.texture, origins_xy[rows], rays_ned, nearness, pixel_rad[rows], stretch
        )
        if conditions.grain:
            footprint_m = pixel_rad[rows] / nearness * np.maximum(stretch, 1)
            detail = grain(origins_ne_m[rows], rays_ned / nearness, footprint_m)
            shades = cv2.merge([1 + conditions.grain * detail] * 3)
            ground_bgr = cv2.multiply(ground_bgr, shades, dtype=cv2.CV_8U)
        ground_bgr = change_season(ground_bgr, conditions.season)
        lit_bgr = cv2.multiply(ground_bgr, cv2.cvtColor(gain, cv2.COLOR_GRAY2BGR), scale=1 / 255)
        light_bgr[rows] = cv2.add(light_bgr[rows], lit_bgr)
    return photograph(light_bgr, conditions, rng or np.random.default_rng(0))


def surface_points(
    scene: Scene, camera: Camera, camera_ned_m: np.ndarray, ned_from_camera: np.ndarray
) -> np.ndarray:
    """(height, width, 3) north, east and down of what each pixel shows; NaN for sky."""
    camera_ned_m = np.asarray(camera_ned_m, float)
    view = _look(scene, camera, camera_ned_m, ned_from_camera, None)
    nearness = view.per_pixel(view.sweep.nearness, slice(None))
    nearness[nearness < 2 / SKY_DISTANCE_M] = np.nan
    return camera_ned_m + np.moveaxis(view.rays_ned / nearness, 0, -1)


@lru_cache(maxsize=8)
def _lens(camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Unit rays, (3, rows, cols), and the angle that each pixel spans, (rows, cols)."""
    pixels_xy = np.stack(np.meshgrid(np.arange(camera.width_px), np.arange(camera.height_px)), -1)
    rays = np.ascontiguousarray(np.moveaxis(camera.rays_from_pixels(pixels_xy), -1, 0), np.float32)
    down, across = (np.linalg.norm(np.gradient(rays, axis=axis), axis=0) for axis in (1, 2))
    return rays, np.maximum(np.maximum(down, across), 1e-6)


def _row_times_s(camera: Camera, shutter: RollingShutter) -> np.ndarray:
    return np.linspace(-0.5, 0.5, camera.height_px, dtype=np.float32)[:, None] * shutter.readout_s


def _look(
    scene: Scene,
    camera: Camera,
    camera_ned_m: np.ndarray,
    ned_from_camera: np.ndarray,
    shutter: RollingShutter | None,
) -> _View:
    rays_camera = _lens(camera)[0]
    rays_ned = np.empty_like(rays_camera)
    per_row = np.tile(ned_from_camera, (camera.height_px, 1, 1))
    if shutter:
        turns_rad = _row_times_s(camera, shutter) * shutter.angular_velocity_ned_rps
        per_row = Rotation.from_rotvec(turns_rad).as_matrix() @ per_row
    np.matmul(per_row.astype(np.float32), rays_camera.swapaxes(0, 1), out=rays_ned.swapaxes(0, 1))

    north, east, down = rays_ned
    # Bearings count from behind the camera, so that their seam is rarely in view.
    behind_rad = math.atan2(ned_from_camera[1, 0], ned_from_camera[0, 0]) + math.pi
    cos, sin = math.cos(behind_rad), math.sin(behind_rad)
    rise, bearing_rad = cv2.cartToPolar(
        cv2.addWeighted(north, cos, east, sin, 0), cv2.addWeighted(north, -sin, east, cos, 0)
    )
    rise /= 1.000001 + down
    lowest_rise, highest_rise = (min(value, _MAX_RISE) for value in cv2.minMaxLoc(rise)[:2])
    first_rad, last_rad = cv2.minMaxLoc(bearing_rad)[:2]
    step_px = _SWEEP_STEP_PX if scene.heights else _BARE_SWEEP_STEP_PX
    seen = sweep(
        scene,
        camera_ned_m,
        (behind_rad + first_rad, behind_rad + last_rad),
        (0.999 * lowest_rise, highest_rise),
        step_px / camera.fx_px,
    )
    rise -= seen.rises[0]
    rise *= (len(seen.rises) - 1) / (seen.rises[-1] - seen.rises[0])
    bearing_rad -= first_rad
    bearing_rad *= (len(seen.bearings_rad) - 1) / (last_rad - first_rad)
    return _View(rays_ned, seen, (rise, bearing_rad))


def _ground_colours(
    texture: Texture,
    origins_xy: np.ndarray,
    rays_ned: np.ndarray,
    nearness: np.ndarray,
    pixel_rad: np.ndarray,
    stretch: np.ndarray,
) -> np.ndarray:
    """The mean colour of each pixel's footprint, which is long along the line of sight."""
    distance_px = (1 / float(texture.grid.resolution_m)) / nearness
    out_x, out_y = rays_ned[1] * distance_px, -rays_ned[0] * distance_px
    across_px = distance_px * pixel_rad
    along_px = across_px * stretch
    needed = (along_px[::4, ::4] / np.maximum(across_px[::4, ::4], 1)).mean()
    # A second tap blends two levels, so it is needed once pixels outgrow the finest.
    taps = int(np.clip(round(needed), 1 if across_px.max() < 1.2 else 2, _MAX_TAPS))
    level = np.log2(np.maximum(across_px, along_px / taps))
    np.clip(level, -1, LEVELS - 1, out=level)
    length = np.minimum(along_px / (cv2.magnitude(out_x, out_y) + 1e-6), 1)
    mean_bgr = np.zeros((*nearness.shape, 3), np.uint8)
    for tap in range(taps):
        share = (tap + 0.5) / taps
        reach = 1 + (share - 0.5) * length
        x_px, y_px = origins_xy[..., 0] + out_x * reach, origins_xy[..., 1] + out_y * reach
        # Rounding each tap's level at another fraction stands in for trilinear filtering.
        colours_bgr = texture.sample(x_px, y_px, (level + share).astype(np.uint8))
        mean_bgr = cv2.addWeighted(mean_bgr, tap / (tap + 1), colours_bgr, 1 / (tap + 1), 0)
    return mean_bgr
