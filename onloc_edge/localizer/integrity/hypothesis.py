"""One answer to where the aircraft is, and the tests that it must pass."""

import math
from dataclasses import dataclass, field

import numpy as np

from onloc_edge.localizer.estimator.estimator import Estimator
from onloc_edge.localizer.integrity.evidence import Evidence
from onloc_edge.localizer.matching.align import Alignment
from onloc_edge.localizer.matching.matcher import Matcher
from onloc_edge.localizer.matching.prior import AttitudeHeightPrior
from onloc_edge.localizer.matching.register import Registration
from onloc_edge.localizer.matching.repeats import SlidFits
from onloc_edge.localizer.pose import Pose
from onloc_edge.localizer.sensors import FOUND_TILT_SIGMA_DEG, Reading
from onloc_edge.localizer.verdict import Gate, Status, worst_sigma

# A log likelihood ratio is minus the log of the chance of a fluke. A search of the area tries
# millions of placements, and one round a prediction a few hundred.
LOCK_EVIDENCE, NEARBY_EVIDENCE = 24.0, 12.0
# With no tilt, a search tries about e to the first times as many, and with no height the second.
_TILT_SEARCH_COST, _HEIGHT_SEARCH_COST = 5.0, 2.0
# A predicted view is taken when, after the cost of fitting it, it is likelier here than over
# unrelated ground by the first, or by the second while the ground just flown over agrees too.
ALONE_EVIDENCE, _BACKED_EVIDENCE, _BACKING_EVIDENCE = 4.0, 0.0, 1.0
# A pose with about seven free dimensions is this far from its prediction once in 100,000 frames.
_MAX_INNOVATION = 35.0
# Following a place over a view's length of ground chooses among about e to this many courses.
_FOLLOWING_COST = 3.0
# Registration reaches about two of this sigma. A worse prediction needs alignment first.
_FOLLOW_SIGMA_M, _FOLLOW_YAW_SIGMA_DEG = 7.0, 5.0
# One matching building is not a matching place. Either each half of the ground beats luck by
# itself, or there is evidence for a nearby place beyond the radius of any one building.
_HALF_EVIDENCE, _BUILDING_RADIUS_M = 1.0, 35.0
# Round a look-alike group of buildings, the ground beyond this radius speaks against the place.
_GROUP_RADIUS_M, _SURROUNDING_EVIDENCE = 65.0, -4.0
# Look-alikes in a town reach half the true fit; rows of trees and railways 0.85 or more. Farther
# out there are more flukes, and only a near copy counts.
PATTERN_REACH_PX, PATTERN_SHARE, _TWIN_SHARE = 40, 0.72, 0.88
# A prediction rules out look-alikes beyond these sigmas, unless one fits clearly better.
_PREDICTION_SIGMAS, _PREDICTED_PATTERN_SHARE, _BETTER_SHARE = 4.0, 0.82, 1.5

Ratios = dict[Gate, float]


def lock_evidence(reading: Reading) -> float:
    """What a place needs if it could have been anywhere, with all that had to be searched."""
    costs = (
        _TILT_SEARCH_COST * (not reading.has_tilt),
        _HEIGHT_SEARCH_COST * (not reading.has_height),
    )
    return LOCK_EVIDENCE + sum(costs)


def evidence_ratio(needed: float, evidence: float) -> float:
    """What is needed over what there is. Under a third of the need, it goes on straight."""
    third = needed / 3
    return needed / evidence if evidence >= third else 6 - 3 * evidence / third


