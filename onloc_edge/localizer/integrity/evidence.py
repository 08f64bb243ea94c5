"""What the frames say for a place, against "not on this map". Ground counts only once."""

import math
from dataclasses import dataclass

import numpy as np

from onloc_edge.localizer.matching.register import Registration
from onloc_edge.localizer.matching.repeats import SlidFits

# A view's weight falls by e for this much new ground, in views, and is nil after twice as much.
_MEMORY_VIEWS = 4.0
# The same for the ground just flown over, and for look-alikes, which change with the place.
_RECENT_VIEWS, _FITS_MEMORY_VIEWS = 0.5, 2.0


@dataclass(frozen=True, eq=False)
class _View:
    ground_covered: float
    map_ne_m: np.ndarray
    support: np.ndarray


class Evidence:
    """Log likelihood ratios by piece of ground. Where views overlap, they are averaged."""

    def __init__(self) -> None:
        self._views: list[_View] = []
        self._piece_m = 1.0
        self._covered = self._slid_at = 0.0
        self.fits: SlidFits | None = None

    def add(self, found: Registration | None, cost: float, ground_covered: float) -> None:
        """Take a view, less the `cost` of fitting it. It replaces one of the same ground."""
        self._covered, oldest = ground_covered, ground_covered - 2 * _MEMORY_VIEWS
        self._views = [
            view for view in self._views if oldest < view.ground_covered < ground_covered
        ]
        if found is not None:
            support, self._piece_m = found.support - cost / len(found.support), found.block_side_m
            self._views.append(_View(ground_covered, found.correspondences.map_ne_m, support))

    @property
    def log_likelihood_ratio(self) -> float:
        """The sum over the ground."""
        return float(self._pieces(_MEMORY_VIEWS)[1].sum())

    @property
    def recent(self) -> float:
        """The sum over the ground just flown over."""
        return float(self._pieces(_RECENT_VIEWS)[1].sum())

    @property
    def weakest_half(self) -> float:
        """The least sum over a half of the ground: cut along it, across it, and round the support.

        Without the last cut, one symmetric building in the middle would stand in every half.
        """
        ne_m, support = self._pieces(_MEMORY_VIEWS)
        if len(support) < 2:
            return 0.0
        centred_m = ne_m - ne_m.mean(axis=0)
        along = centred_m @ np.linalg.eigh(centred_m.T @ centred_m)[1]
        cuts = np.column_stack([along, _from_support_m(ne_m, support)])
        halves = cuts > np.median(cuts, axis=0)
        return float(min((support @ halves).min(), (support @ ~halves).min()))

    def beyond(self, radius_m: float) -> float:
        """The sum over the ground outside this radius of the middle of the support."""
        ne_m, support = self._pieces(_MEMORY_VIEWS)
        return float(support[_from_support_m(ne_m, support) > radius_m].sum())

    @property
    def wants_fits(self) -> bool:
        """Whether the view is of ground that has not been slid along the map."""
        return self.fits is None or self._covered > self._slid_at

    def add_fits(self, slid: SlidFits) -> None:
        """Look-alikes that are flukes fade from the sum, and true copies stay."""
        new_share, self._slid_at = self._covered - self._slid_at, self._covered
        if self.fits is not None and self.fits.resolution_m == slid.resolution_m:
            kept = math.exp(-new_share / _FITS_MEMORY_VIEWS)
            slid = SlidFits(kept * self.fits.fits + slid.fits, slid.resolution_m)
        self.fits = slid

    def _pieces(self, memory_views: float) -> tuple[np.ndarray, np.ndarray]:
        """Every remembered block's (N, 2) place and (N,) share of the support."""
        views = self._views
        if not views:
            return np.empty((0, 2)), np.empty(0)
        ne_m = np.vstack([view.map_ne_m for view in views])
        owners = np.repeat(np.arange(len(views)), [len(view.support) for view in views])
        _, pieces = np.unique(np.floor(ne_m / self._piece_m) @ [1, 1j], return_inverse=True)
        seen = np.zeros((pieces.max() + 1, len(views)))
        seen[pieces, owners] = 1
        ages = self._covered - np.array([view.ground_covered for view in views])
        shares = np.exp(-ages / memory_views)[owners] / seen.sum(axis=1)[pieces]
        return ne_m, np.concatenate([view.support for view in views]) * shares


def _from_support_m(ne_m: np.ndarray, support: np.ndarray) -> np.ndarray:
    """(N,) distances of (N, 2) blocks from the middle of their support."""
    middle_m = np.average(ne_m, axis=0, weights=np.maximum(support, 1e-9))
    return np.linalg.norm(ne_m - middle_m, axis=1)
