"""The ground that the track benchmark flies over: about 1 km² each, with a map that may differ."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from envelope_worlds import Site, cached_map, naip_scene, seed_of

from onloc_edge.geometry.plane import Grid
from onloc_edge.maps.mosaic import Mosaic
from onloc_edge.simulation.conditions import change_season
from onloc_edge.simulation.landscape import with_obstacles
from onloc_edge.simulation.noise import smooth_noise
from onloc_edge.simulation.scene import Scene
from onloc_edge.simulation.texture import resample

_SIDE_M, _NAIP_SQUARES_ACROSS = 1000.0, 6
_TALL_M, _CROWN_M = 20.0, 10.0
# Another provider's style: coarser pixels, sharpened, with tones that differ field by field.
_STYLE_PIXEL_M, _STYLE_PATCH_M, _STYLE_TONE_SIGMA = 1.2, 40.0, 0.3


@dataclass(frozen=True)
class Sources:
    """Each map with metres north and east of its middle; each city with years flown and mapped."""

    town: tuple[str, float, float]
    woods: tuple[str, float, float]
    suburb_a: tuple[str, int, int]
    suburb_b: tuple[str, int, int]
    # Trees are guessed only on the darker part of a map, which must take in all of a forest.
    max_wooded_share: float


_REPORTED = Sources(
    ("chateaugiron_ortho.tif", -300, -100),
    ("ftan.tif", 50, -1130),
    ("claremont", 2020, 2016),
    ("claremont", 2016, 2018),
    max_wooded_share=0.93,
)
_TUNING = Sources(
    ("pardubice_ortho.tif", -770, 870),
    ("pardubice_ortho.tif", -700, -1190),
    ("riverside", 2020, 2016),
    ("long_beach", 2016, 2020),
    max_wooded_share=0.5,
)


@dataclass(frozen=True)
class World:
    """What the camera sees and what the map shows, each made when first needed."""

    name: str
    flown: Callable[[], Scene]
    mapped: Callable[[], Scene]

    def site(self, folder: Path) -> Site:
        """Its map, with no DEM and no obstacles."""
        return Site(self.name, (cached_map(folder / "maps", self.name, self.mapped),))


def worlds(data: Path, tuning: bool) -> dict[str, World]:
    """By name. Buildings are 20 to 30 m high in the suburbs and in the restyled town."""
    sources = _TUNING if tuning else _REPORTED
    town, woods = (cache(partial(_square, data, *each)) for each in (sources.town, sources.woods))

    def built_up(name: str, ground: Callable[[], Scene], **options: float) -> Callable[[], Scene]:
        return cache(lambda: with_obstacles(ground(), seed_of(f"{name} {tuning}"), **options))

    def suburb(name: str, city: str, *years: int) -> World:
        flown, mapped = (
            partial(naip_scene, data / "naip" / city, year, _NAIP_SQUARES_ACROSS) for year in years
        )
        return World(name, built_up(name, flown, lowest_building_m=_TALL_M), mapped)

    tall_town = built_up("restyled", town, lowest_building_m=_TALL_M)
    tall_woods = built_up("woods", woods, max_wooded_share=sources.max_wooded_share)
    made = (
        World("town", built_up("town", town), town),
        World("woods", tall_woods, woods),
        World("regrown", tall_woods, lambda: _regrown(tall_woods())),
        World("restyled", tall_town, lambda: _restyled(town())),
        suburb("suburb-a", *sources.suburb_a),
        suburb("suburb-b", *sources.suburb_b),
    )
    return {world.name: world for world in made}


def _square(data: Path, file: str, north_m: float, east_m: float) -> Scene:
    with Mosaic.open([data / "maps" / file]) as mosaic:
        pixel_m = mosaic.grid.resolution_m
        side_px = round(_SIDE_M / pixel_m)
        return Scene.from_imagery(mosaic, Grid.around(north_m, east_m, pixel_m, side_px, side_px))


def _regrown(scene: Scene) -> Scene:
    """The woods in another year: the same stands and clearings, but no crown is the same."""
    assert scene.heights is not None
    is_wooded = (scene.heights.elevations_m > 0).view(np.uint8)
    mask = resample(is_wooded, scene.heights.grid, scene.grid, cv2.INTER_NEAREST)
    stands_bgr = cv2.GaussianBlur(scene.ortho_bgr, (0, 0), _CROWN_M / scene.grid.resolution_m)
    crowns = scene.ortho_bgr.astype(np.int16) - stands_bgr
    other_bgr = np.clip(stands_bgr + crowns[::-1], 0, 255).astype(np.uint8)
    return replace(scene, ortho_bgr=cv2.copyTo(other_bgr, mask, scene.ortho_bgr.copy()))


def _restyled(scene: Scene) -> Scene:
    side_px = int(_SIDE_M / _STYLE_PIXEL_M)
    grid = Grid.around(*scene.grid.centre_ne_m, _STYLE_PIXEL_M, side_px, side_px)
    ortho_bgr, valid = scene.read(grid)
    light = change_season(ortho_bgr, 1.0) / np.float32(255)
    rng = np.random.default_rng(seed_of("style"))
    tones = smooth_noise(rng, side_px, side_px, _STYLE_PATCH_M / _STYLE_PIXEL_M, octaves=3)
    light **= np.exp(_STYLE_TONE_SIGMA * tones)[..., None]
    sharpened = 2 * light - cv2.GaussianBlur(light, (0, 0), 1.5)
    ortho_bgr = np.clip(255 * sharpened, 0, 255).astype(np.uint8)
    return replace(scene, grid=grid, ortho_bgr=ortho_bgr, valid=valid)