@dataclass(eq=False)
class Hypothesis:
    """An estimate and its evidence. `match` is the newest frame's, if that was taken."""

    estimator: Estimator
    evidence: Evidence = field(default_factory=Evidence)
    match: Registration | None = None
    since_s: float = -math.inf

    @classmethod
    def tentative(cls, known: Estimator, found: Registration) -> "Hypothesis":
        """A copy of what is known, moved to a place that a search has found."""
        new = cls(known.copy(), match=found, since_s=known.reading.time_s)
        new.estimator.place(found.correspondences, found.tilt_doubt_rad)
        new.evidence.add(found, 0.0, known.ground_covered)
        return new

    @property
    def sigma_m(self) -> float:
        """Of the position on the map."""
        return worst_sigma(self.estimator.covariance_ne_m2)

    @property
    def stated_tilt(self) -> tuple[np.ndarray, float]:
        """The sensors' (3, 3) attitude and its tilt's sigma, or else the estimate's."""
        reading = self.estimator.reading
        if reading.has_tilt:
            return reading.ned_from_camera, reading.tilt_sigma_deg
        return self.estimator.pose.ned_from_camera, FOUND_TILT_SIGMA_DEG

    @property
    def is_strong(self) -> bool:
        """Whether it has the evidence for a lock."""
        return self.evidence.log_likelihood_ratio >= lock_evidence(self.estimator.reading)

    @property
    def can_follow(self) -> bool:
        """Whether the prediction is close enough for registration."""
        covariance = self.estimator.predict_match().covariance
        from_pivot_m = self.estimator.pose.rays_to(self.estimator.pose.pivot_ne_m)
        swing_m = math.radians(self.estimator.attitude_sigmas_deg[0]) * np.linalg.norm(from_pivot_m)
        # Registration would confirm whatever tilt it began from.
        is_tilt_lost = self.estimator.attitude_sigmas_deg[0] > FOUND_TILT_SIGMA_DEG
        return bool(
            (self.estimator.reading.has_tilt or not is_tilt_lost)
            and worst_sigma(covariance[:2, :2]) <= _FOLLOW_SIGMA_M + swing_m
            and self.estimator.attitude_sigmas_deg[1] <= _FOLLOW_YAW_SIGMA_DEG
        )

    def apart_m(self, other: "Hypothesis") -> float:
        """Between the two cameras."""
        return float(np.linalg.norm(self.estimator.position_ne_m - other.estimator.position_ne_m))

    def follow_tentatively(self, matcher: Matcher) -> None:
        """Add this frame's evidence, and take its matches if they are for the place at all."""
        found = self._register(matcher)
        if found is not None and found.log_likelihood_ratio > found.fitting_cost:
            self._take(found)

    def follow(self, matcher: Matcher, ratios: Ratios) -> Status | None:
        """Take this frame's matches into a believed place, or say why not."""
        is_backed = self.evidence.recent >= _BACKING_EVIDENCE
        found = self._register(matcher)
        if found is None:
            return Status.NO_MATCH
        needed = found.fitting_cost + (_BACKED_EVIDENCE if is_backed else ALONE_EVIDENCE)
        ratios[Gate.EVIDENCE] = evidence_ratio(needed, found.log_likelihood_ratio)
        ratios[Gate.INNOVATION] = found.innovation / _MAX_INNOVATION
        if ratios[Gate.EVIDENCE] > 1:
            return Status.NO_MATCH
        if ratios[Gate.INNOVATION] > 1:
            return Status.IMPLAUSIBLE_MOTION
        fits = self.slid(matcher, found)
        within_px = _PREDICTION_SIGMAS * self.sigma_m / fits.resolution_m
        ratios[Gate.RIVAL] = max(
            fits.rival_share(within_px) / _PREDICTED_PATTERN_SHARE,
            fits.rival_share() / _BETTER_SHARE,
        )
        if ratios[Gate.RIVAL] > 1:
            return Status.AMBIGUOUS
        self._take(found)
        return None

    def objection(self, matcher: Matcher, found: Registration, ratios: Ratios) -> Status | None:
        """What speaks against a tentative place, however much evidence it has."""
        fits = self.slid(matcher, found)
        repeats = max(
            fits.rival_share(PATTERN_REACH_PX) / PATTERN_SHARE, fits.rival_share() / _TWIN_SHARE
        )
        ratios[Gate.RIVAL] = max(ratios.get(Gate.RIVAL, 0.0), repeats)
        if ratios[Gate.RIVAL] > 1:
            return Status.AMBIGUOUS
        is_broad = self.evidence.weakest_half >= _HALF_EVIDENCE or (
            self.evidence.beyond(_BUILDING_RADIUS_M) >= NEARBY_EVIDENCE
            and self.evidence.beyond(_GROUP_RADIUS_M) >= _SURROUNDING_EVIDENCE
        )
        return None if is_broad else Status.INCONSISTENT

    def slid(self, matcher: Matcher, found: Registration) -> SlidFits:
        """The fits round this place, with this frame's added if it shows new ground."""
        if self.evidence.wants_fits:
            self.evidence.add_fits(matcher.slide(found.pose, self.evidence.fits))
        assert self.evidence.fits is not None
        return self.evidence.fits

    def refit(
        self, matcher: Matcher, start: Pose, aligned: Alignment, least: float
    ) -> Registration | None:
        """Register the frame free of the prediction, with the tilt, height and lens of `start`."""
        prior = AttitudeHeightPrior(
            start.ned_from_camera,
            self.stated_tilt[1],
            self.estimator.reading.yaw_sigma_deg,
            altitude_m=-start.camera_ned_m[2],
            terrain=start.terrain,
            follows_ground=False,
            focal_scale=start.focal_scale,
        )
        return matcher.register_aligned(aligned, prior, least)

    def _register(self, matcher: Matcher) -> Registration | None:
        found = matcher.follow(self.estimator.predict_match()) if self.can_follow else None
        cost = max(found.fitting_cost, _FOLLOWING_COST) if found else 0.0
        self.evidence.add(found, cost, self.estimator.ground_covered)
        return found

    def _take(self, found: Registration) -> None:
        self.estimator.see_map(found.correspondences)
        self.match = found
