"""Groups and queries made from maps alone: from one map, or from squares seen in several years."""

import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from scipy.stats import qmc

from onloc_edge.errors import InputError
from onloc_edge.geometry.footprint import PATCH_SIDE_M
from onloc_edge.geometry.plane import Grid, LocalPlane
from onloc_edge.maps.mosaic import Mosaic
from onloc_edge.simulation.landscape import with_obstacles
from onloc_edge.simulation.scene import Scene
from onloc_train.data.layout import images_in, wrong_layout
from onloc_train.data.patches import PATCH_STRIDE_M, Basemap, Survey
from onloc_train.data.pictures import Footprint, Group, Kind, Located, Picture, Shot, file_key
from onloc_train.data.styles import restyled
from onloc_train.data.views import raw_view, rectified_view, relative_to

PAPER_ANGLES_DEG = (70.0, 75.0, 80.0, 82.0, 85.0)
# The paper's sites are 350 × 200 m.
_SITE_EAST_SIDE_M = 350.0
# Finer than a patch's 0.9 m, for the foreground of a steep view.
_RESOLUTION_M = 0.6
# The nearest patch of a gallery is this far from a view at most, along each axis.
_MAX_OFFSET_M = PATCH_STRIDE_M / 2
_MIN_MAPPED_SHARE = 0.9
_DRAWS_PER_PLACE = 50
YEARS_LAYOUT = "PLACE_YEAR.tif, such as 007_2018.tif and 007_2020.tif: one square in two years"


@dataclass(frozen=True, eq=False)
class World:
    """The same ground in one or more years. A group's map crop and views differ in year."""

    name: str
    key: str
    scenes: Sequence[Scene]

    @cached_property
    def _built_up(self) -> list[Scene]:
        """The scenes with trees and buildings guessed from their colours."""
        return [with_obstacles(scene, seed=0) for scene in self.scenes]

    @classmethod
    def of_maps(
        cls, maps: Sequence[Path], dem: Path | None = None, heights: Path | None = None
    ) -> "World":
        """A map, with the ground's elevation and the heights above it where they are known."""
        scene = Scene.from_maps(maps, dem, heights, _RESOLUTION_M)
        return cls(str(maps[0].resolve()), file_key(*maps, dem, heights), [scene])

    @classmethod
    def of_years(cls, folder: Path) -> "World":
        """Squares laid side by side, once for each year, since one alone is less than a patch."""
        squares = defaultdict(list)
        for path in images_in(folder):
            squares[path.stem.rpartition("_")[0] or path.stem].append(path)
        series = [paths for paths in squares.values() if len(paths) > 1]
        if not series:
            raise wrong_layout(folder, "has no square in two years", YEARS_LAYOUT)
        key = file_key(*(path for paths in series for path in paths))
        return cls(str(folder.resolve()), key, _patchworks(series))

    def with_years(self, maps: Sequence[Path]) -> "World":
        """This world and each of `maps`, which shows its ground at another date."""
        first, scenes = self.scenes[0], list(self.scenes)
        for path in maps:
            with Mosaic.open([path], first.plane) as mosaic:
                year = Scene.from_imagery(mosaic, first.grid)
            if year.valid is not None and not year.valid.any():
                raise InputError(
                    path, "shows none of the map's ground", "Name a map of the same area"
                )
            scenes.append(replace(first, ortho_bgr=year.ortho_bgr, valid=year.valid))
        return World(self.name, self.key + file_key(*maps), scenes) if maps else self

    @property
    def mapped_km2(self) -> float:
        """The area that has imagery."""
        scene = self.scenes[0]
        pixels = scene.ortho_bgr[..., 0].size if scene.valid is None else scene.valid.sum()
        return float(pixels * scene.grid.resolution_m**2 / 1e6)

    def basemap(self, scene: int = 0) -> Basemap:
        """One of the scenes, as a map."""
        return Basemap(self.name, f"{self.key} {scene}", self.scenes[scene])

    def places(self, count: int, seed: int) -> list[Footprint]:
        """Evenly spread, and mapped in every year. A larger count starts with the same places."""
        scene = self.scenes[0]
        spare_m = np.array([scene.grid.rows, scene.grid.cols]) * scene.grid.resolution_m
        spare_m -= PATCH_SIDE_M
        places = []
        for share in qmc.Halton(2, seed=seed).random(count * _DRAWS_PER_PLACE):
            north_m, east_m = scene.grid.centre_ne_m + (share - 0.5) * spare_m
            place = Footprint(self.name, round(north_m), round(east_m))
            mapped = (each.read(place.grid(8))[1].mean() for each in self.scenes)
            if spare_m.min() > 0 and min(mapped) >= _MIN_MAPPED_SHARE:
                places.append(place)
            if len(places) == count:
                return places
        raise InputError(
            self.name, f"has too few whole {PATCH_SIDE_M:.0f} m squares", "Use a larger map"
        )

    def groups(self, count: int, raw_views: int, rectified_views: int, seed: int) -> list[Group]:
        """For each place, a map crop and views whose centres lie up to half a stride from it."""
        groups = []
        for number, place in enumerate(self.places(count, seed)):
            mapped = number % len(self.scenes)
            views = [
                self._view(place, kind, (seed, number, view), mapped, _MAX_OFFSET_M).picture
                for kind, views in ((Kind.RAW, raw_views), (Kind.RECTIFIED, rectified_views))
                for view in range(views)
            ]
            side_m = PATCH_SIDE_M + 2 * _MAX_OFFSET_M
            reach = replace(place, north_side_m=side_m, east_side_m=side_m)
            crop = self.basemap(mapped).crop(place)
            styled = restyled(crop, f"{place.north_m} {place.east_m}")
            groups.append(Group(reach, [crop, styled], views))
        return groups

    def survey(self, count: int, raw_views: int, rectified_views: int, seed: int) -> Survey:
        """Views centred on each place, to be searched for in the first scene."""
        views = [
            # Counting on from the place gives both kinds of heights with one view to a place.
            self._view(place, kind, (seed, number, number + view), 0, 0.0)
            for number, place in enumerate(self.places(count, seed))
            for kind, views in ((Kind.RAW, raw_views), (Kind.RECTIFIED, rectified_views))
            for view in range(views)
        ]
        return Survey("renders", self.basemap(), views, is_rendered=True)

    def _view(
        self, place: Footprint, kind: Kind, seed: tuple[int, int, int], mapped: int, offset_m: float
    ) -> Located:
        years = [year for year in range(len(self.scenes)) if year != mapped] or [mapped]
        year = years[seed[2] % len(years)]
        # Every other view has guessed heights, but a steep view of flat ground is never real.
        is_built_up = seed[2] % 2 == 0 or (kind is Kind.RAW and not self.scenes[year].heights)
        angle_deg = PAPER_ANGLES_DEG[(seed[1] + 2 * seed[2]) % len(PAPER_ANGLES_DEG)]
        # The place sets these draws apart from another map's, wherever the map is stored.
        salt = zlib.crc32(f"{kind.value} {place.north_m} {place.east_m}".encode())
        centre_ne_m = np.array([place.north_m, place.east_m], float)

        def shoot(side_px: int) -> Shot:
            rng = np.random.default_rng([salt, *seed])
            scene = (self._built_up if is_built_up else self.scenes)[year]
            view = partial(raw_view, off_nadir_deg=angle_deg)
            if kind is Kind.RECTIFIED:
                view = partial(rectified_view, side_px=side_px)
            target_ne_m = centre_ne_m + rng.uniform(-offset_m, offset_m, 2)
            return relative_to(view(scene, target_ne_m, rng=rng), centre_ne_m)

        picture = Picture(f"{self.key} {place} {kind.value} {seed} {offset_m}", kind, shoot)
        if kind is Kind.RECTIFIED:
            return Located(picture, place)
        return Located(picture, replace(place, east_side_m=_SITE_EAST_SIDE_M), angle_deg)


