"""Visual odometry: each frame is tracked against a key frame, whose corners keep their depths."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np

from onloc_edge.geometry.attitude import rotation_from_vector, vector_between_rad
from onloc_edge.localizer.frontend.corners import has_hardly_moved
from onloc_edge.localizer.frontend.preview import Preview
from onloc_edge.localizer.odometry.bundle import MIN_TRACKS, Bundle, hides_distortion
from onloc_edge.localizer.odometry.jump import Reach
from onloc_edge.localizer.odometry.key_frame import KeyFrame
from onloc_edge.localizer.odometry.motion import Expectation, Lens, MeanVelocity, Motion, SensedTurn
from onloc_edge.localizer.odometry.stereo import StereoPair
from onloc_edge.localizer.odometry.structure import LENS_SIZE, Step, Structure, median

# Long enough to even out the timestamps' jitter, short enough that the mean is still current.
_BASELINE_S = 0.65
# After this the views overlap too little, and the mean says little about the present.
_MAX_INTERVAL_S = 3.0
# A key frame is replaced after this much travel for each unit of depth, which triangulates a
# corner to about 1 %, or when it has kept only this share of its corners.
_KEY_PARALLAX, _KEY_TRACKED_SHARE = 0.07, 0.7
# A step that keeps less than this share of the corners may have started from a poor guess.
_GOOD_TRACKED_SHARE = 0.4
# Fewer triangulated corners than this may all be on one wall or crown.
_SCALE_CORNERS = 12
# Twice what a step needs at the least.
_FIRST_CORNERS = 2 * MIN_TRACKS
# A turn that was guessed from features is good to about this.
_FEATURE_TURN_SIGMA_RAD = math.radians(5.0)

# A lens file that was not calibrated is this far out. Even a corrected video keeps some distortion.
_FOCAL_SIGMA, _DISTORTION_SIGMA = 0.02, 0.02
# A rolling shutter takes up to a frame's time over the picture, downwards or upwards.
_READOUT_SIGMA_S = 0.025

# Travel of this share of the height tells a roof from the ground.
_STEREO_PARALLAX = 0.05

_AT_KEY = Step(np.zeros(3), np.eye(3))


@dataclass(frozen=True, eq=False)
class _Visit:
    """A frame's place and its covariance, on the present key frame's axes."""

    time_s: float
    travel: np.ndarray
    covariance: np.ndarray


class VisualOdometry:
    """Call `measure` on each frame in turn. A hover keeps its key frame, and so does not drift.

    `jump_ratio` is over 1 when the last step is none that an aircraft makes, and `scales`, (2,), is
    set when the last picture was zoomed or squeezed. `copy.copy` gives one that goes its own way.
    """

    def __init__(self, focal_sigma: float = 0.0) -> None:
        sigmas = [max(focal_sigma, _FOCAL_SIGMA), _DISTORTION_SIGMA, _READOUT_SIGMA_S]
        # What is known of the lens alone, which outlasts every corner.
        self._lens = Structure(
            np.empty((0, 2)), np.empty(0), np.zeros(LENS_SIZE), np.diag(np.square(sigmas))
        )
        self._key: KeyFrame | None = None
        # Its time, and gravity on its axes as the sensors gave it.
        self._key_s, self._key_down = 0.0, np.zeros(3)
        # The key frame before it, and the step from there.
        self._key_before: tuple[Preview, Step] | None = None
        self._preview: Preview | None = None
        self._time_s = -math.inf
        # The last frame against the key; None when it could not be tracked.
        self._bundle: Bundle | None = None
        self._visits: tuple[_Visit, ...] = ()
        self._velocity_camera = np.zeros(3)
        self._distortion_given = 0.0
        self.tracked, self.jump_ratio = 0, 0.0
        self.scales: np.ndarray | None = None

    def start(self, time_s: float, preview: Preview) -> None:
        """Take a frame as the first."""
        self._preview, self._time_s, self._bundle = preview, time_s, None
        self._velocity_camera, self.scales = np.zeros(3), None

    def shown_s(self, preview: Preview, step_s: float, expected: Expectation) -> float:
        """The time in which the last velocity leads to this picture, if that is near `step_s`."""
        twin, velocity = copy.copy(self), self._velocity_camera
        if self._bundle is None or not twin.measure(self._time_s + step_s, preview, expected):
            return math.nan
        last, now = twin._visits[-2:]
        velocity = (
            velocity if twin._key is not self._key else self._bundle.step.key_from_camera @ velocity
        )
        return float((now.travel - last.travel) @ velocity / (velocity @ velocity + 1e-12))

    def measure(self, time_s: float, preview: Preview, expected: Expectation) -> Motion | None:
        """This frame's motion, or None when the pictures do not show it."""
        self.tracked, self.jump_ratio, self.scales = 0, 0.0, None
        if self._preview is None or time_s - self._time_s > _MAX_INTERVAL_S:
            self.start(time_s, preview)
            return None
        motion = self._follow(self._preview, time_s, preview, expected)
        self._preview, self._time_s = preview, time_s
        return motion

    def has_hardly_moved(self, preview: Preview) -> bool:
        """Whether a picture is the last one over again, but for a slight motion."""
        if self._preview is None or self._bundle is None:
            return False
        corners_xy = self._preview.pixels_from_tangents(self._bundle.structure.tangents)
        return has_hardly_moved(self._preview, corners_xy, preview)

    def stereo_pair(self) -> StereoPair | None:
        """The nearer key frame that is far enough from the last frame to show heights."""
        key, last = self._key, self._bundle
        if key is None or last is None:
            return None
        pairs = [StereoPair(key.preview, last.step, last.structure.lens)]
        if self._key_before is not None:
            earlier, step = self._key_before
            pairs.append(StereoPair(earlier, step.then(last.step), last.structure.lens))
        least = _STEREO_PARALLAX * key.drop
        return next((pair for pair in pairs if np.linalg.norm(pair.step.travel) >= least), None)

    def _follow(
        self, last_preview: Preview, time_s: float, preview: Preview, expected: Expectation
    ) -> Motion | None:
        key, last, bundle = self._key, self._bundle, None
        if key is not None and last is not None and not _is_worn(key, last):
            reach = self._reach(key, last.step, time_s, expected)
            bundle = key.track(preview, *self._guess(key, last.step, reach, time_s, expected))
        is_key_new = key is None or bundle is None or not _is_good(key, bundle, reach)
        if key is None or is_key_new:
            key = self._make_key(last_preview, expected)
            reach = self._reach(key, _AT_KEY, time_s, expected)
            bundle = self._track_from_last(key, reach, time_s, preview, expected)
        self._key, self._bundle = key, bundle
        if bundle is None:
            return None
        self.tracked, self.jump_ratio = len(bundle.structure.tangents), reach.ratio(bundle)
        log_focal, distortion, _ = bundle.structure.lens
        before = _AT_KEY if is_key_new or last is None else last.step
        turn_rad = vector_between_rad(before.key_from_camera, bundle.step.key_from_camera)
        before_per_s, velocity = self._velocity_camera, self._mean_velocity(time_s, bundle)
        slip = _possible_slip(key, bundle, before_per_s, velocity) if last else 0.0
        return Motion(
            bundle.step,
            bundle.covariance,
            velocity,
            math.degrees(np.linalg.norm(turn_rad)) / (time_s - self._time_s),
            bundle.structure.points,
            np.sqrt(bundle.structure.depth_variances),
            Lens(
                log_focal,
                distortion,
                self._distortion_given,
                self._lens.lens[0],
                self._lens.covariance[0, 0],
            ),
            is_key_new,
            key.scale_variance + slip**2,
            expected.last_height_m if last is None else None,
            turn_rad @ bundle.step.key_from_camera,
            last is None and len(bundle.structure.tangents) < _FIRST_CORNERS,
        )

    def _make_key(self, last_preview: Preview, expected: Expectation) -> KeyFrame:
        """Make the last frame the key, and move the visits onto its axes."""
        last = self._bundle
        self._key_s, self._key_down = self._time_s, expected.downs[0]
        self._key_before = (self._key.preview, last.step) if self._key and last else None
        tracked = last.structure if last else replace(self._lens, rates_rps=expected.rates_rps[0])
        if last and hides_distortion(last):
            # Only the estimate can tell, by holding the course's bend against the sensors' tilt.
            tracked = replace(
                tracked, lens=tracked.lens + np.array([0, expected.distortion_error, 0])
            )
            self._distortion_given += expected.distortion_error
        self._lens = tracked.chosen(np.zeros(len(tracked.tangents), bool))
        step = last.step if last else _AT_KEY
        key = KeyFrame.of(
            last_preview,
            tracked,
            expected.ned_from_last,
            expected.last_height_m,
            step.travel @ step.key_from_camera,
        )
        if last is None:
            self._visits = (_Visit(self._time_s, np.zeros(3), np.zeros((3, 3))),)
            return key
        turn = last.step.key_from_camera
        # The way back to an earlier frame now leads through the new key's own step.
        *earlier, at_key = self._visits
        visits = [replace(each, covariance=each.covariance + at_key.covariance) for each in earlier]
        self._visits = tuple(
            _Visit(visit.time_s, last.step.seen(visit.travel), turn.T @ visit.covariance @ turn)
            for visit in (*visits, at_key)
        )
        return key

    def _track_from_last(
        self, key: KeyFrame, reach: Reach, time_s: float, preview: Preview, expected: Expectation
    ) -> Bundle | None:
        """Trust all the sensors, then only their tilt, and then only the last velocity."""
        guess, sensed = self._guess(key, _AT_KEY, reach, time_s, expected)
        bundles = [key.track(preview, guess, sensed)]
        if _is_good(key, bundles[-1], reach):
            return bundles[-1]
        sensed = replace(sensed, yaw_sigma_rad=_FEATURE_TURN_SIGMA_RAD)
        if rough := key.guess_from_features(preview, guess.key_from_camera):
            bundles.append(key.track(preview, rough, sensed))
        if not _is_good(key, bundles[-1], reach) and reach.radius < math.inf:
            jump = key.jump(preview, guess)
            self.scales = jump.scales
            if jump.scales is not None:
                return None
            if jump.expected_from_camera is not None:
                rough = Step(guess.travel, guess.key_from_camera @ jump.expected_from_camera)
                sensed = replace(sensed, tilt_sigma_rad=_FEATURE_TURN_SIGMA_RAD)
                if _is_good(key, bundle := key.track(preview, rough, sensed), reach):
                    return bundle
        # A few corners fit some step by chance, so they cannot overrule the sensors.
        return max(
            (
                each
                for each in bundles
                if each and (each.fits_sensors or _is_good(key, each, reach))
            ),
            key=lambda each: (_is_good(key, each, reach), _tracked_share(key, each)),
            default=None,
        )

    def _reach(self, key: KeyFrame, last: Step, time_s: float, expected: Expectation) -> Reach:
        """A first step has no velocity to go by."""
        interval_s, velocity = time_s - self._time_s, last.key_from_camera @ self._velocity_camera
        travel = last.travel + velocity * interval_s
        if self._bundle is None:
            return Reach(travel)
        spans_s = interval_s * (interval_s + self._time_s - self._visits[0].time_s) / 2
        drop = key.drop - key.ned_from_key[2] @ last.travel
        return Reach.of(travel, math.hypot(*velocity), spans_s, drop, expected.last_height_m)

    def _guess(
        self, key: KeyFrame, last: Step, reach: Reach, time_s: float, expected: Expectation
    ) -> tuple[Step, SensedTurn]:
        """The step if the velocity holds, and what the sensors say of its turn."""
        interval_s = time_s - self._time_s
        travel_ned = expected.ned_from_last @ self._velocity_camera * interval_s
        drop = key.drop - key.ned_from_key[2] @ last.travel
        sunk = -expected.climb_m * drop / expected.last_height_m
        # Over less than the baseline, a barometer's noise is more than the climb's change.
        if interval_s > _BASELINE_S and abs(sunk - travel_ned[2]) < reach.radius:
            travel_ned[2] = sunk
        key_from_ned = last.key_from_camera @ expected.ned_from_last.T
        # By way of its vector, or rounding errors would feed back and grow from frame to frame.
        turn_rad = vector_between_rad(np.eye(3), key_from_ned @ expected.ned_from_camera)
        guess = Step(last.travel + key_from_ned @ travel_ned, rotation_from_vector(turn_rad))
        return guess, SensedTurn.since(self._key_down, time_s - self._key_s, expected)

    def _mean_velocity(self, time_s: float, bundle: Bundle) -> MeanVelocity:
        visits, turn = self._visits, bundle.step.key_from_camera
        while len(visits) > 1 and time_s - visits[0].time_s > _BASELINE_S:
            visits = visits[1:]
        first, now = visits[0], _Visit(time_s, bundle.step.travel, bundle.covariance[:3, :3])
        self._visits = (*visits, now)
        interval_s = time_s - first.time_s
        self._velocity_camera = (now.travel - first.travel) @ turn / interval_s
        covariance = turn.T @ (now.covariance + first.covariance) @ turn / interval_s**2
        return MeanVelocity(self._velocity_camera, covariance, interval_s)


def _tracked_share(key: KeyFrame, bundle: Bundle | None) -> float:
    return 0.0 if bundle is None else len(bundle.structure.tangents) / len(key.structure.tangents)


def _possible_slip(
    key: KeyFrame, bundle: Bundle, before_per_s: np.ndarray, now: MeanVelocity
) -> float:
    """A few corners can hand on a wrong scale together, which then shows as a change of speed."""
    speeds = np.linalg.norm([before_per_s, now.per_s], axis=1)
    if (
        bundle.triangulated >= _SCALE_CORNERS
        or speeds.min() * now.interval_s < _KEY_PARALLAX * key.drop
    ):
        return 0.0
    return math.log(speeds[1] / speeds[0])


def _is_good(key: KeyFrame, bundle: Bundle | None, reach: Reach) -> bool:
    return _tracked_share(key, bundle) >= _GOOD_TRACKED_SHARE and reach.ratio(bundle) <= 1


def _is_worn(key: KeyFrame, last: Bundle) -> bool:
    depth = median(np.linalg.norm(last.structure.points, axis=1))
    parallax = np.linalg.norm(last.step.travel) / depth
    return bool(parallax > _KEY_PARALLAX or _tracked_share(key, last) < _KEY_TRACKED_SHARE)
