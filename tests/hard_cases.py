"""Ground and weather in which a localizer must refuse, or else be right.

In the repeating scenes the seed changes only the mottling of the ground. Map one seed and fly over
another: as between two dates, the pattern is then all that they share.
"""

from dataclasses import replace

import cv2
import numpy as np

from onloc_edge.simulation.canvas import Canvas, rectangle
from onloc_edge.simulation.conditions import Conditions
from onloc_edge.simulation.noise import smooth_noise
from onloc_edge.simulation.scene import Scene
from onloc_edge.simulation.synthetic import ASPHALT_BGR, FOLIAGE_BGR, GRASS_BGR, WATER_BGR
from onloc_edge.simulation.texture import resample

HARD_CONDITIONS = {
    "cloud": Conditions(cloud_cover=1.0),
    "broken_cloud": Conditions(cloud_cover=0.6, cloud_shadow=0.5),
    "fog": Conditions(visibility_m=150.0),
    "darkness": Conditions(exposure=0.03, saturation=0.3, noise=4.0),
    "blur": Conditions(blur_px=14.0),
    "smear": Conditions(smear_px=80.0),
}
_REBUILT_PATCH_M = 120.0


def water_scene(seed: int, side_m: float) -> Scene:
    """Open water with waves and whitecaps, which are different for every seed."""
    rng = np.random.default_rng(seed)
    scene = Canvas(side_m, WATER_BGR).scene(rng, mottling=0.5)
    rows, cols = scene.grid.rows, scene.grid.cols
    waves = cv2.resize(smooth_noise(rng, rows, cols // 4, 6, octaves=2), (cols, rows))
    glints = cv2.convertScaleAbs(7 * np.maximum(waves + 2, 0) + 90 * np.maximum(waves - 2.2, 0))
    ortho_bgr = cv2.add(scene.ortho_bgr, cv2.cvtColor(glints, cv2.COLOR_GRAY2BGR))
    return replace(scene, ortho_bgr=ortho_bgr, heights=None)


def orchard_scene(seed: int, side_m: float) -> Scene:
    """Equal trees, 6 m apart in rows 8 m apart, in equal plots between tracks."""
    plot_m = np.array([96.0, 72.0])
    plot = Canvas(288, (104, 136, 150))
    for x_m in np.arange(4.0, 288, 8):
        for y_m in np.arange(3.0, 288, 6):
            if x_m % plot_m[0] > 8 and y_m % plot_m[1] > 6:
                plot.tree(np.array([x_m, y_m]), 2.2, 4, FOLIAGE_BGR)
    return plot.tiled(side_m).scene(np.random.default_rng(seed))


def housing_scene(seed: int, side_m: float) -> Scene:
    """Equal houses, 18 m apart, back to back between streets 72 m apart."""
    block = Canvas(144, GRASS_BGR)
    east = np.array([1.0, 0.0])
    for street_m in (36.0, 108.0):
        block.stroke(np.array([[0, street_m], [144, street_m]]), ASPHALT_BGR, 8)
        for x_m in np.arange(27.0, 144, 18):
            for side in (-1, 1):
                house_m = np.array([x_m, street_m + 16 * side])
                block.building(rectangle(house_m, east, 12, 10), 7, (84, 104, 182))
                block.tree(house_m + np.array([3, 13 * side]), 3, 7, FOLIAGE_BGR)
    block.stroke(np.array([[9.0, 0.0], [9.0, 144.0]]), ASPHALT_BGR, 8)
    return block.tiled(side_m).scene(np.random.default_rng(seed))


def changed_scene(scene: Scene, seed: int, share: float, donor: Scene) -> Scene:
    """The scene after `share` of it, in patches, was rebuilt to look like `donor`.

    The donor is laid centre on centre and should be as large. It must be a place that is not on
    the map, or the new patches could be matched to where they came from.
    """
    grid = scene.grid
    coarse = replace(
        grid, resolution_m=4 * grid.resolution_m, rows=grid.rows // 4 + 1, cols=grid.cols // 4 + 1
    )
    feature_px = _REBUILT_PATCH_M / coarse.resolution_m
    field = smooth_noise(np.random.default_rng(seed), coarse.rows, coarse.cols, feature_px, 2)
    rebuilt = (field <= np.quantile(field, share)).view(np.uint8)

    north_m, east_m = donor.grid.centre_ne_m
    new_bgr, _ = donor.read(grid.around(north_m, east_m, grid.resolution_m, grid.rows, grid.cols))
    mask = resample(rebuilt, coarse, grid, cv2.INTER_NEAREST)
    ortho_bgr = cv2.copyTo(new_bgr, mask, scene.ortho_bgr.copy())
    if scene.heights is None:
        return replace(scene, ortho_bgr=ortho_bgr)
    kept = resample(rebuilt, coarse, scene.heights.grid, cv2.INTER_NEAREST) == 0
    heights = replace(scene.heights, elevations_m=scene.heights.elevations_m * kept)
    return replace(scene, ortho_bgr=ortho_bgr, heights=heights)
