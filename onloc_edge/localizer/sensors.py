"""An observation in the localizer's terms: rotations, sigmas, and a height on the area's datum."""

import math
from dataclasses import dataclass, field

import numpy as np

from onloc_edge.geometry.attitude import (
    rotation_about_down,
    rotation_from_angles,
    tilted_to,
    turn_between_deg,
    vector_between_rad,
)
from onloc_edge.geometry.terrain import Terrain
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.localizer.verdict import Status
from onloc_edge.observation import Observation

# Terrain whose heights span less than this is as good as level with take-off.
_LEVEL_RELIEF_M = 20.0
# No attitude is better than this, whatever a log states.
_LEAST_SIGMA_DEG = 0.1
# A gyro that is read only at frames further apart misses what happens between them.
GYRO_MAX_INTERVAL_S = 0.25
# A tilt that the pictures gave is held no tighter than this when the next ones are fitted.
FOUND_TILT_SIGMA_DEG = 6.0
# Until the pictures say more, a camera with no pitch or height is taken to have these.
_USUAL_PITCH_DEG, _USUAL_HEIGHT_M = -45.0, 110.0


@dataclass(frozen=True, eq=False)
class Assumed:
    """A (3,) unit vertical on the camera's axes and a height, to stand in for sensors."""

    down_camera: np.ndarray
    height_agl_m: float


@dataclass(frozen=True, eq=False)
class Reading:
    """What the sensors say of one frame. The attitude includes the calibrated mount.

    Its heading is from true north, and means nothing unless `has_heading`. `takeoff_elevation_m`
    is on the terrain's datum, and None when there is no terrain or only `agl_m` ties it down.
    Without `has_tilt` or `has_height`, that value is only where an estimate may start.
    """

    time_s: float
    ned_from_camera: np.ndarray
    has_heading: bool
    tilt_sigma_deg: float
    yaw_sigma_deg: float
    rel_alt_m: float
    agl_m: float | None = None
    takeoff_elevation_m: float | None = None
    rates_camera_rps: np.ndarray | None = None
    stated_rate_dps: float | None = None
    # How well the moment of the exposure is known, among the readings, and one sigma of what that
    # does to the attitude, about north, east and down.
    delay_sigma_s: float = 0.0
    delay_sigmas_deg: np.ndarray = field(default_factory=lambda: np.zeros(3))
    has_tilt: bool = True
    has_height: bool = True

    @property
    def is_whole(self) -> bool:
        """Whether both the tilt and the height were measured."""
        return self.has_tilt and self.has_height


class SensorReader:
    """Turns observations into readings. It remembers nothing of them.

    With `allows_gaps`, a missing tilt or height is no refusal, and `assumed` stands in for it.
    """

    def __init__(
        self,
        settings: LocalizerSettings,
        terrain: Terrain | None,
        takeoff_elevation_m: float | None,
        allows_gaps: bool = False,
    ) -> None:
        self._allows_gaps = allows_gaps
        self.assumed: Assumed | None = None
        self._settings, self._terrain = settings, terrain
        self.takeoff_elevation_m = takeoff_elevation_m
        self._level_elevation_m = _level_elevation_m(terrain)
        mount = settings.calibration
        self._mount = rotation_from_angles(mount.roll_deg, mount.pitch_deg, mount.yaw_deg)

    def read(self, observation: Observation) -> Reading | Status:
        """This frame's reading, or why it has none."""
        has_tilt = math.isfinite(observation.roll_deg + observation.pitch_deg)
        rel_alt_m, has_height = observation.rel_alt_m, math.isfinite(observation.rel_alt_m)
        if not (self._allows_gaps or (has_tilt and has_height)):
            return Status.NO_ATTITUDE
        agl_m, yaw_deg = _stated(observation.agl_m), _stated(observation.yaw_deg)
        takeoff_elevation_m = self._takeoff_elevation_m(observation, agl_m is not None)
        if self._terrain is not None and takeoff_elevation_m is None and agl_m is None:
            if not self._allows_gaps:
                return Status.NO_ABSOLUTE_HEIGHT
            has_height = False
        ned_from_camera = stated_attitude(observation, yaw_deg or 0.0) @ self._mount
        if self.assumed and not has_tilt:
            ned_from_camera = tilted_to(ned_from_camera, self.assumed.down_camera)
        if not has_height:
            rel_alt_m = self.assumed.height_agl_m if self.assumed else agl_m or _USUAL_HEIGHT_M
        rates_dps = (
            observation.roll_rate_dps,
            observation.pitch_rate_dps,
            observation.yaw_rate_dps,
        )
        has_rates = all(_stated(rate_dps) is not None for rate_dps in rates_dps)
        return Reading(
            observation.time_s,
            ned_from_camera,
            yaw_deg is not None,
            _sigma_deg(observation.tilt_sigma_deg, self._settings.tilt_sigma_deg),
            _sigma_deg(observation.yaw_sigma_deg, self._settings.yaw_sigma_deg),
            rel_alt_m,
            agl_m,
            takeoff_elevation_m if has_height else None,
            np.radians(np.array(rates_dps, float)) @ self._mount if has_rates else None,
            _stated(observation.angular_rate_dps),
            has_tilt=has_tilt,
            has_height=has_height,
        )

    def _takeoff_elevation_m(self, observation: Observation, has_range: bool) -> float | None:
        if self._terrain is None:
            return None
        if (alt_m := _stated(observation.alt_m)) is not None:
            return alt_m - observation.rel_alt_m
        if self.takeoff_elevation_m is not None or has_range:
            return self.takeoff_elevation_m
        return self._level_elevation_m


def stated_attitude(observation: Observation, yaw_deg: float) -> np.ndarray:
    """The (3, 3) attitude on this heading. A roll or a pitch that is missing is the usual one."""
    roll_deg, pitch_deg = _stated(observation.roll_deg), _stated(observation.pitch_deg)
    pitch_deg = _USUAL_PITCH_DEG if pitch_deg is None else pitch_deg
    return rotation_from_angles(roll_deg or 0.0, pitch_deg, yaw_deg)


def sensed_rate_dps(last: Reading | None, now: Reading) -> float:
    """The rate of turn: as stated, or else between two readings, less what their noise shows."""
    if now.stated_rate_dps:
        return now.stated_rate_dps
    if now.rates_camera_rps is not None:
        return math.degrees(np.linalg.norm(now.rates_camera_rps))
    if last is None:
        return 0.0
    turn_deg = turn_between_deg(last.ned_from_camera, now.ned_from_camera)
    tilted = rotation_about_down(-turn_deg) @ now.ned_from_camera
    tilt_deg = math.degrees(np.linalg.norm(vector_between_rad(last.ned_from_camera, tilted)))
    tilt_deg *= last.has_tilt and now.has_tilt
    turn_deg *= last.has_heading and now.has_heading
    beyond_noise_deg = math.hypot(
        max(0.0, tilt_deg - 2 * now.tilt_sigma_deg), max(0.0, abs(turn_deg) - now.yaw_sigma_deg)
    )
    return beyond_noise_deg / (now.time_s - last.time_s)


def _level_elevation_m(terrain: Terrain | None) -> float | None:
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
