"""Which tilts, heights and headings to try for a frame that lacks them, and when."""

import itertools
import math
from dataclasses import replace

import numpy as np

from onloc_edge.embedding import Engine
from onloc_edge.geometry.attitude import (
    angles_from_rotation,
    rotation_from_angles,
    tilt_between_deg,
    tilted_to,
)
from onloc_edge.localizer.finding.free_search import FreeSearch, Guess
from onloc_edge.localizer.finding.ground_normal import GroundNormal
from onloc_edge.localizer.integrity.contest import Contest
from onloc_edge.localizer.integrity.hypothesis import NEARBY_EVIDENCE, lock_evidence
from onloc_edge.localizer.matching.matcher import Matcher
from onloc_edge.localizer.matching.prior import AttitudeHeightPrior
from onloc_edge.localizer.matching.register import Registration
from onloc_edge.localizer.matching.search import (
    MIN_MATCH_HEIGHT_M,
    QUARTER_TURNS_DEG,
    serving_heights_m,
)
from onloc_edge.localizer.seeker import Seeker
from onloc_edge.localizer.sensors import Assumed, Reading
from onloc_edge.localizer.tracker import Tracked
from onloc_edge.observation import Observation

# Between them these reach from straight down to the horizon, and from 40 to 600 m. Commonest first.
_PITCHES_DEG, _HEIGHTS_M = (-40.0, -90.0, -15.0, -7.0), (110.0, 55.0, 220.0, 440.0)
# A camera that looks at ground this far ahead shows nothing of a map.
_FARTHEST_M = 2000.0
# A frame this long after the last search gets a whole one. Others share one, so many guesses a
# second, of which a third are made as if nothing were known.
_ALONE_S, _INTERVAL_S, _LIKELY_GUESSES, _OTHER_GUESSES = 3.0, 0.9, 4, 2
# Alignment reaches about two of these sigmas, and one embedding two of the last.
_NEARBY_SIGMA_M, _NEARBY_YAW_SIGMA_DEG, _ONE_HEADING_SIGMA_DEG = 20.0, 20.0, 22.0
# Odometry that began further than this from the tilt or the height has learnt a false lens.
_FOUND_APART_DEG, _MOVED_APART_DEG, _HEIGHT_RATIO = 6.0, 12.0, 1.6
# A tentative place with this evidence knows the tilt better than the motion between frames does.
_GUIDING_EVIDENCE = 8.0
# A tilt that odometry has carried this well from a believed place counts as measured. One view of
# woods or of a hillside can fit best at a tilt that is 15° out, and later views then confirm that.
_CARRIED_TILT_SIGMA_DEG = 3.0
# A search goes on until a place could win even with no compass.
_HEADING_COST = 3.0


