"""Any number of georeferenced pictures, read as one north-up map on a local plane."""

import hashlib
import math
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window

from onloc_edge.errors import InputError
from onloc_edge.geometry.plane import Grid, LocalPlane
from onloc_edge.maps import colour
from onloc_edge.maps.borders import read_without_borders
from onloc_edge.maps.extent import box_ne_m, boxes_touching, centred_plane, require_local
from onloc_edge.maps.georeference import Georeference, parse_crs
from onloc_edge.maps.raster import blocks, is_address, open_raster, reading, resample, shown_name
from onloc_edge.maps.region import Region, Stencil
from onloc_edge.maps.servers import describe_server
from onloc_edge.maps.tile_server import TileServer

# A survey may come as more files than a process may hold open.
_OPEN_FILES = 32
# Deep imagery's brightness is judged from at most this many of the files.
_FILES_SAMPLED = 32


@dataclass(frozen=True, eq=False)
class _Source:
    # As the user gave it. For messages, the georeference has it without any key.
    name: str
    server: TileServer | None
    georeference: Georeference
    wanted: list[Window]
    needs_stretch: bool
    files: list[Path]
    move_ne_m: tuple[float, float] = (0.0, 0.0)

    @property
    def outline(self) -> np.ndarray:
        return np.hstack([self.georeference.outline(window) for window in self.wanted])


