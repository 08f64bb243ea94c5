"""Opening a raster, and resampling it onto a grid of the plane."""

import math
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import pyproj
import rasterio
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from onloc_edge.errors import InputError
from onloc_edge.geometry.plane import Grid, LocalPlane
from onloc_edge.maps.filters import antialiased, spread
from onloc_edge.maps.georeference import Georeference

# Positions are exact this many pixels apart and linear between, which errs by micrometres.
_LATTICE_PX = 32
# Rasters are resampled in blocks of this side, which bounds the memory of one step.
_BLOCK_PX = 1024
# Room around a block, in samples, for the blur and the interpolation.
_KERNEL_PX = 5
# GDAL decodes a whole strip or tile to reach one pixel of it: this many take a gigabyte.
LARGEST_BLOCK_PX = 250_000_000
_HOST = r"([^:]*|\[[^]]*\])(:\d+)?"
_GDAL_OPTIONS = {
    # The default cache is a share of the machine's memory, and fills as a large map is read.
    "GDAL_CACHEMAX": 128 * 2**20,
    # Otherwise a truncated JPEG is grey from where it ends.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    # And a truncated PNG is read without a word.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
    "GDAL_HTTP_TIMEOUT": 30,
}

# Reads a window, shrunk to (rows, cols), and returns its values and where they are valid.
WindowReader = Callable[[Window, tuple[int, int]], tuple[np.ndarray, np.ndarray]]


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Run GDAL with our options, and turn its failures into a message about `name`."""
    try:
        with rasterio.Env(**_GDAL_OPTIONS), warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            yield
    except RasterioError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        detail = str(cause).strip()
        if is_address(name):
            # GDAL's own words quote the address, or parts of it.
            status = re.search(r"HTTP (?:response|error) code ?:? (\d{3})", detail)
            detail = f"status {status[1]}" if status else "no answer, or not a map"
        raise InputError(
            shown_name(name),
            f"cannot be read as a raster ({detail[:200].rstrip('.')})",
            "Check the address and the server"
            if is_address(name)
            else "Check that it is a complete GeoTIFF, MBTiles, JPEG or PNG file",
        ) from error


def is_address(name: str) -> bool:
    """Whether `name` is on a server, not a file."""
    return "://" in name


def shown_name(name: str) -> str:
    """A file's name, or only the scheme and host of an address: any other part may hold a key."""
    if not is_address(name):
        return name
    scheme, _, rest = name.partition("://")
    host = re.split("[/?#]", rest)[0].rpartition("@")[2]
    # What follows a colon and is no port is a password with a slash in it.
    return f"{scheme}://{host if re.fullmatch(_HOST, host) else ''}"


def is_raster(path: Path) -> bool:
    """Whether GDAL knows the file's kind, as it does DTED and a zipped SRTM tile."""
    try:
        open_raster(str(path)).close()
    except InputError:
        return False
    return True


def open_raster(name: str, gdal_name: str | None = None) -> DatasetReader:
    """Open a file or address; `gdal_name` is what GDAL calls it, where that differs."""
    if not is_address(name) and not Path(name).exists():
        raise InputError(name, "does not exist", "Check the path")
    try:
        with reading(name):
            dataset = rasterio.open(gdal_name or name)
    except UnicodeEncodeError as error:
        raise InputError(name, "has a path that is not UTF-8", "Rename it") from error
    if flaw := _flaw(dataset):
        dataset.close()
        raise InputError(shown_name(name), *flaw)
    return dataset


def _flaw(dataset: DatasetReader) -> tuple[str, str] | None:
    """Why an open raster cannot be read, and the remedy."""
    if dataset.count == 0:
        return "holds several layers or none", "Name or export a single layer"
    if "complex" in dataset.dtypes[0]:
        return "holds complex numbers", "Use optical imagery, or heights"
    if math.prod(dataset.block_shapes[0]) > LARGEST_BLOCK_PX:
        cause = f"is stored in one piece of more than {LARGEST_BLOCK_PX // 10**6} megapixels"
        return cause, "Tile it: gdal_translate -of COG"
    return None


