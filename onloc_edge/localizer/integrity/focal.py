"""A focal length that is far out. Until a pan shows it, part of each view matches tens of metres
from the truth, and the blocks that are chosen there confirm the lens that they were chosen with."""

import math

import numpy as np

from onloc_edge.localizer.estimator.faults import is_near_nadir
from onloc_edge.localizer.integrity.hypothesis import LOCK_EVIDENCE, Hypothesis
from onloc_edge.localizer.matching.matcher import Matcher
from onloc_edge.localizer.matching.register import Registration
from onloc_edge.localizer.pose import Pose

# Registration draws in a focal length that is about a tenth away from each of these.
_FOCAL_SCALES = (0.8, 1.25)
# On hills, another lens gains up to 1.3 times the right one's evidence. Over a lens that is a fifth
# too short, it usually gains 1.6 times or more. A doubt ends under the second share.
_BETTER_SHARE, _CLEAR_SHARE = 1.4, 1.1
# Among tall buildings one frame's answer is noisy, so a hover that is in doubt asks again.
_RETRY_S = 0.9
# One view may register badly with the right lens, but not this many in a row.
_SURE_VIEWS = 2
# The other lens's place counts as this many sigmas, since the truth may lie beyond it.
_SIGMAS = 2.0


class FocalCheck:
    """Registers the first views with other lenses, until none of them does better.

    `doubt_ne_m`, (2,), is one sigma towards where a better lens puts the camera.
    """

    def __init__(self) -> None:
        self.doubt_ne_m, self._clear_views, self._wrong_views = np.zeros(2), 0, 0
        self._tried: tuple[Hypothesis, float] | None = None
        self._tried_s = -math.inf

    @property
    def is_wrong(self) -> bool:
        """Whether another lens has done better on more than one piece of ground."""
        return self._wrong_views >= _SURE_VIEWS

    def check(self, matcher: Matcher, believed: Hypothesis) -> None:
        """Take the view that the believed place has just matched, if there is one."""
        own, view = believed.match, (believed, believed.estimator.ground_covered)
        time_s, is_doubted = believed.estimator.reading.time_s, bool(self.doubt_ne_m.any())
        is_new = view != self._tried
        is_due = is_new or (is_doubted and time_s - self._tried_s >= _RETRY_S)
        if own is None or not is_due or self._clear_views >= _SURE_VIEWS:
            return
        if is_near_nadir(own.pose.ned_from_camera):
            return
        self._tried, self._tried_s = view, time_s
        share = _CLEAR_SHARE if is_doubted else _BETTER_SHARE
        other = _best(own, _with_lens(matcher, believed, own, _FOCAL_SCALES))
        if other.log_likelihood_ratio > share * own.log_likelihood_ratio:
            # A free fit always gains on one that a prediction holds, so the own lens gets one too.
            own = _best(own, _with_lens(matcher, believed, own, (1.0,)))
        if _best(own, other).log_likelihood_ratio < LOCK_EVIDENCE:
            return
        if other.log_likelihood_ratio > share * own.log_likelihood_ratio:
            self.doubt_ne_m = doubt_towards(other.pose, believed)
            self._clear_views, self._wrong_views = 0, self._wrong_views + is_new
            return
        self._clear_views += 1
        if self._clear_views >= _SURE_VIEWS:
            self.doubt_ne_m, self._wrong_views = np.zeros(2), 0


def doubt_towards(other: Pose, believed: Hypothesis) -> np.ndarray:
    """(2,) metres that make one sigma, if the camera may be where another lens puts it."""
    return (other.camera_ned_m[:2] - believed.estimator.position_ne_m) / _SIGMAS


def _best(first: Registration, other: Registration | None) -> Registration:
    return other if other and other.log_likelihood_ratio > first.log_likelihood_ratio else first


def _with_lens(
    matcher: Matcher, believed: Hypothesis, own: Registration, scales: tuple[float, ...]
) -> Registration | None:
    """The view through the lens that aligns best, unless a first try is no better than `own`."""
    stated = believed.stated_tilt[0]
    poses = [own.pose.reframed(stated, own.pose.focal_scale * s) for s in scales]
    return believed.refit(matcher, *matcher.align_best(poses), own.log_likelihood_ratio)
