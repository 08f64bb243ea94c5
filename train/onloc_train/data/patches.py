"""Crops of a base map, and the overlapping patches that the paper's protocol searches."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from onloc_edge.geometry.footprint import PATCH_SIDE_M
from onloc_edge.geometry.plane import Grid
from onloc_train.data.pictures import Footprint, Group, Kind, Located, Picture, Shot, TestSet, iou

# VIGOR's threshold, which the paper adopts.
MIN_IOU = 0.14
# The paper says only that patches overlap; this is the stride of an area.
PATCH_STRIDE_M = PATCH_SIDE_M / 2
# A patch that is mostly off the map could be no query's answer, and would only pad the gallery.
_MIN_MAPPED_SHARE = 0.5
_COVERAGE_CELLS_PER_STRIDE = 8


class Raster(Protocol):
    """A mosaic or a scene."""

    @property
    def grid(self) -> Grid: ...

    def read(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]: ...


@dataclass(frozen=True, eq=False)
class Basemap:
    """A map. Footprints with its `name` lie on it, and `key` changes when its pixels do."""

    name: str
    key: str
    raster: Raster

    def crop(self, footprint: Footprint) -> Picture:
        """The picture of a footprint, with the ground measured from its centre."""

        def shoot(side_px: int) -> Shot:
            bgr, _ = self.raster.read(footprint.grid(side_px))
            return Shot(bgr, footprint.ground_ne_m(side_px))

        return Picture(f"{self.key} {footprint}", Kind.MAP, shoot)

    def patches(self) -> list[Located]:
        """Every half-overlapping patch that is mostly mapped, row by row."""
        grid, cells = self.raster.grid, _COVERAGE_CELLS_PER_STRIDE
        rows, cols = (
            max(2, round(side_px * grid.resolution_m / PATCH_STRIDE_M))
            for side_px in (grid.rows, grid.cols)
        )
        top_m, left_m = grid.top_north_m, grid.left_east_m
        coverage = Grid(top_m, left_m, PATCH_STRIDE_M / cells, rows * cells, cols * cells)
        shares = self.raster.read(coverage)[1].reshape(rows, cells, cols, cells).mean(axis=(1, 3))
        footprints = [
            Footprint(self.name, top_m - row * PATCH_STRIDE_M, left_m + col * PATCH_STRIDE_M)
            for row in range(1, rows)
            for col in range(1, cols)
            if shares[row - 1 : row + 1, col - 1 : col + 1].mean() >= _MIN_MAPPED_SHARE
        ]
        return [Located(self.crop(footprint), footprint) for footprint in footprints]


def overlapping(
    queries: Sequence[Located], gallery: Sequence[Located], min_iou: float = MIN_IOU
) -> list[np.ndarray]:
    """For each query, the indices of the patches on its base map with IoU above `min_iou`."""
    patches = [patch.footprint for patch in gallery]
    # In blocks, because all pairs of the paper's data set would take tens of gigabytes.
    block = 64
    return [
        np.flatnonzero(row > min_iou)
        for start in range(0, len(queries), block)
        for row in iou([query.footprint for query in queries[start : start + block]], patches)
    ]


@dataclass(frozen=True, eq=False)
class Survey:
    """Views whose footprints lie on one base map. Surveys with one `name` are scored together."""

    name: str
    basemap: Basemap
    views: Sequence[Located]
    is_rendered: bool = False

    def groups(self) -> list[Group]:
        """A group for each footprint: its crop, and all the views of it."""
        views = defaultdict(list)
        for view in self.views:
            views[view.footprint].append(view.picture)
        return [Group(place, [self.basemap.crop(place)], each) for place, each in views.items()]


def patch_protocol(surveys: Sequence[Survey]) -> list[TestSet]:
    """The paper's protocol: every view searches the patches of all the base maps.

    A view that no patch would answer, because it looks off its map, is left out.
    """
    basemaps = {survey.basemap.name: survey.basemap for survey in surveys}
    gallery = [patch for basemap in basemaps.values() for patch in basemap.patches()]
    queries: dict[tuple[str, Kind], list[Located]] = defaultdict(list)
    for survey in surveys:
        for view in survey.views:
            queries[survey.name, view.picture.kind].append(view)
    rendered = {survey.name for survey in surveys if survey.is_rendered}
    sets = []
    for (name, kind), views in queries.items():
        positives = overlapping(views, gallery)
        test_set = TestSet.of_answerable(f"{name}, {kind.value}", views, gallery, positives)
        sets.append(replace(test_set, is_rendered=name in rendered))
    return sets
