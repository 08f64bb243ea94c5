"""The ground that the envelope's cases fly over, and the maps that their areas are built from."""

import math
import zlib
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import rasterio
from borrowed import hard_cases

from onloc_edge.area.build import build_area
from onloc_edge.engines import open_engine
from onloc_edge.geometry.plane import Grid, LocalPlane
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.maps.mosaic import Mosaic
from onloc_edge.simulation.geotiff import write_dem, write_map
from onloc_edge.simulation.landscape import surveyed, with_obstacles, with_relief
from onloc_edge.simulation.placement import part_of_map
from onloc_edge.simulation.scene import Scene

TEST_MAPS = {"chateaugiron": "chateaugiron_ortho.tif", "ftan": "ftan.tif"}
TRAINING_MAPS = {"pardubice": "pardubice_ortho.tif", "birgisch": "birgisch.tif"}
PATTERNS = {
    "water": hard_cases.water_scene,
    "orchard": hard_cases.orchard_scene,
    "housing": hard_cases.housing_scene,
}
# Where invented ground lies: far from every map, so that any position given out over it is false.
NOWHERE = LocalPlane(-30.0, -20.0)
RELIEF_M = 300.0

_RESOLUTION_M = 0.5
# The camera sees this much real imagery on every side beyond a site's map.
SURROUNDINGS_M = 700.0
_PATTERN_WORLD_M, _PATTERN_MAP_M = 1200.0, 600.0
_NAIP_PIXEL_M = 0.6
# A user knows nothing better of web imagery, so the campus gets the default.
_CAMPUS_MAP_SIGMA_M = LocalizerSettings().map_sigma_m
# Round the campus, the first named showing: each map, whether it is mirrored, and the south,
# north, west and east edges of its piece in metres. Mirrored pieces only fill the last gaps.
# Ftan and Claremont stay out, to serve as places that are not on the map.
_MOSAIC = (
    ("chateaugiron_ortho.tif", False, -3000, 400, 600, 4000),
    ("pardubice_ortho.tif", False, -3000, 1800, -4000, 800),
    ("birgisch.tif", False, 1200, 3000, 1000, 4000),
    ("namie_2017.tif", False, 1600, 3000, -4000, -1600),
    ("pardubice_ortho.tif", True, 400, 3000, -4000, 4000),
)


@dataclass(frozen=True)
class Site:
    """What `gallery` takes, and the `map_sigma_m` that its user would state."""

    name: str
    maps: tuple[Path, ...]
    dem: Path | None = None
    map_sigma_m: float = 0.0

    def area(self, model: Path, cache: Path) -> Path:
        """The site's area, built if the cache lacks it."""
        path = cache / "areas" / model_id(model) / f"{self.name}.bin"
        if not path.exists():
            with closing(open_engine(model)) as engine:
                build_area(self.maps, engine, path, self.dem)
        return path


@cache
def model_id(model: Path) -> str:
    """What ties an area to its model."""
    with closing(open_engine(model)) as engine:
        return engine.model.model_id


def seed_of(name: str) -> int:
    """A seed that no other case's changes can disturb."""
    return zlib.crc32(name.encode())


def naip_scene(city: Path, year: int, across: int | None = None) -> Scene:
    """A city's squares of one year, laid side by side: `across` on a side, or as many as fit."""
    paths = sorted(city.glob(f"*_{year}.tif"))
    across = across or math.isqrt(len(paths))
    squares = []
    for path in paths[: across**2]:
        with rasterio.open(path) as raster:
            squares.append(np.moveaxis(raster.read([3, 2, 1]), 0, -1))
    rows = [np.hstack(squares[row * across : (row + 1) * across]) for row in range(across)]
    ortho_bgr = np.ascontiguousarray(np.vstack(rows))
    return Scene(NOWHERE, Grid.around(0, 0, _NAIP_PIXEL_M, *ortho_bgr.shape[:2]), ortho_bgr)


def cached_map(folder: Path, name: str, scene: Callable[[], Scene]) -> Path:
    """The scene's GeoTIFF, written if the folder lacks it."""
    path = folder / f"{name}.tif"
    if not path.exists():
        write_map(scene(), path)
    return path


def mirrored(scene: Scene) -> Scene:
    """Ground with the same look that exists nowhere. It has no obstacles."""
    valid = None if scene.valid is None else np.ascontiguousarray(scene.valid[:, ::-1])
    return Scene(NOWHERE, scene.grid, np.ascontiguousarray(scene.ortho_bgr[:, ::-1]), valid=valid)


