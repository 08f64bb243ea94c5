"""Where a map gives a camera little to match, judged from the map alone."""

import enum
from collections.abc import Iterator

import cv2
import numpy as np
import scipy.fft

from onloc_edge.area.area import Area
from onloc_edge.geometry.footprint import PATCH_SIDE_M
from onloc_edge.geometry.plane import Grid
from onloc_edge.imaging.orientation import orientation_features

# A view of 160 m, about what a camera sees from 120 m, slid up to 60 m each way.
_RESOLUTION_M, _VIEW_PX, _REACH_PX = 2.5, 64, 24
_VIEW = np.s_[..., _REACH_PX:-_REACH_PX, _REACH_PX:-_REACH_PX]
# A cell of 20 m has detail if its grey levels vary by this much. Ripples and drill rows, which
# are gone on another day, stay below it.
_CELL_PX, _DETAIL_LEVELS = 8, 6.0
# Registration needs blocks with detail in every half of the view.
_LEAST_DETAILED_SHARE = 0.3
# Within this many pixels a fit is the true peak's own flank.
_PEAK_RADIUS_PX = 6
# The map fits itself perfectly and a camera's view never does, so a rival with this share of the
# perfect fit is a match for it.
_RIVAL_SHARE = 0.5
# How many of the patches that retrieval would confuse with each one are compared with it.
_RIVALS = 2
# The patch itself and those that overlap it are no rivals.
_OVERLAPPING = 9


class Weakness(enum.Enum):
    """Why a place will be hard to localize over."""

    FEATURELESS = "featureless (water, uniform fields)"
    REPEATING = "repeating (rows, one straight line)"
    LOOK_ALIKE = "looks like another place"


def weaknesses(area: Area) -> Iterator[Weakness | None]:
    """The weakness of the ground in the middle of each patch, if any, in the order of their ids."""
    return (_weakness(area, patch) for patch in range(len(area.patch_centres_ne_m)))


def _weakness(area: Area, patch: int) -> Weakness | None:
    grey, valid = _surroundings(area, patch)
    if _detailed_share(grey[_VIEW], valid[_VIEW]) < _LEAST_DETAILED_SHARE:
        return Weakness.FEATURELESS
    around = orientation_features(grey, valid)
    view = scipy.fft.fft2(around[_VIEW], grey.shape).conj()
    fits = _fits(view, around)
    rival_fit = _RIVAL_SHARE * fits[_REACH_PX, _REACH_PX]
    if cv2.circle(fits, (_REACH_PX, _REACH_PX), _PEAK_RADIUS_PX, 0, -1).max() > rival_fit:
        return Weakness.REPEATING
    similar, _ = area.nearest_patches(area.descriptors[patch], _OVERLAPPING + _RIVALS)
    apart_m = np.abs(area.patch_centres_ne_m[similar] - area.patch_centres_ne_m[patch]).max(axis=1)
    for rival in similar[apart_m > PATCH_SIDE_M - 1][:_RIVALS]:
        if _fits(view, orientation_features(*_surroundings(area, rival))).max() > rival_fit:
            return Weakness.LOOK_ALIKE
    return None


def _surroundings(area: Area, patch: int) -> tuple[np.ndarray, np.ndarray]:
    north_m, east_m = area.patch_centres_ne_m[patch]
    view = Grid.around(north_m, east_m, _RESOLUTION_M, _VIEW_PX, _VIEW_PX)
    return area.read_grey(view.padded(_REACH_PX))


def _detailed_share(grey: np.ndarray, valid: np.ndarray) -> float:
    """Of the whole view, so ground off the map counts as having none."""
    cells = (_VIEW_PX // _CELL_PX, _CELL_PX) * 2
    varied = grey.reshape(cells).std(axis=(1, 3)) >= _DETAIL_LEVELS
    return float(np.mean(varied & valid.reshape(cells).all(axis=(1, 3))))


def _fits(view_spectrum: np.ndarray, around: np.ndarray) -> np.ndarray:
    """How well the view fits at each shift within its reach."""
    fits = scipy.fft.ifft2((scipy.fft.fft2(around) * view_spectrum).sum(axis=0)).real
    return fits[: 2 * _REACH_PX + 1, : 2 * _REACH_PX + 1].copy()
