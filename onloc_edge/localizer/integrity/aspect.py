"""A picture that has always been squeezed. Part of each view still matches, in the wrong place."""

import math
from dataclasses import replace

import numpy as np

from onloc_edge.geometry.camera import Camera
from onloc_edge.localizer.integrity.contest import Contest
from onloc_edge.localizer.integrity.focal import doubt_towards
from onloc_edge.localizer.integrity.hypothesis import (
    ALONE_EVIDENCE,
    LOCK_EVIDENCE,
    Hypothesis,
    Ratios,
)
from onloc_edge.localizer.matching.align import CLEAR_SCORE
from onloc_edge.localizer.matching.matcher import Matcher
from onloc_edge.localizer.matching.register import Registration
from onloc_edge.localizer.pose import Pose
from onloc_edge.localizer.verdict import Gate

# A link turns 4:3 into 16:9 or back. Each of these also catches shapes a tenth away from it.
_ASPECTS = (0.77, 1.3)
# Squeezed, a clear view of the right shape keeps about half its score, even on hills or with a
# wrong tilt. The picture is wrong over the first share, and right again under the second.
_WRONG_SHARE, _RIGHT_SHARE = 1.1, 0.65
# Between those, a squeeze with this share could as well be the truth as a wrong tilt could.
_CLOSE_SHARE = 0.9
# The true squeeze aligns at over 0.6 of the score of the tilt that mimics it.
_UNRIVALLED_SHARE = 0.55
# A wrong focal length can pass for a squeeze in a view or two, but not in this many.
_SURE_VIEWS = 4
# A squeeze is mimicked by about three times this tilt and this share of focal length.
_LEARNT_TILT_DEG, _LEARNT_FOCAL_SHARE = 4.0, 0.06
# Seen through those, about one squeezed view in six looks right. So clear views must
# outnumber the doubtful ones by this many.
_LEARNT_CLEAR_LEAD = 3
# A camera may really have both, and must still give positions. So the squeeze's place counts as
# the most sigmas at which the default limit of 15 m still refuses a false fix, 50 m out.
_MIMICRY_SIGMAS = 3.0
# A changed lens that has no place after this long is given up.
_UNPLACED_LENS_S = 30.0