class Worlds:
    """Scenes, each loaded when first needed, and the sites' files under `folder`."""

    def __init__(self, data: Path, folder: Path, tuning: bool) -> None:
        self.data, self._folder, self._tuning = data, folder / "maps", tuning
        self._files = TRAINING_MAPS if tuning else TEST_MAPS
        # A town among fields, then an alpine village.
        self.names = tuple(self._files)
        self.side_m = 1400.0 if tuning else 2000.0
        self.whole = cache(self._whole)
        self._map = partial(cached_map, self._folder)

    def _whole(self, name: str) -> Scene:
        """The best covered part of a map, level, with obstacles that no area knows."""
        path, side_m = self.data / "maps" / self._files[name], self.side_m + 2 * SURROUNDINGS_M
        return with_obstacles(part_of_map([path], side_m), seed_of(name))

    def mapped(self, name: str) -> Scene:
        """The middle of `whole`, which its site maps."""
        scene = self.whole(name)
        return scene.cropped(*scene.grid.centre_ne_m, self.side_m)

    def hilly(self, name: str) -> Scene:
        """`whole` on hills that span `RELIEF_M` within the mapped part."""
        terrain = with_relief(self.mapped(name), seed_of(name), RELIEF_M).terrain
        return replace(self.whole(name), terrain=terrain)

    def foreign(self, name: str) -> Scene:
        """`whole`, mirrored."""
        return with_obstacles(mirrored(self.whole(name)), seed_of(name))

    def suburb(self) -> Scene:
        """One city's NAIP squares, laid side by side."""
        city = self.data / "naip" / ("chico" if self._tuning else "claremont")
        return with_obstacles(naip_scene(city, 2020), seed_of(city.name))

    def pattern(self, name: str, date: int = 1, side_m: float = _PATTERN_WORLD_M) -> Scene:
        """Water or a repeating pattern, whose middle the site of patterns maps as on date 0."""
        scene = PATTERNS[name](seed_of(f"{name} {date} {self._tuning}"), _PATTERN_WORLD_M)
        if side_m < _PATTERN_WORLD_M:
            scene = scene.cropped(0, 0, side_m)
        # They lie 1.7 km apart, so that one area holds all three.
        lon_deg = scene.plane.origin_lon_deg + 0.02 * list(PATTERNS).index(name)
        return replace(scene, plane=LocalPlane(scene.plane.origin_lat_deg, lon_deg))

    def pattern_map(self, name: str) -> Scene:
        """What the site of patterns holds of `pattern`."""
        return self.pattern(name, 0, _PATTERN_MAP_M)

    def site(self, name: str) -> Site:
        """A level site with no DEM."""
        return Site(name, (self._map(name, lambda: self.mapped(name)),))

    def hilly_site(self, name: str) -> Site:
        """The same imagery, with a DEM of 30 m cells and 3 m of noise."""
        dem = self._folder / f"{name}-dem.tif"
        if not dem.exists():
            scene = self.hilly(name)
            assert scene.terrain is not None
            write_dem(surveyed(scene.terrain, seed_of(name), 30.0, 3.0), scene.plane, dem)
        return replace(self.site(name), name=f"{name}-hills", dem=dem)

    def pattern_site(self) -> Site:
        """Water, an orchard and rows of houses."""
        maps = (self._map(name, partial(self.pattern_map, name)) for name in PATTERNS)
        return Site("patterns", tuple(maps))

    def campus_site(self) -> Site:
        """The campus amid 8 × 6 km of other places; for tuning, the campus alone."""
        campus = self.data / "flights/campus/map.tif"
        if self._tuning:
            return Site("campus", (campus,), map_sigma_m=_CAMPUS_MAP_SIGMA_M)
        pieces = [
            self._map(f"mosaic-{number}", partial(self._piece, campus, *piece))
            for number, piece in enumerate(_MOSAIC)
        ]
        return Site("campus-mosaic", (campus, *pieces), map_sigma_m=_CAMPUS_MAP_SIGMA_M)

    def _piece(self, campus: Path, file: str, mirror: bool, *edges_m: float) -> Scene:
        """The middle of a map, moved beside the campus."""
        south_m, north_m, west_m, east_m = edges_m
        rows, cols = (round(side / _RESOLUTION_M) for side in (north_m - south_m, east_m - west_m))
        with Mosaic.open([self.data / "maps" / file]) as mosaic:
            if not mirror:
                middle = Grid.around(*mosaic.grid.centre_ne_m, _RESOLUTION_M, rows, cols)
                scene = Scene.from_imagery(mosaic, middle)
            else:
                # The strip is wider than the map: its halves are flipped about different axes.
                half = Grid.around(*mosaic.grid.centre_ne_m, _RESOLUTION_M, rows, cols // 2)
                half_bgr = Scene.from_imagery(mosaic, half).ortho_bgr
                scene = Scene(NOWHERE, half, np.hstack([half_bgr[::-1], half_bgr[:, ::-1]]))
        with Mosaic.open([campus]) as mosaic:
            grid = Grid(north_m, west_m, _RESOLUTION_M, rows, cols)
            return replace(scene, plane=mosaic.plane, grid=grid)