def opaque(dataset: DatasetReader, window: Window, shape: tuple[int, int]) -> np.ndarray:
    """Where no alpha band is zero. GDAL's masks heed one only in 8 or 16-bit grey and RGB."""
    seen = np.ones(shape, bool)
    for band, kind in enumerate(dataset.colorinterp, 1):
        if kind == ColorInterp.alpha:
            seen &= dataset.read(band, window=window, out_shape=shape) > 0
    return seen


def blocks(grid: Grid) -> Iterator[tuple[tuple[slice, slice], Grid]]:
    """The grid in pieces small enough to resample at once, each with its place in the whole."""
    for row in range(0, grid.rows, _BLOCK_PX):
        for col in range(0, grid.cols, _BLOCK_PX):
            rows, cols = min(_BLOCK_PX, grid.rows - row), min(_BLOCK_PX, grid.cols - col)
            yield np.s_[row : row + rows, col : col + cols], grid.window(row, col, rows, cols)


def resample(
    georeference: Georeference,
    read: WindowReader,
    plane: LocalPlane,
    grid: Grid,
    interpolation: int,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield values and validity on `grid`: once, twice across the antimeridian, or not at all.

    GDAL's warper is not used: it approximates positions to an eighth of a pixel, and does not
    join the two edges of a whole-world raster.
    """
    for lattice_xy in georeference.pixels_from_geodetic(*_lattice(plane, grid)):
        corner = lattice_xy[:, 0, 0]
        steps_xy = np.hypot(lattice_xy[:, 0, 1] - corner, lattice_xy[:, 1, 0] - corner)
        steps_xy /= _LATTICE_PX
        shrink_xy = np.maximum(steps_xy.astype(int), 1)
        window = georeference.window_around(lattice_xy, _KERNEL_PX * shrink_xy.max())
        if window is None:
            continue
        size_xy = np.array([window.width, window.height])
        shrunk_xy = -(-size_xy // shrink_xy)
        with reading(georeference.name):
            values, valid = read(window, (int(shrunk_xy[1]), int(shrunk_xy[0])))
        if not valid.any():
            continue
        scale_xy = shrunk_xy / size_xy
        values = antialiased(spread(values, valid), *(steps_xy * scale_xy))
        x_px, y_px = (
            _between_lattice((positions - offset) * scale - 0.5, grid)
            for positions, offset, scale in zip(
                lattice_xy, (window.col_off, window.row_off), scale_xy, strict=True
            )
        )
        yield (
            cv2.remap(values, x_px, y_px, interpolation, borderMode=cv2.BORDER_REPLICATE),
            cv2.remap(valid.astype(np.uint8), x_px, y_px, cv2.INTER_NEAREST).astype(bool),
        )


def _lattice(plane: LocalPlane, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Latitudes and longitudes of a coarser grid's centres, with a ring outside `grid`."""
    padded = grid.padded(_LATTICE_PX)
    coarse = Grid(
        padded.top_north_m,
        padded.left_east_m,
        grid.resolution_m * _LATTICE_PX,
        -(-padded.rows // _LATTICE_PX),
        -(-padded.cols // _LATTICE_PX),
    )
    north_m, east_m = np.broadcast_arrays(*coarse.axes_m())
    lon_deg, lat_deg = _projection(plane)(east_m.copy(), north_m.copy(), inverse=True)
    return lat_deg, lon_deg


@lru_cache(maxsize=16)
def _projection(plane: LocalPlane) -> pyproj.Proj:
    return pyproj.Proj(plane.proj_string)


def _between_lattice(values: np.ndarray, grid: Grid) -> np.ndarray:
    dense = cv2.resize(values.astype(np.float32), None, fx=_LATTICE_PX, fy=_LATTICE_PX)
    return np.ascontiguousarray(dense[_LATTICE_PX:, _LATTICE_PX:][: grid.rows, : grid.cols])