def _read_years(paths: Sequence[Path], side_px: int) -> list[np.ndarray]:
    """The middle of the first file's square, from each file."""
    with Mosaic.open(paths[:1]) as first:
        plane, (north_m, east_m) = first.plane, first.grid.centre_ne_m
    grid = Grid.around(north_m, east_m, _RESOLUTION_M, side_px, side_px)
    pictures = []
    for path in paths:
        with Mosaic.open([path], plane) as mosaic:
            pictures.append(mosaic.read(grid)[0])
    return pictures


def _patchworks(series: Sequence[Sequence[Path]]) -> list[Scene]:
    with Mosaic.open(series[0][:1]) as first:
        # A square's own grid is turned a degree or two from north, which leaves its rim blank.
        side_m = 0.94 * min(first.grid.rows, first.grid.cols) * first.grid.resolution_m
    side_px = int(side_m / _RESOLUTION_M)
    cols = math.ceil(math.sqrt(len(series)))
    shape = (math.ceil(len(series) / cols) * side_px, cols * side_px)
    orthos = np.zeros((max(map(len, series)), *shape, 3), np.uint8)
    valid = np.zeros(shape, bool)
    for number, paths in enumerate(series):
        top, left = (index * side_px for index in divmod(number, cols))
        square = np.s_[top : top + side_px, left : left + side_px]
        years = _read_years(paths, side_px)
        valid[square] = True
        for year, ortho_bgr in enumerate(orthos):
            ortho_bgr[square] = years[year % len(years)]
    grid = Grid.around(0.0, 0.0, _RESOLUTION_M, *shape)
    return [Scene(LocalPlane(0.0, 0.0), grid, ortho_bgr, valid=valid) for ortho_bgr in orthos]
