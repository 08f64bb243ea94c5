"""Generated hills, buildings and trees, for maps that come without heights."""

import math
from dataclasses import replace

import cv2
import numpy as np

from onloc_edge.geometry.plane import Grid
from onloc_edge.geometry.terrain import Terrain
from onloc_edge.simulation.noise import smooth_noise
from onloc_edge.simulation.scene import Scene

# Fine enough for the outline of a house, and 25 km² still take only a second or two.
_OBSTACLE_CELL_M = 2.0
_RELIEF_CELL_M = 8.0
# Footprints of buildings, from a small house to a warehouse. Larger patches are fields or yards.
_BUILDING_AREA_M2 = (60.0, 6000.0)
# Anything more drawn out is a road or a railway.
_MAX_LENGTH_OVER_WIDTH = 3.5


def _covering(grid: Grid, cell_m: float) -> Grid:
    rows, cols = (math.ceil(side * grid.resolution_m / cell_m) for side in (grid.rows, grid.cols))
    return Grid(grid.top_north_m, grid.left_east_m, cell_m, rows, cols)


def with_relief(scene: Scene, seed: int, relief_m: float, hill_m: float = 1200.0) -> Scene:
    """The scene on hills about `hill_m` across, from altitude 0 up to `relief_m`."""
    grid = _covering(scene.grid, _RELIEF_CELL_M)
    rng = np.random.default_rng(seed)
    hills = smooth_noise(rng, grid.rows, grid.cols, hill_m / _RELIEF_CELL_M, octaves=4)
    return replace(scene, terrain=Terrain(grid, (hills - hills.min()) * (relief_m / np.ptp(hills))))


def surveyed(terrain: Terrain, seed: int, cell_m: float = 30.0, noise_m: float = 3.0) -> Terrain:
    """The terrain as a public elevation model has it: coarse and noisy."""
    grid = _covering(terrain.grid, cell_m)
    ne_m = np.stack(np.broadcast_arrays(*grid.axes_m()), axis=-1)
    errors_m = np.random.default_rng(seed).normal(0, noise_m, (grid.rows, grid.cols))
    return Terrain(grid, (terrain.elevation_m(ne_m) + errors_m).astype(np.float32))


def with_obstacles(
    scene: Scene, seed: int, lowest_building_m: float = 4.0, max_wooded_share: float = 0.5
) -> Scene:
    """The scene with trees of 6 to 22 m and buildings of up to 30 m, guessed from its colours."""
    grid = _covering(scene.grid, _OBSTACLE_CELL_M)
    ortho_bgr, valid = scene.read(grid)
    rng = np.random.default_rng(seed)
    blue, green, red = cv2.split(ortho_bgr.astype(np.float32))
    grey = (blue + green + red) / 3
    leafy = 2 * green - red - blue > 0.08 * grey
    detail = np.sqrt(cv2.blur((grey - cv2.blur(grey, (3, 3))) ** 2, (5, 5)))

    # Crowns are the darker and rougher part of what is green.
    wooded = (
        leafy
        & valid
        & (grey < np.quantile(grey[valid], max_wooded_share))
        & (detail > 0.045 * grey)
    )
    canopy = cv2.GaussianBlur(_opened(wooded).astype(np.float32), (0, 0), 0.7)
    stand_m = 14 + 3.5 * smooth_noise(rng, grid.rows, grid.cols, 40)
    crowns_m = 2 * smooth_noise(rng, grid.rows, grid.cols, 3)
    trees_m = canopy * np.clip(stand_m + crowns_m, 6, 22)

    # Roofs are compact patches, not green, that stand out from their surroundings.
    contrast = np.abs(grey - cv2.blur(grey, (25, 25))) > 0.12 * grey
    tiled = red - green > 0.12 * grey
    roofs = _opened(~leafy & valid & (contrast | tiled))
    count, labels, stats, _ = cv2.connectedComponentsWithStats(roofs, connectivity=4)
    area_m2 = stats[:, cv2.CC_STAT_AREA] * _OBSTACLE_CELL_M**2
    building_m = np.clip(rng.lognormal(np.log(2.0 * area_m2**0.25), 0.35, count), 4, 30)
    building_m = np.interp(building_m, (4, 30), (lowest_building_m, 30))
    building_m[(area_m2 < _BUILDING_AREA_M2[0]) | (area_m2 > _BUILDING_AREA_M2[1])] = 0
    half_width_m = np.zeros(count, np.float32)
    inside_m = cv2.distanceTransform(roofs, cv2.DIST_L2, 3) * _OBSTACLE_CELL_M
    np.maximum.at(half_width_m, labels[roofs > 0], inside_m[roofs > 0])
    building_m[area_m2 > _MAX_LENGTH_OVER_WIDTH * (2 * half_width_m) ** 2] = 0
    heights_m = np.maximum(trees_m, building_m.astype(np.float32)[labels])
    return replace(scene, heights=Terrain(grid, heights_m))


def with_clearing(scene: Scene, centre_ne_m: np.ndarray, radius_m: float) -> Scene:
    """The scene with nothing standing round a point, so that an aircraft can take off there."""
    if scene.heights is None:
        return scene
    north_m, east_m = scene.heights.grid.axes_m()
    is_outside = np.hypot(north_m - centre_ne_m[0], east_m - centre_ne_m[1]) > radius_m
    heights = Terrain(scene.heights.grid, scene.heights.elevations_m * is_outside)
    return replace(scene, heights=heights)


def _opened(mask: np.ndarray) -> np.ndarray:
    """The mask without its specks and its lines, such as roads, narrower than three cells."""
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
