"""From the aircraft's sensors to a stance, with the biases that the pictures have revealed."""

import math
from dataclasses import replace

import numpy as np

from onloc_edge.geometry.attitude import (
    rotation_from_angles,
    rotation_from_vector,
    vector_between_rad,
    wrap_deg,
)
from onloc_edge.geometry.terrain import Terrain
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.localizer.stance import UNKNOWN_YAW_SIGMA_DEG, Stance, turn_between_deg
from onloc_edge.localizer.verdict import Status
from onloc_edge.observation import Observation

# Terrain whose heights span less than this is as good as level with take-off.
_LEVEL_RELIEF_M = 20.0
# No attitude is better than this, whatever a log states.
_LEAST_SIGMA_DEG = 0.1
# With no compass, a heading carried over from the last frame is this good until it is measured.
_CARRIED_YAW_SIGMA_DEG = 15.0
# Attitude chained through the pictures is smooth but drifts; the sensors pull it back this fast.
_PULL_TIME_S = 2.0
# Each fix moves a learnt bias by this share, which averages the sensors' noise over a few fixes.
_LEARNING_SHARE = 0.3
# Without a DEM the height bias is really the ground under the last fix, which near the ground
# elsewhere would be absurd, so it is kept to this share of the height.
_MAX_UNMAPPED_BIAS_SHARE = 0.4