class Finder:
    """Stands in for `seeker` on frames with no tilt or no height."""

    def __init__(self, engine: Engine, seeker: Seeker) -> None:
        self._engine, self._seeker, self._normal = engine, seeker, GroundNormal()
        self._searched_s, self._steps = -math.inf, 0
        # Of the last place that was believed or had real evidence.
        self._last: Assumed | None = None

    def find(
        self, tracked: Tracked, matcher: Matcher, frame_bgr: np.ndarray, seen: Observation
    ) -> list[Registration]:
        """Places where this frame may be."""
        contest, estimator = tracked.contest, tracked.contest.believed.estimator
        reading, known = estimator.reading, self._seeker.prior(contest)
        if contest.is_placed and known.tilt_sigma_deg <= _CARRIED_TILT_SIGMA_DEG:
            reading = replace(reading, has_tilt=True)
        search, found = FreeSearch(matcher, self._engine, frame_bgr, reading), []
        if contest.is_placed:
            self._last = Assumed(estimator.pose.ned_from_camera[2], estimator.pose.height_m)
            is_nearby = contest.believed.sigma_m <= _NEARBY_SIGMA_M
            if is_nearby and known.yaw_sigma_deg <= _NEARBY_YAW_SIGMA_DEG:
                each = search.settle(estimator.predict_match().pose, known)
                found = [each] if each else []
        waited_s = reading.time_s - self._searched_s
        if waited_s < _INTERVAL_S or _evidence(found) >= lock_evidence(reading):
            return found
        if not reading.has_tilt:
            self._normal.see(tracked.preview)
        among = self._seeker.patches_in_reach(contest)
        heights_m = list(_HEIGHTS_M)
        if reading.has_height:
            heights_m = serving_heights_m(matcher.overlay.area, known, among)
        elif reading.agl_m is not None:
            heights_m = [max(reading.agl_m, MIN_MATCH_HEIGHT_M)]
        likely = self._likely(known, reading, heights_m)
        others = _all_guesses(known, reading, seen, heights_m)
        # A place that is merely lost for a moment has followed odometry until now.
        if waited_s <= _ALONE_S or tracked.motion is not None:
            shared = _OTHER_GUESSES + _LIKELY_GUESSES * (not likely)
            likely = _in_turn(likely, _LIKELY_GUESSES, self._steps)
            others, self._steps = _in_turn(others, shared, self._steps), self._steps + 1
        self._searched_s = reading.time_s
        return found + search.run(likely + others, among, lock_evidence(reading) + _HEADING_COST)

    def better_start(self, contest: Contest, found: list[Registration]) -> Assumed | None:
        """A tilt and height from which an estimate that has no place should start again."""
        estimator = contest.believed.estimator
        pose, reading, leading = estimator.pose, estimator.reading, contest.leading_evidence
        down, height_m, apart_deg = pose.ned_from_camera[2], pose.height_m, _FOUND_APART_DEG
        if _evidence(found) > max(leading, NEARBY_EVIDENCE):
            best = max(found, key=lambda each: each.log_likelihood_ratio).pose
            down, height_m = best.ned_from_camera[2], best.height_m
            self._last = Assumed(down, height_m)
        elif leading < _GUIDING_EVIDENCE:
            is_open = estimator.attitude_sigmas_deg[0] > _MOVED_APART_DEG or self._normal.is_steady
            if self._normal.down_camera is not None and is_open:
                down, apart_deg = self._normal.down_camera, _MOVED_APART_DEG
            # With no place the scale means nothing, and a climb or a descent can take it anywhere.
            if not MIN_MATCH_HEIGHT_M < height_m < _FARTHEST_M:
                height_m = _HEIGHTS_M[0]
        is_tilted = tilt_between_deg(down, pose.ned_from_camera[2]) > apart_deg
        is_scaled = abs(math.log(height_m / pose.height_m)) > math.log(_HEIGHT_RATIO)
        is_better = (is_tilted and not reading.has_tilt) or (is_scaled and not reading.has_height)
        return Assumed(down, height_m) if is_better else None

    def _likely(
        self, known: AttitudeHeightPrior, reading: Reading, heights_m: list[float]
    ) -> list[Guess]:
        """As at the last place, and then at the tilt that the motion shows."""
        hints = []
        if self._last is not None:
            last_m = heights_m[:1] if reading.has_height else [self._last.height_agl_m]
            hints += [(self._last.down_camera, height_m) for height_m in last_m]
        if self._normal.down_camera is not None and not reading.has_tilt:
            hints += [(self._normal.down_camera, height_m) for height_m in heights_m[:3]]
        return [guess for hint in hints for guess in _headings(known, reading, *hint)]


def _all_guesses(
    known: AttitudeHeightPrior, reading: Reading, seen: Observation, heights_m: list[float]
) -> list[Guess]:
    """A pitch or a roll that is known narrows them, and a flat pitch rules out great heights."""
    pitch_deg = (
        angles_from_rotation(known.ned_from_camera)[1] if reading.has_tilt else seen.pitch_deg
    )
    pitches_deg = (pitch_deg,) if math.isfinite(pitch_deg) else _PITCHES_DEG
    roll_deg = seen.roll_deg if math.isfinite(seen.roll_deg) else 0.0
    pairs = itertools.product(enumerate(heights_m), enumerate(pitches_deg))
    if not reading.has_heading:
        known = replace(known, yaw_sigma_deg=180.0)
    return [
        guess
        for (_, height_m), (_, pitch_deg) in sorted(pairs, key=lambda p: 1.5 * p[0][0] + p[1][0])
        if height_m < _FARTHEST_M * math.sin(math.radians(max(-pitch_deg, -_PITCHES_DEG[-1])))
        for guess in _headings(
            known, reading, rotation_from_angles(roll_deg, pitch_deg, 0.0)[2], height_m
        )
    ]


def _headings(
    known: AttitudeHeightPrior, reading: Reading, down_camera: np.ndarray, height_m: float
) -> list[Guess]:
    """One guess, or four if the heading is unknown. What was measured replaces what is given."""
    if not reading.has_tilt:
        known = replace(known, ned_from_camera=tilted_to(known.ned_from_camera, down_camera))
    if not reading.has_height:
        known = replace(known, altitude_m=height_m, follows_ground=True)
    turns_deg = QUARTER_TURNS_DEG if known.yaw_sigma_deg > _ONE_HEADING_SIGMA_DEG else (0.0,)
    return [Guess(known.turned(turn_deg), height_m) for turn_deg in turns_deg]


def _in_turn(guesses: list[Guess], count: int, step: int) -> list[Guess]:
    return [
        guesses[(step * count + each) % len(guesses)] for each in range(min(count, len(guesses)))
    ]


def _evidence(found: list[Registration]) -> float:
    return max((each.log_likelihood_ratio for each in found), default=0.0)
