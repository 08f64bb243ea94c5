"""A raster's bands as 8-bit BGR: colour, grey or palette, of any depth, with any extra bands."""

from collections.abc import Sequence

import numpy as np
from rasterio.enums import ColorInterp, Resampling
from rasterio.io import DatasetReader
from rasterio.windows import Window

from onloc_edge.maps.borders import GROUND, shades
from onloc_edge.maps.raster import opaque

_BGR = (ColorInterp.blue, ColorInterp.green, ColorInterp.red)
# Deep imagery is stretched between these percentiles, so that glints do not darken the rest.
_STRETCH_PERCENTILES = (0.5, 99.5)
_SAMPLES_PER_SIDE, _SAMPLE_SIDE_PX = 8, 32


def _bands(dataset: DatasetReader) -> list[int]:
    if all(colour in dataset.colorinterp for colour in _BGR):
        return [dataset.colorinterp.index(colour) + 1 for colour in _BGR]
    bands = [n for n, kind in enumerate(dataset.colorinterp, 1) if kind != ColorInterp.alpha]
    return bands[2::-1] if len(bands) >= 3 else bands[:1] or [1]


def _read(
    dataset: DatasetReader, window: Window, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    bands = _bands(dataset)
    out_shape = (len(bands), *shape)
    values = dataset.read(bands, window=window, out_shape=out_shape, resampling=Resampling.average)
    # A pixel is a void only if every band is: pure blue has no red, but is no void.
    valid = dataset.read_masks(bands, window=window, out_shape=out_shape).any(axis=0)
    valid &= opaque(dataset, window, shape)
    return np.moveaxis(values, 0, -1), valid & np.isfinite(values).all(axis=0)


def needs_stretch(dataset: DatasetReader) -> bool:
    """Whether the values are something else than 8-bit brightness or palette entries."""
    return dataset.dtypes[0] != "uint8" and dataset.colorinterp[0] != ColorInterp.palette


def sample_values(dataset: DatasetReader, window: Window) -> np.ndarray:
    """Valid values from spots spread over the window."""
    rows, cols = min(_SAMPLE_SIDE_PX, window.height), min(_SAMPLE_SIDE_PX, window.width)
    samples = []
    for row in np.linspace(0, window.height - rows, _SAMPLES_PER_SIDE, dtype=int):
        for col in np.linspace(0, window.width - cols, _SAMPLES_PER_SIDE, dtype=int):
            spot = Window(window.col_off + col, window.row_off + row, cols, rows)
            values, valid = _read(dataset, spot, (rows, cols))
            samples.append(values[valid & (shades(values) == GROUND)].ravel())
    return np.concatenate(samples)


def stretch_range(samples: Sequence[np.ndarray]) -> tuple[float, float]:
    """The values that become black and white. One range serves all files, so seams match."""
    if not any(sample.size for sample in samples):
        return 0.0, 255.0
    black, white = np.percentile(np.concatenate(samples), _STRETCH_PERCENTILES)
    return float(black), float(white if white > black else black + 1)


def read_bgr(
    dataset: DatasetReader, stretch: tuple[float, float], window: Window, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The window averaged down to `shape`, as (rows, cols, 3) uint8 BGR, and its validity."""
    return read_shaded(dataset, stretch, window, shape)[:2]


def read_shaded(
    dataset: DatasetReader, stretch: tuple[float, float], window: Window, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`read_bgr`, and the `shades` of the values before any stretch."""
    values, valid = _read(dataset, window, shape)
    if dataset.colorinterp[0] == ColorInterp.palette:
        palette = np.zeros((np.iinfo(values.dtype).max + 1, 4), np.uint8)
        for entry, rgba in dataset.colormap(1).items():
            palette[entry] = rgba
        rgba_image = palette[values[..., 0]]
        values, valid = rgba_image[..., 2::-1], valid & (rgba_image[..., 3] > 0)
    shade = shades(values)
    if needs_stretch(dataset):
        black, white = stretch
        inside = np.clip(np.nan_to_num(values.astype(np.float32)), black, white)
        values = np.rint((inside - black) * (255 / (white - black))).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(values, (*shape, 3))), valid, shade