class Sensors:
    """Reads observations in order, and learns how far their heading and height are off."""

    def __init__(
        self,
        settings: LocalizerSettings,
        terrain: Terrain | None,
        takeoff_elevation_m: float | None,
    ) -> None:
        self._settings, self._terrain = settings, terrain
        self.takeoff_elevation_m = takeoff_elevation_m
        mount = settings.calibration
        self._mount = rotation_from_angles(mount.roll_deg, mount.pitch_deg, mount.yaw_deg)
        self.angular_rate_dps = 0.0
        self._yaw_bias_deg: float | None = None
        self._height_bias_m: float | None = None
        self._raw: Stance | None = None
        self._time_s = 0.0
        self._interval_s = math.inf
        self._attitude: np.ndarray | None = None

    def read(self, observation: Observation, level_elevation_m: float | None) -> Stance | Status:
        """This frame's stance, or why it has none."""
        needed = (observation.roll_deg, observation.pitch_deg, observation.rel_alt_m)
        if not np.isfinite(needed).all():
            return Status.NO_ATTITUDE
        height = self._height(observation, level_elevation_m)
        if height is None:
            return Status.NO_ABSOLUTE_HEIGHT
        yaw_deg = _stated(observation.yaw_deg)
        stated = rotation_from_angles(observation.roll_deg, observation.pitch_deg, yaw_deg or 0.0)
        yaw_sigma_deg = _sigma_deg(observation.yaw_sigma_deg, self._settings.yaw_sigma_deg)
        raw = Stance(
            stated @ self._mount,
            _sigma_deg(observation.tilt_sigma_deg, self._settings.tilt_sigma_deg),
            UNKNOWN_YAW_SIGMA_DEG if yaw_deg is None else yaw_sigma_deg,
            height[0],
            self._terrain,
            height[1],
        )
        last, self._raw = self._raw, raw
        self._interval_s, self._time_s = observation.time_s - self._time_s, observation.time_s
        turn_deg = None
        self.angular_rate_dps = 0.0
        if last is not None:
            if last.yaw_known and raw.yaw_known:
                turn_deg = turn_between_deg(last.ned_from_camera, raw.ned_from_camera)
            self.angular_rate_dps = _rate_dps(last, raw, turn_deg or 0.0, self._interval_s)
        self.angular_rate_dps = _stated(observation.angular_rate_dps) or self.angular_rate_dps
        return self._corrected(raw, turn_deg)

    def settle(self, stance: Stance, seen_attitude: np.ndarray | None) -> Stance:
        """The stance once odometry has, or has not, measured this frame's attitude."""
        assert self._raw is not None
        if seen_attitude is None:
            self._attitude = None
            return self._corrected(self._raw, None) if self._raw.yaw_known else stance
        if self._attitude is not None:
            # Between close frames a brisk turn hides in a compass's noise, but not in the pictures.
            turn_rad = np.linalg.norm(vector_between_rad(self._attitude, seen_attitude))
            seen_dps = math.degrees(turn_rad) / self._interval_s
            self.angular_rate_dps = max(self.angular_rate_dps, seen_dps)
        sensed = self._raw.turned(self._yaw_bias_deg or 0.0)
        if not self._raw.yaw_known:
            sensed = sensed.headed_as(seen_attitude)
        gap_rad = vector_between_rad(seen_attitude, sensed.ned_from_camera)
        pull = rotation_from_vector(gap_rad * -math.expm1(-self._interval_s / _PULL_TIME_S))
        self._attitude = pull @ seen_attitude
        return stance.headed_as(self._attitude)

    @property
    def attitude(self) -> np.ndarray | None:
        """This frame's `ned_from_camera` as the pictures give it, if they do."""
        return self._attitude

    def learn(self, ned_from_camera: np.ndarray, camera_ned_m: np.ndarray) -> None:
        """Take this frame's solved pose as the measure of the sensors' errors."""
        assert self._raw is not None
        self._attitude = ned_from_camera
        if self._raw.yaw_known:
            seen_deg = turn_between_deg(self._raw.ned_from_camera, ned_from_camera)
            known_deg = seen_deg if self._yaw_bias_deg is None else self._yaw_bias_deg
            self._yaw_bias_deg = known_deg + _LEARNING_SHARE * wrap_deg(seen_deg - known_deg)
        seen_m = self._raw.camera_down_m(camera_ned_m[:2]) - camera_ned_m[2]
        known_m = seen_m if self._height_bias_m is None else self._height_bias_m
        self._height_bias_m = known_m + _LEARNING_SHARE * (seen_m - known_m)

    def forget_biases(self) -> None:
        """For when the track that taught them is lost."""
        self._yaw_bias_deg = self._height_bias_m = None

    def _corrected(self, raw: Stance, turn_deg: float | None) -> Stance:
        stance = raw.turned(self._yaw_bias_deg or 0.0)
        if self._attitude is not None:
            stance = stance.headed_as(self._attitude).turned(turn_deg or 0.0)
        yaw_sigma_deg = raw.yaw_sigma_deg
        if self._attitude is not None and turn_deg is None:
            yaw_sigma_deg = _CARRIED_YAW_SIGMA_DEG
        bias_m = self._height_bias_m or 0.0
        if raw.terrain is None:
            limit_m = _MAX_UNMAPPED_BIAS_SHARE * abs(raw.altitude_m)
            bias_m = min(max(bias_m, -limit_m), limit_m)
        late_deg = self.angular_rate_dps * self._settings.timing_sigma_s
        return replace(
            stance,
            tilt_sigma_deg=math.hypot(raw.tilt_sigma_deg, late_deg),
            yaw_sigma_deg=math.hypot(yaw_sigma_deg, late_deg),
            altitude_m=raw.altitude_m + bias_m,
        )

    def _height(
        self, observation: Observation, level_elevation_m: float | None
    ) -> tuple[float, bool] | None:
        """A stance's `altitude_m` and `follows_ground`."""
        alt_m, agl_m = _stated(observation.alt_m), _stated(observation.agl_m)
        if self._terrain is None:
            return observation.rel_alt_m if agl_m is None else agl_m, False
        if alt_m is not None:
            return alt_m, False
        if self.takeoff_elevation_m is not None:
            return self.takeoff_elevation_m + observation.rel_alt_m, False
        if agl_m is not None:
            return agl_m, True
        if level_elevation_m is not None:
            return level_elevation_m + observation.rel_alt_m, False
        return None


def level_elevation_m(terrain: Terrain | None) -> float | None:
    """The elevation of terrain so level that take-off must have been at about it."""
    if terrain is None:
        return None
    low_m, middle_m, high_m = np.percentile(terrain.elevations_m, [2, 50, 98])
    return float(middle_m) if high_m - low_m < _LEVEL_RELIEF_M else None


def _stated(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _sigma_deg(stated_deg: float | None, default_deg: float) -> float:
    sigma_deg = _stated(stated_deg)
    return max(default_deg if sigma_deg is None else sigma_deg, _LEAST_SIGMA_DEG)


def _rate_dps(last: Stance, now: Stance, turn_deg: float, interval_s: float) -> float:
    """The rate of turn between two frames, less what their noise alone would show."""
    tilted = now.headed_as(last.ned_from_camera).ned_from_camera
    tilt_deg = math.degrees(np.linalg.norm(vector_between_rad(last.ned_from_camera, tilted)))
    beyond_noise_deg = math.hypot(
        max(0.0, tilt_deg - 2 * now.tilt_sigma_deg), max(0.0, abs(turn_deg) - now.yaw_sigma_deg)
    )
    return beyond_noise_deg / interval_s
