"""The camera's attitude and height at any moment, from a log and the user's flags."""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from onloc_edge.errors import InputError
from onloc_edge.geometry.attitude import angles_from_rotation, rotation_from_angles, wrap_deg
from onloc_edge.geometry.plane import distance_m
from onloc_edge.importers.options import ImportOptions
from onloc_edge.importers.telemetry import Telemetry, Track, rotation_at
from onloc_edge.observation import Observation

# A gimbal's angle as read off a remote control and remembered.
_STATED_TILT_SIGMA_DEG = 2.0
# A multirotor or a plane crabs about this much in a wind.
_COURSE_SIGMA_DEG = 10.0
# Slower than this, the course says little of where the nose points.
_MIN_COURSE_SPEED_MPS = 5.0
_COURSE_HALF_SPAN_S = 1.0
_RATE_HALF_SPAN_S = 0.05


class Pointing:
    """Settles where each value comes from, and refuses what would have to be guessed."""

    def __init__(self, telemetry: Telemetry, options: ImportOptions) -> None:
        self._log, self._options = telemetry, options
        self.notes: list[str] = []
        self._height_m = self._choose_height()
        # With an autopilot's log, stated angles describe a mount and stand in for any gimbal's.
        self._is_mounted = bool(telemetry.ned_from_body) and options.pitch_deg is not None
        self._check_angles()

    @property
    def span_s(self) -> tuple[float, float]:
        """The first and last time with a height, on the log's clock."""
        return float(self._height_m.times_s[0]), float(self._height_m.times_s[-1])

    def observation(self, time_s: float) -> Observation | None:
        """The state at a time on the log's clock, or None where the log has a gap."""
        height_m, angles = self._height_m.at(time_s), self._angles_deg(time_s)
        if height_m is None or angles is None:
            return None
        roll_deg, pitch_deg, yaw_deg = (a if a is None else round(a, 3) + 0.0 for a in angles)
        assert roll_deg is not None and pitch_deg is not None
        alt_m = self._log.alt_m.at(time_s) if self._options.takeoff_elevation_m is None else None
        is_stated = self._options.pitch_deg is not None
        return Observation(
            time_s,
            round(float(height_m[0]), 3),
            roll_deg,
            pitch_deg,
            yaw_deg,
            alt_m=None if alt_m is None else round(float(alt_m[0]), 3),
            tilt_sigma_deg=_STATED_TILT_SIGMA_DEG if is_stated else None,
            yaw_sigma_deg=_COURSE_SIGMA_DEG if self._options.yaw_from_course else None,
            angular_rate_dps=self._angular_rate_dps(time_s),
        )

    def truth(self, time_s: float) -> tuple[float, float] | None:
        """Latitude and longitude at a time, or None."""
        place = self._log.position.at(time_s)
        if place is None:
            return None
        return round(float(place[0]), 8), round(wrap_deg(float(place[1])), 8)

    def _choose_height(self) -> Track:
        log, elevation_m = self._log, self._options.takeoff_elevation_m
        if log.rel_alt_m:
            if elevation_m is None and not log.alt_m:
                self.notes.append(
                    "There is no trustworthy height above sea level. Over hills, give"
                    " --takeoff-elevation and build the area with a DEM."
                )
            return log.rel_alt_m
        altitudes = log.unreferenced_alt_m
        if not altitudes:
            raise InputError(
                log.source,
                "has no height" if log.position else "has no position and no height",
                "Give a log that has, or write frames.csv yourself (docs/formats.md)",
            )
        if elevation_m is None:
            raise InputError(
                log.source,
                f"gives an altitude ({altitudes.values[0, 0]:g} m at first) but no height above"
                " take-off",
                "Give --takeoff-elevation, the altitude that it showed on the ground",
            )
        return replace(altitudes, values=altitudes.values - elevation_m)

    def _check_angles(self) -> None:
        log, options = self._log, self._options
        if options.pitch_deg is None and not log.ned_from_gimbal:
            remedy = "Give the camera's --pitch, such as -45, or -90 for straight down"
            if log.ned_from_body:
                remedy += ", and --gimbal if it was stabilised"
            raise InputError(log.source, log.gimbal_fault, remedy)
        if self._is_mounted:
            held = "held against the horizon" if options.gimbal else "fixed to the airframe"
            self.notes.append(f"The camera is taken as {held}, at the angles given.")
        elif log.ned_from_body and (options.roll_deg, options.yaw_deg) != (None, None):
            raise InputError(
                "--roll and --yaw", "describe a mount in place of the log's gimbal", "Add --pitch"
            )
        if options.yaw_from_course:
            if not log.position:
                raise InputError(log.source, "has no position", "Leave out --yaw-from-course")
            self.notes.append("Yaw is the GNSS course, so results are not free of GNSS.")
        elif not (log.ned_from_gimbal or log.ned_from_body) and options.yaw_deg is None:
            self.notes.append(
                f"{log.source.name} has no heading, so yaw is blank and the first fix is slower."
                " If the drone flew nose first, --yaw-from-course fills it in."
            )

    def _angles_deg(self, time_s: float) -> tuple[float, float, float | None] | None:
        options = self._options
        yaw_deg: float | None
        if self._log.ned_from_body or self._log.ned_from_gimbal:
            if (rotation := self._logged_rotation(time_s)) is None:
                return None
            roll_deg, pitch_deg, yaw_deg = angles_from_rotation(rotation)
        else:
            roll_deg, pitch_deg, yaw_deg = 0.0, 0.0, None
        if not self._is_mounted:
            roll_deg = roll_deg if options.roll_deg is None else options.roll_deg
            pitch_deg = pitch_deg if options.pitch_deg is None else options.pitch_deg
            yaw_deg = yaw_deg if options.yaw_deg is None else options.yaw_deg % 360
        return roll_deg, pitch_deg, self._course_deg(time_s) if options.yaw_from_course else yaw_deg

    def _logged_rotation(self, time_s: float) -> np.ndarray | None:
        if not self._is_mounted:
            return rotation_at(self._log.ned_from_gimbal, time_s)
        if (ned_from_body := rotation_at(self._log.ned_from_body, time_s)) is None:
            return None
        options = self._options
        if options.gimbal:
            ned_from_body = rotation_from_angles(0, 0, angles_from_rotation(ned_from_body)[2])
        return ned_from_body @ rotation_from_angles(
            options.roll_deg or 0.0, options.pitch_deg or 0.0, options.yaw_deg or 0.0
        )

    def _angular_rate_dps(self, time_s: float) -> float | None:
        """From the log's own rate, which frames thinned to a few a second would hide."""
        before = self._logged_rotation(time_s - _RATE_HALF_SPAN_S)
        after = self._logged_rotation(time_s + _RATE_HALF_SPAN_S)
        if before is None or after is None:
            return None
        turn_rad = Rotation.from_matrix(before.T @ after).magnitude()
        return round(math.degrees(turn_rad) / (2 * _RATE_HALF_SPAN_S), 2)

    def _course_deg(self, time_s: float) -> float | None:
        start, end = (self.truth(time_s + side * _COURSE_HALF_SPAN_S) for side in (-1, 1))
        if not start or not end:
            return None
        if distance_m(*start, *end) < 2 * _COURSE_HALF_SPAN_S * _MIN_COURSE_SPEED_MPS:
            return None
        east_deg = wrap_deg(end[1] - start[1]) * math.cos(math.radians(start[0]))
        return math.degrees(math.atan2(east_deg, end[0] - start[0])) % 360
