"""Whether a registration may be believed: enough evidence, in every part, and no rival."""

from collections.abc import Sequence

import cv2
import numpy as np
import scipy.fft

from onloc_edge.imaging.orientation import orientation_features
from onloc_edge.localizer.align import coarse_resolution_m
from onloc_edge.localizer.blocks import Overlay
from onloc_edge.localizer.drape import drape, view_grid
from onloc_edge.localizer.register import Registration
from onloc_edge.localizer.verdict import Status

# Evidence is minus the log of the chance of a fluke. A search tries millions of placements,
# tracking a few hundred.
SEARCH_EVIDENCE, TRACKING_EVIDENCE = 24.0, 12.0
# Each half of the view must beat luck by itself: one matching building is not a matching place.
_HALF_EVIDENCE = 1.0
# A rival with this share of the evidence could as well be the truth.
_RIVAL_SHARE = 0.5
# Two registrations nearer than this are the same answer.
SAME_ANSWER_M = 20.0

_REPEAT_VIEW_PX, _REPEAT_REACH_PX = 100, 40
# The true peak's own flanks, widened by buildings, extend this far.
_PEAK_RADIUS_PX = 6
# Look-alikes in a town reach half the true peak; rows of trees and railways 0.85 or more. A track
# has its prediction as a second guard, so it is allowed nearer to that than a search is.
SEARCH_REPEAT_SHARE, TRACKING_REPEAT_SHARE = 0.72, 0.82
# An estate repeats block by block, which is several views away for a low camera. So far out there
# are more flukes, and only a near copy counts.
_TWIN_REACH_M, _TWIN_SHARE = 160.0, 0.88


def objection(
    overlay: Overlay,
    best: Registration,
    rivals: Sequence[Registration],
    max_repeat_share: float | None,
) -> Status | None:
    """What speaks against a registration, however much evidence it has.

    `max_repeat_share` is None when something else shows that it has not slid along a pattern.
    """
    for rival in rivals:
        apart_m = np.linalg.norm(rival.pose.camera_ned_m[:2] - best.pose.camera_ned_m[:2])
        if apart_m > SAME_ANSWER_M and rival.evidence > _RIVAL_SHARE * best.evidence:
            return Status.AMBIGUOUS
    if weakest_half_evidence(best) < _HALF_EVIDENCE:
        return Status.INCONSISTENT
    if max_repeat_share is not None and repeat_share(overlay, best) > max_repeat_share:
        return Status.AMBIGUOUS
    return None


def has_twin(overlay: Overlay, registration: Registration) -> bool:
    """Whether a copy of the view lies within a few streets, where retrieval may have missed it."""
    reach_px = round(_TWIN_REACH_M / coarse_resolution_m(overlay, registration.pose))
    return repeat_share(overlay, registration, reach_px) > _TWIN_SHARE


def weakest_half_evidence(registration: Registration) -> float:
    """The least evidence among the frame's left, right, upper and lower halves."""
    rays = registration.rays_camera / np.linalg.norm(registration.rays_camera, axis=1)[:, None]
    halves = [rays[:, axis] > np.median(rays[:, axis]) for axis in (1, 2)]
    return min(float(registration.support[part].sum()) for half in halves for part in (half, ~half))


def repeat_share(
    overlay: Overlay, registration: Registration, reach_px: int = _REPEAT_REACH_PX
) -> float:
    """How well the whole view fits when slid along the map, as a share of its fit in place."""
    pose = registration.pose
    grid = view_grid(
        overlay.frame.camera, pose, coarse_resolution_m(overlay, pose), _REPEAT_VIEW_PX
    )
    view = orientation_features(*drape(overlay.frame, pose, grid))
    around = orientation_features(*overlay.area.read_grey(grid.padded(reach_px)))
    size = [scipy.fft.next_fast_len(side) for side in around.shape[1:]]
    spectrum = (scipy.fft.fft2(around, size) * scipy.fft.fft2(view, size).conj()).sum(axis=0)
    fits = scipy.fft.ifft2(spectrum).real[: 2 * reach_px + 1, : 2 * reach_px + 1]
    in_place = (
        cv2.circle(np.zeros(fits.shape, np.uint8), (reach_px, reach_px), _PEAK_RADIUS_PX, 1, -1) > 0
    )
    return float(fits[~in_place].max() / max(fits[in_place].max(), 1e-6))