class AspectCheck:
    """Holds each newly believed place against squeezed views, until the views have been clear.

    `doubt_ne_m`, (2,), is one sigma towards where a squeeze that fits as well puts the camera.
    """

    def __init__(self, stated: Camera) -> None:
        self._stated, self._doubts, self._is_sure, self._was_sure = stated, 0, False, False
        self.doubt_ne_m, self._clear_lead = np.zeros(2), 0
        self._passed: Hypothesis | None = None
        # The same ground would only give the same answer.
        self._tried: tuple[Hypothesis, float] | None = None

    @property
    def is_wrong(self) -> bool:
        """Whether more views have spoken for a squeeze than have since spoken against it."""
        return self._doubts > 0

    def take_verdict(self) -> bool:
        """Whether to forget the flight. What is learnt through a squeeze would soon hide it."""
        is_due = self._doubts >= _SURE_VIEWS
        self._doubts -= is_due
        return is_due

    def check(self, matcher: Matcher, believed: Hypothesis, ratios: Ratios) -> None:
        """Take the view that the believed place has just matched, if there is one."""
        view = believed, believed.estimator.ground_covered
        is_new = view != self._tried or self.is_wrong
        if believed is self._passed or believed.match is None or not is_new:
            return
        self._tried, pose = view, believed.match.pose
        stated = self._as_stated(believed, pose)
        if compared := _compare(matcher, believed, believed.match, stated):
            share, squeezed = compared
            if share > _CLOSE_SHARE:
                self.doubt_ne_m = doubt_towards(squeezed, believed)
            ratios[Gate.ASPECT] = share / (_RIGHT_SHARE if self.is_wrong else _WRONG_SHARE)
            self._doubts = max(self._doubts + (share > _WRONG_SHARE) - (share < _RIGHT_SHARE), 0)
            self._is_sure = self._doubts >= _SURE_VIEWS or (self._is_sure and self.is_wrong)
            self._was_sure |= self._is_sure
            has_learnt = any(_learnt(pose, stated))
            if self._is_sure and (share >= _RIGHT_SHARE or has_learnt):
                self._doubts = _SURE_VIEWS
            self._clear_lead += (share < _RIGHT_SHARE) - (share > _CLOSE_SHARE)
            is_proof = self._clear_lead >= _LEARNT_CLEAR_LEAD or not has_learnt
            self._passed = None
            if share < _RIGHT_SHARE and is_proof and not self.is_wrong:
                self.doubt_ne_m, self._clear_lead = np.zeros(2), 0
                # A squeeze is less likely to end than to meet a few forgiving views in a row.
                self._passed = None if self._was_sure else believed
        elif not self._is_sure:
            # Over weak ground, one odd view must not cost the rest of the flight.
            self._doubts = max(self._doubts - 1, 0)

    def mimicry_doubt_ne_m(self, believed: Hypothesis) -> np.ndarray:
        """(2,) metres that make one sigma, if a squeeze has been learnt as a tilt and a lens.

        No view tells those two faults together from a slight squeeze, which is one.
        """
        pose = believed.estimator.pose
        stated = self._as_stated(believed, pose)
        if not all(_learnt(pose, stated)):
            return np.zeros(2)
        return (stated.camera_ned_m - pose.camera_ned_m)[:2] / _MIMICRY_SIGMAS

    def has_reverted(self, matcher: Matcher, contest: Contest) -> bool:
        """Whether a view that fails through a changed lens should be seen through the stated one.

        Odometry can miss the end of a zoom or a squeeze, as in a turn.
        """
        estimator, stated = contest.believed.estimator, self._stated
        if estimator.camera is stated:
            return False
        if not contest.is_placed:
            return estimator.reading.time_s - contest.lens_changed_s > _UNPLACED_LENS_S
        pose = estimator.predict_match().pose
        across, down = stated.fx_px / estimator.camera.fx_px, stated.fy_px / estimator.camera.fy_px
        score = matcher.align(replace(pose, focal_scale=across, aspect=down / across)).score
        return score >= CLEAR_SCORE and score > _WRONG_SHARE * matcher.align(pose).score

    def _as_stated(self, believed: Hypothesis, pose: Pose) -> Pose:
        """Without what was learnt, since another tilt and lens can mimic a squeeze."""
        focal_scale = self._stated.fx_px / believed.estimator.camera.fx_px
        return pose.reframed(believed.stated_tilt[0], focal_scale)


def _compare(
    matcher: Matcher, believed: Hypothesis, own: Registration, stated: Pose
) -> tuple[float, Pose] | None:
    """The squeezed view's fit over the whole one's, and its pose. None if neither fits clearly."""
    start, aligned = matcher.align_best(replace(stated, aspect=each) for each in _ASPECTS)
    whole = matcher.align(own.pose)
    if aligned.score < _UNRIVALLED_SHARE * whole.score:
        return (aligned.score / whole.score, aligned.pose) if whole.score >= CLEAR_SCORE else None
    # Alignment cannot tell a squeeze from a tilt. Registration fits the tilt, and so it can.
    squeezed = believed.refit(matcher, start, aligned, ALONE_EVIDENCE)
    # A squeeze that also needs another tilt than the stated one explains that much less.
    rival = squeezed.log_likelihood_ratio - squeezed.innovation / 2 if squeezed else 0.0
    evidence = own.log_likelihood_ratio
    if rival > _RIGHT_SHARE * evidence:
        # A free fit always gains on one that a prediction holds.
        free = believed.refit(matcher, own.pose, whole, ALONE_EVIDENCE)
        evidence = max(evidence, free.log_likelihood_ratio) if free else evidence
    if max(rival, evidence) < LOCK_EVIDENCE:
        return None
    return rival / max(evidence, 1.0), (squeezed or aligned).pose


def _learnt(pose: Pose, stated: Pose) -> tuple[bool, bool]:
    """Whether another tilt has been learnt, and whether another focal length has."""
    tilt_deg = math.degrees(math.dist(pose.ned_from_camera[2], stated.ned_from_camera[2]))
    focal_share = abs(math.log(pose.focal_scale / stated.focal_scale))
    return tilt_deg > _LEARNT_TILT_DEG, focal_share > _LEARNT_FOCAL_SHARE
