"""Visual odometry: each frame is tracked against a key frame, whose corners keep their depths."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from onloc_edge.geometry.attitude import rotation_from_vector, vector_between_rad
from onloc_edge.localizer.frontend.preview import Preview
from onloc_edge.localizer.odometry.bundle import (
    LENS_SIZE,
    Bundle,
    Step,
    Structure,
    hides_distortion,
)
from onloc_edge.localizer.odometry.key_frame import KeyFrame
from onloc_edge.localizer.odometry.motion import Expectation, Lens, MeanVelocity, Motion, SensedTurn
from onloc_edge.localizer.odometry.stereo import StereoPair

# Long enough to even out the timestamps' jitter, short enough that the mean is still current.
_BASELINE_S = 0.65
# After this the views overlap too little, and the mean says little about the present.
_MAX_INTERVAL_S = 3.0
# A key frame is replaced after this much travel for each unit of depth, which triangulates a
# corner to about 1 %, or when it has kept only this share of its corners.
_KEY_PARALLAX, _KEY_TRACKED_SHARE = 0.07, 0.7
# A step that keeps less than this share of the corners may have started from a poor guess.
_GOOD_TRACKED_SHARE = 0.4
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
    """Call `measure` on each frame in turn. A hover keeps its key frame, and so does not drift."""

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
        self._visits: deque[_Visit] = deque()
        self._velocity_camera = np.zeros(3)
        self._distortion_given = 0.0
        self.tracked = 0

    def start(self, time_s: float, preview: Preview) -> None:
        """Take a frame as the first."""
        self._preview, self._time_s, self._bundle = preview, time_s, None
        self._velocity_camera = np.zeros(3)

    def forget(self) -> None:
        """Take the next frame as the first."""
        self._preview = None

    def measure(self, time_s: float, preview: Preview, expected: Expectation) -> Motion | None:
        """This frame's motion, or None when the pictures do not show it."""
        self.tracked = 0
        if self._preview is None or time_s - self._time_s > _MAX_INTERVAL_S:
            self.start(time_s, preview)
            return None
        motion = self._follow(self._preview, time_s, preview, expected)
        self._preview, self._time_s = preview, time_s
        return motion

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
            bundle = key.track(preview, *self._guess(key, last.step, time_s, expected))
        is_key_new = key is None or _tracked_share(key, bundle) < _GOOD_TRACKED_SHARE
        if key is None or is_key_new:
            key = self._make_key(last_preview, expected)
            bundle = self._track_from_last(key, time_s, preview, expected)
        self._key, self._bundle = key, bundle
        if bundle is None:
            return None
        self.tracked = len(bundle.structure.tangents)
        log_focal, distortion, _ = bundle.structure.lens
        before = _AT_KEY if is_key_new or last is None else last.step
        turn_rad = vector_between_rad(before.key_from_camera, bundle.step.key_from_camera)
        return Motion(
            bundle.step,
            bundle.covariance,
            self._mean_velocity(time_s, bundle),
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
            key.scale_variance,
            expected.last_height_m if last is None else None,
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
            self._visits = deque([_Visit(self._time_s, np.zeros(3), np.zeros((3, 3)))])
            return key
        turn = last.step.key_from_camera
        self._visits = deque(
            _Visit(visit.time_s, last.step.seen(visit.travel), turn.T @ visit.covariance @ turn)
            for visit in self._visits
        )
        return key

    def _track_from_last(
        self, key: KeyFrame, time_s: float, preview: Preview, expected: Expectation
    ) -> Bundle | None:
        guess, sensed = self._guess(key, _AT_KEY, time_s, expected)
        bundle = key.track(preview, guess, sensed)
        if _tracked_share(key, bundle) >= _GOOD_TRACKED_SHARE:
            return bundle
        rough = key.guess_from_features(preview, guess.key_from_camera)
        if rough is None:
            return bundle
        second = key.track(preview, rough, replace(sensed, yaw_sigma_rad=_FEATURE_TURN_SIGMA_RAD))
        return max(bundle, second, key=lambda each: _tracked_share(key, each))

    def _guess(
        self, key: KeyFrame, last: Step, time_s: float, expected: Expectation
    ) -> tuple[Step, SensedTurn]:
        """The step if the velocity holds, and what the sensors say of its turn."""
        interval_s = time_s - self._time_s
        travel_ned = expected.ned_from_last @ self._velocity_camera * interval_s
        if interval_s > _BASELINE_S:
            # Over less than this, a barometer's noise is more than the climb's change.
            drop = key.drop - key.ned_from_key[2] @ last.travel
            travel_ned[2] = -expected.climb_m * drop / expected.last_height_m
        key_from_ned = last.key_from_camera @ expected.ned_from_last.T
        # By way of its vector, or rounding errors would feed back and grow from frame to frame.
        turn_rad = vector_between_rad(np.eye(3), key_from_ned @ expected.ned_from_camera)
        guess = Step(last.travel + key_from_ned @ travel_ned, rotation_from_vector(turn_rad))
        return guess, SensedTurn.since(self._key_down, time_s - self._key_s, expected)

    def _mean_velocity(self, time_s: float, bundle: Bundle) -> MeanVelocity:
        visits, turn = self._visits, bundle.step.key_from_camera
        while len(visits) > 1 and time_s - visits[0].time_s > _BASELINE_S:
            visits.popleft()
        first, now = visits[0], _Visit(time_s, bundle.step.travel, bundle.covariance[:3, :3])
        visits.append(now)
        interval_s = time_s - first.time_s
        self._velocity_camera = (now.travel - first.travel) @ turn / interval_s
        covariance = turn.T @ (now.covariance + first.covariance) @ turn / interval_s**2
        return MeanVelocity(self._velocity_camera, covariance, interval_s)


def _tracked_share(key: KeyFrame, bundle: Bundle | None) -> float:
    return 0.0 if bundle is None else len(bundle.structure.tangents) / len(key.structure.tangents)


def _is_worn(key: KeyFrame, last: Bundle) -> bool:
    depth = np.median(np.linalg.norm(last.structure.points, axis=1))
    parallax = np.linalg.norm(last.step.travel) / depth
    return bool(parallax > _KEY_PARALLAX or _tracked_share(key, last) < _KEY_TRACKED_SHARE)
