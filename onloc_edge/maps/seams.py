"""How far overlapping maps disagree, and the moves that bring them together."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.signal import fftconvolve

from onloc_edge.errors import InputError
from onloc_edge.geometry.plane import Grid
from onloc_edge.imaging.orientation import orientation_features
from onloc_edge.maps.mosaic import Mosaic

# A fix's sigma allows for this much map error. Orthophotos of different years differ by up to 4 m.
_LARGEST_SHIFT_M = 5.0
# A shift of up to a third of a window is found. The coarse one is tried if the fine finds none.
_WINDOW_PX, _RESOLUTIONS_M = 240, (1.0, 4.0)
_REACH_PX = _WINDOW_PX // 3
# Sheets that only touch have nothing in common to compare.
_NARROWEST_OVERLAP_M = 10.0
_SPOTS_PER_SIDE, _ENOUGH_SPOTS = 5, 5
_SPOT_SPACING_M = 120.0
_FEWEST_SHARED_PX = 1500
# Unrelated ground peaks at about five times the scatter of its scores.
_LEAST_PEAK = 8.0
# Where a second shift fits nearly as well, the ground repeats and tells nothing.
_RIVAL_DISTANCE_PX, _RIVAL_SHARE = 5, 0.7


@dataclass(frozen=True, eq=False)
class _Seam:
    """At each spot, how far north and east the `lower` map shows the `upper` one's ground."""

    upper: int
    lower: int
    shifts_ne_m: np.ndarray

    def gap_m(self, moves_ne_m: np.ndarray) -> float:
        left_ne_m = self.shifts_ne_m + moves_ne_m[self.lower] - moves_ne_m[self.upper]
        return float(np.median(np.linalg.norm(left_ne_m, axis=1)))


def agreeing_moves(mosaic: Mosaic, align: bool) -> np.ndarray:
    """(N, 2) metres north and east to move each map by: none, unless `align` allows it."""
    seams = [
        _Seam(upper, lower, np.array(shifts))
        for upper, lower, box_ne_m in mosaic.overlaps(_NARROWEST_OVERLAP_M)
        if (shifts := _shifts_ne_m(mosaic, upper, lower, box_ne_m))
    ]
    moves_ne_m = np.zeros((len(mosaic.names), 2))
    if align:
        _follow(seams, moves_ne_m)
    for seam in seams:
        if (gap_m := seam.gap_m(moves_ne_m)) > _LARGEST_SHIFT_M:
            raise InputError(
                mosaic.names[seam.lower],
                f"shows the same ground {gap_m:.1f} m away from where {mosaic.names[seam.upper]}"
                f" does{', even after one move' if align else ''}",
                "Georeference it again, or leave it out"
                if align
                else "Name the best placed map first and add --align, or leave one out",
            )
    return moves_ne_m


def _follow(seams: list[_Seam], moves_ne_m: np.ndarray) -> None:
    """Of each group of overlapping maps the first stays, and the others follow it seam by seam."""
    placed: set[int] = set()
    waiting = list(seams)
    while waiting:
        seam = next((s for s in waiting if placed & {s.upper, s.lower}), waiting[0])
        waiting.remove(seam)
        shift_ne_m = np.median(seam.shifts_ne_m, axis=0)
        if seam.lower not in placed:
            moves_ne_m[seam.lower] = moves_ne_m[seam.upper] - shift_ne_m
        elif seam.upper not in placed:
            moves_ne_m[seam.upper] = moves_ne_m[seam.lower] + shift_ne_m
        placed |= {seam.upper, seam.lower}


def _shifts_ne_m(mosaic: Mosaic, upper: int, lower: int, box_ne_m: np.ndarray) -> list[np.ndarray]:
    shifts: list[np.ndarray] = []
    do_overlap = False
    for resolution_m in _RESOLUTIONS_M:
        for north_m, east_m in _spots(box_ne_m[0], box_ne_m[1], resolution_m):
            grid = Grid.around(north_m, east_m, resolution_m, _WINDOW_PX, _WINDOW_PX)
            above, below = mosaic.read_one(upper, grid), mosaic.read_one(lower, grid)
            if (above[1] & below[1]).sum() < _FEWEST_SHARED_PX:
                continue
            do_overlap, shift_px = True, _shift_px(above, below)
            if shift_px is not None:
                shifts.append(shift_px * [-resolution_m, resolution_m])
            if len(shifts) == _ENOUGH_SPOTS:
                break
        if shifts or not do_overlap:
            break
    return shifts


def _spots(low_m: np.ndarray, high_m: np.ndarray, resolution_m: float) -> Iterator[np.ndarray]:
    """Points spread over a box, in an order that reaches all its parts early."""
    counts = np.ceil((high_m - low_m) / (_SPOT_SPACING_M * resolution_m)).clip(1, _SPOTS_PER_SIDE)
    cells = np.array(list(np.ndindex(*counts.astype(int))))
    for cell in np.random.default_rng(0).permutation(cells):
        yield low_m + (cell + 0.5) / counts * (high_m - low_m)


def _shift_px(
    upper: tuple[np.ndarray, np.ndarray], lower: tuple[np.ndarray, np.ndarray]
) -> np.ndarray | None:
    """(2,) rows and columns from the ground in one picture to the same in the other, if clear."""
    near = np.s_[_WINDOW_PX - 1 - _REACH_PX : _WINDOW_PX + _REACH_PX]

    def correlated(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return fftconvolve(b, a[::-1, ::-1].conj())[near, near].real

    a, b = (
        orientation_features(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), valid)
        for bgr, valid in (upper, lower)
    )
    shared_px = correlated(upper[1].astype(np.float32), lower[1].astype(np.float32))
    usable = shared_px >= _FEWEST_SHARED_PX / 2
    scores = usable * sum(map(correlated, a, b)) / np.sqrt(np.maximum(shared_px, 1))
    peak_yx = np.array(np.unravel_index(scores.argmax(), scores.shape))
    distances_px = np.abs(np.indices(scores.shape) - peak_yx[:, None, None]).max(axis=0)
    others = scores[usable & (distances_px > _RIVAL_DISTANCE_PX)]
    peak = scores.max()
    if peak <= max(_LEAST_PEAK * others.std(), others.max() / _RIVAL_SHARE):
        return None
    weights = np.maximum(scores - peak / 2, 0) * (distances_px <= 1)
    return (np.indices(scores.shape) * weights).sum(axis=(1, 2)) / weights.sum() - _REACH_PX