class Mosaic:
    """Where sources overlap, the one named first shows. Use a mosaic from one thread.

    `grid` bounds the sources at the finest of their resolutions.
    """

    def __init__(
        self, sources: list[_Source], plane: LocalPlane | None, region: Region | None
    ) -> None:
        self._sources, self._region = sources, region
        self.names = [source.georeference.name for source in sources]
        self._datasets: OrderedDict[_Source, DatasetReader] = OrderedDict()
        outlines = [source.outline for source in sources]
        self.plane = plane or centred_plane(*np.hstack(outlines))
        self._boxes_ne_m = np.array([box_ne_m(self.plane, outline) for outline in outlines])
        self._boxes_ne_m += np.array([source.move_ne_m for source in sources])[:, None]
        low_m, high_m = self._boxes_ne_m[:, 0].min(axis=0), self._boxes_ne_m[:, 1].max(axis=0)
        self._stencil = Stencil(region, self.plane) if region else None
        if region:
            region_low_m, region_high_m = box_ne_m(self.plane, region.outline)
            low_m, high_m = np.maximum(low_m, region_low_m), np.minimum(high_m, region_high_m)
        require_local(sources[0].georeference.name, high_m - low_m)
        resolution_m = min(min(s.georeference.pixel_size_m(s.wanted[0])) for s in sources)
        rows, cols = (max(1, math.ceil(side_m / resolution_m)) for side_m in high_m - low_m)
        self.grid = Grid(float(high_m[0]), float(low_m[1]), resolution_m, rows, cols)
        self._stretch = self._measure_stretch()

    @classmethod
    def open(
        cls,
        sources: Sequence[str | Path],
        plane: LocalPlane | None = None,
        crs: str | None = None,
        region: Region | None = None,
    ) -> "Mosaic":
        """Open files or addresses. `crs` replaces what the files say; `region` cuts them."""
        if not sources:
            raise InputError("maps", "none is named", "Name at least one georeferenced picture")
        opened = [_open_source(str(name), crs, region) for name in sources]
        wanted = [source for source in opened if source.wanted]
        if region and not wanted:
            first = opened[0].georeference
            middle = centred_plane(*first.outline(first.whole))
            raise InputError(
                region.name,
                f"lies outside the maps; {first.name} is around longitude"
                f" {middle.origin_lon_deg:.4f}, latitude {middle.origin_lat_deg:.4f}",
                "Check the order of longitude and latitude",
            )
        return cls(wanted, plane, region)

    def read(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """(rows, cols, 3) uint8 BGR, antialiased and black where not (rows, cols) valid."""
        bgr = np.zeros((grid.rows, grid.cols, 3), np.uint8)
        valid = np.zeros((grid.rows, grid.cols), bool)
        for place, block in blocks(grid):
            self._paint(block, bgr[place], valid[place])
        return bgr, valid

    def read_one(self, number: int, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """The same of one source alone, uncut, on a grid of one block."""
        bgr = np.zeros((grid.rows, grid.cols, 3), np.uint8)
        valid = np.zeros((grid.rows, grid.cols), bool)
        for piece, seen in self._pieces(self._sources[number], grid):
            bgr[seen], valid = piece[seen], valid | seen
        return bgr, valid

    def overlaps(self, narrowest_m: float) -> Iterator[tuple[int, int, np.ndarray]]:
        """Each source's number with a later one's, and the (2, 2) box that their boxes share."""
        for upper, (low_m, high_m) in enumerate(self._boxes_ne_m):
            shared = self._boxes_ne_m[upper + 1 :].clip(low_m, high_m)
            for later in np.flatnonzero(np.diff(shared, axis=1).min(axis=(1, 2)) >= narrowest_m):
                yield upper, upper + 1 + int(later), shared[later]

    def moved(self, moves_ne_m: np.ndarray) -> "Mosaic":
        """The mosaic with each source moved by its row of (N, 2) metres north and east."""
        moved = [
            replace(source, move_ne_m=(north_m, east_m))
            for source, (north_m, east_m) in zip(self._sources, moves_ne_m.tolist(), strict=True)
        ]
        return Mosaic(moved, self.plane, self._region)

    def footprint(self, grid: Grid) -> np.ndarray:
        """(rows, cols) bool, without reading a pixel: false where there is surely no imagery."""
        touched = np.zeros((grid.rows, grid.cols), bool)
        for box in self._boxes_ne_m:
            corners_xy = np.floor(grid.pixels_from_ne(box) + 0.5).astype(int)
            (left, bottom), (right, top) = corners_xy
            touched[max(top, 0) : max(bottom + 1, 0), max(left, 0) : max(right + 1, 0)] = True
        return touched & self._stencil.mask(grid) if self._stencil else touched

    def fingerprint(self) -> str:
        """A text that changes whenever a file, its coordinate system or the region does."""
        facts: list[object] = [self.plane, self.grid]
        if self._stencil:
            facts += [ring.tolist() for polygon in self._stencil.polygons for ring in polygon]
        for source in self._sources:
            facts += [source.name, source.move_ne_m, source.georeference.crs.to_wkt()]
            for file in source.files:
                status = file.stat()
                facts += [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def close(self) -> None:
        """Close the files. Reading opens them again."""
        while self._datasets:
            self._datasets.popitem()[1].close()
        for source in self._sources:
            if source.server:
                source.server.close()

    def __enter__(self) -> "Mosaic":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _paint(self, grid: Grid, bgr: np.ndarray, valid: np.ndarray) -> None:
        wanted = self._stencil.mask(grid) if self._stencil else np.ones_like(valid)
        for number in boxes_touching(self._boxes_ne_m, grid):
            # Only what is still wanted is read, since from a server each tile is a request.
            col, row, cols, rows = cv2.boundingRect(wanted.view(np.uint8))
            if not rows:
                return
            part, place = (
                grid.window(row, col, rows, cols),
                np.s_[row : row + rows, col : col + cols],
            )
            for piece, seen in self._pieces(self._sources[number], part):
                seen &= wanted[place]
                bgr[place] = cv2.copyTo(piece, seen.view(np.uint8), bgr[place].copy())
                valid[place] |= seen
                wanted[place] &= ~seen

    def _pieces(self, source: _Source, grid: Grid) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        shaded = (
            source.server.read
            if source.server
            else partial(colour.read_shaded, self._dataset(source), self._stretch)
        )
        read = partial(read_without_borders, shaded, source.georeference)
        north_m, east_m = source.move_ne_m
        unmoved = replace(
            grid, top_north_m=grid.top_north_m - north_m, left_east_m=grid.left_east_m - east_m
        )
        return resample(source.georeference, read, self.plane, unmoved, cv2.INTER_CUBIC)

    def _dataset(self, source: _Source) -> DatasetReader:
        if source not in self._datasets:
            if len(self._datasets) == _OPEN_FILES:
                self._datasets.popitem(last=False)[1].close()
            self._datasets[source] = open_raster(source.name)
        self._datasets.move_to_end(source)
        return self._datasets[source]

    def _measure_stretch(self) -> tuple[float, float]:
        deep = [source for source in self._sources if source.needs_stretch]
        samples = []
        for source in deep[:: 1 + len(deep) // _FILES_SAMPLED]:
            with reading(source.georeference.name):
                samples.append(colour.sample_values(self._dataset(source), source.wanted[0]))
        return colour.stretch_range(samples)


def _open_source(name: str, crs: str | None, region: Region | None) -> _Source:
    service = describe_server(name, region) if is_address(name) else None
    server = TileServer(shown_name(name), service, region) if service and region else None
    with open_raster(name, server.layout if server else None) as dataset, reading(name):
        stated = parse_crs(crs) if crs and not server else None
        georeference = Georeference(shown_name(name), dataset, stated)
        wanted = [georeference.whole]
        if region:
            spans = georeference.pixels_from_geodetic(*region.outline)
            wanted = [window for span in spans if (window := georeference.window_around(span))]
        names = [] if is_address(name) else [*dataset.files, *georeference.sidecars]
        files = [Path(file) for file in names if Path(file).exists()]
        return _Source(name, server, georeference, wanted, colour.needs_stretch(dataset), files)
