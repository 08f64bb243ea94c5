"""Black or white fill around a map, which its file or server does not declare as void."""

import math
from collections.abc import Callable

import cv2
import numpy as np
from rasterio.windows import Window

from onloc_edge.maps.georeference import Georeference

GROUND, BLACK, WHITE = 0, 1, 2
# JPEG leaves this many levels of noise in a flat fill.
_NOISE_LEVELS = 5
# Whites that programs write into floats: of 0 to 1, and of 8 and 16 bits.
_FLOAT_WHITES = (1.0, 255.0, 65535.0)
# Fill is judged with this much of the map around it, so that every read judges it alike.
_CONTEXT_M = 200.0
# Away from the map's rim, only a blank this large is fill: no shadow or white roof is.
_SMALLEST_HOLE_M2 = {BLACK: 2500.0, WHITE: 30_000.0}
# Nor is any shadow black for this far, as the gap between two sheets is.
_SHORTEST_GAP_M = 150.0
# Anything thinner is a line or a glint.
_THINNEST = np.ones((3, 3), np.uint8)
# A fill with any noise went through JPEG, which ripples it this much within a block of its edge.
_RIPPLE_LEVELS, _RIPPLE_REACH = 64, np.ones((17, 17), np.uint8)
# Resampling mixes the fill into the pixels around it.
_FRINGE = np.ones((5, 5), np.uint8)

# As a WindowReader of uint8 BGR, with `shades` of the stored values as well.
ShadeReader = Callable[[Window, tuple[int, int]], tuple[np.ndarray, np.ndarray, np.ndarray]]


def shades(values: np.ndarray) -> np.ndarray:
    """(rows, cols) GROUND, BLACK or WHITE, of (rows, cols, bands) values of any type."""
    bands = list(np.moveaxis(values, -1, 0))
    darkest, brightest = np.minimum.reduce(bands), np.maximum.reduce(bands)
    noise = _NOISE_LEVELS if values.dtype == np.uint8 else 0
    if values.dtype.kind == "f":
        is_white = (darkest == brightest) & np.isin(darkest, _FLOAT_WHITES)
    else:
        is_white = darkest >= np.iinfo(values.dtype).max - noise
    # A float's fill may be far below zero, but so is all of a radar's decibels.
    is_black = (brightest <= noise) & ((darkest >= 0) | (brightest < -999))
    return is_black * np.uint8(BLACK) + is_white * np.uint8(WHITE)


def read_without_borders(
    read: ShadeReader, georeference: Georeference, window: Window, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """A window's uint8 BGR, and its validity less any fill."""
    values, valid, shade = read(window, shape)
    if not cv2.erode((valid & (shade != GROUND)).view(np.uint8), _THINNEST).any():
        return values, valid
    steps_px = np.array([window.height, window.width]) / shape
    pixel_m = np.array(georeference.pixel_size_m(window)[::-1])
    corners_xy = np.array(window.toranges()[::-1])
    around = georeference.window_around(corners_xy, math.ceil(_CONTEXT_M / pixel_m.min()))
    assert around is not None
    size_px = np.array([around.height, around.width])
    wide_shape = np.ceil(size_px / steps_px).astype(int)
    _, wide_valid, wide_shade = read(around, (int(wide_shape[0]), int(wide_shape[1])))
    wide_steps_px = size_px / wide_shape
    void = _with_outside(~wide_valid, around, georeference.whole)
    fill = _fill(wide_shade * wide_valid, void, math.sqrt((wide_steps_px * pixel_m).prod()))
    offsets_px = (window.row_off - around.row_off, window.col_off - around.col_off)
    rows, cols = (
        ((offset + (np.arange(count) + 0.5) * step) / wide_step).astype(int)
        for offset, count, step, wide_step in zip(
            offsets_px, shape, steps_px, wide_steps_px, strict=True
        )
    )
    fill = fill[np.ix_(rows, cols)]
    grey = cv2.cvtColor(values, cv2.COLOR_BGR2GRAY)
    off_levels = np.minimum(grey, 255 - grey)
    if off_levels[fill].any():
        fill |= (off_levels <= _RIPPLE_LEVELS) & (
            cv2.dilate(fill.view(np.uint8), _RIPPLE_REACH) > 0
        )
    return values, valid & (cv2.dilate(fill.view(np.uint8), _FRINGE) == 0)


def _with_outside(void: np.ndarray, window: Window, whole: Window) -> np.ndarray:
    """The voids, and those edges of the window that are the raster's own."""
    void[0] |= window.row_off == 0
    void[-1] |= window.row_off + window.height == whole.height
    void[:, 0] |= window.col_off == 0
    void[:, -1] |= window.col_off + window.width == whole.width
    return void


def _fill(shade: np.ndarray, void: np.ndarray, pixel_m: float) -> np.ndarray:
    """The blanks that reach a void or are too large to be ground."""
    beside_void = cv2.dilate(void.view(np.uint8), _THINNEST) > 0
    fill = np.zeros(shade.shape, bool)
    for colour, smallest_m2 in _SMALLEST_HOLE_M2.items():
        blank = cv2.morphologyEx((shade == colour).view(np.uint8), cv2.MORPH_OPEN, _THINNEST)
        _, labels, sizes_px, _ = cv2.connectedComponentsWithStats(blank)
        is_fill = sizes_px[:, cv2.CC_STAT_AREA] * pixel_m**2 >= smallest_m2
        if colour == BLACK:
            sides_px = sizes_px[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]]
            is_fill |= sides_px.max(axis=1) * pixel_m >= _SHORTEST_GAP_M
        is_fill[labels[beside_void]] = True
        is_fill[0] = False
        fill |= is_fill[labels]
    return fill
