"""The whole view slid along the map: a check that no prediction guides."""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from onloc_edge.imaging.orientation import orientation_features
from onloc_edge.localizer.matching.blocks import Overlay
from onloc_edge.localizer.matching.drape import drape, view_grid
from onloc_edge.localizer.pose import Pose

_VIEW_PX = 100
# An estate repeats block by block, which is several views away for a low camera.
_REACH_M, _LEAST_REACH_PX = 160.0, 40
# The true peak's own flanks, widened by buildings, extend this far.
_PEAK_RADIUS_PX = 6


@dataclass(frozen=True, eq=False)
class SlidFits:
    """How well a view, or the sum of several, fits at each shift. No shift is in the middle."""

    fits: np.ndarray
    resolution_m: float

    def rival_share(self, within_px: float = np.inf) -> float:
        """The best fit at another place within this reach, as a share of the fit in place."""
        steps_px = np.arange(len(self.fits)) - len(self.fits) // 2
        apart_px = np.hypot(steps_px[:, None], steps_px)
        in_place = apart_px <= _PEAK_RADIUS_PX
        rival = self.fits[~in_place & (apart_px <= within_px)].max(initial=0.0)
        return float(rival / max(self.fits[in_place].max(), 1e-6))


def slide(overlay: Overlay, pose: Pose, resolution_m: float) -> SlidFits:
    """This view's fits, in their own standard deviations."""
    reach_px = max(round(_REACH_M / resolution_m), _LEAST_REACH_PX)
    grid = view_grid(overlay.frame.camera, pose, resolution_m, _VIEW_PX)
    view = orientation_features(*drape(overlay.frame, overlay.obstacles, pose, grid))
    around = orientation_features(*overlay.area.read_grey(grid.padded(reach_px)))
    size = [scipy.fft.next_fast_len(side) for side in around.shape[1:]]
    spectrum = (scipy.fft.fft2(around, size) * scipy.fft.fft2(view, size).conj()).sum(axis=0)
    fits = scipy.fft.ifft2(spectrum).real[: 2 * reach_px + 1, : 2 * reach_px + 1]
    return SlidFits(fits / (fits.std() + 1e-6), resolution_m)
