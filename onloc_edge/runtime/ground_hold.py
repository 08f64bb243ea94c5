"""The ends of a flight, where the camera sees too little ground to measure anything."""

import logging
import math
from dataclasses import replace

from onloc_edge.autopilot.place import Place, Report
from onloc_edge.autopilot.session import Timers
from onloc_edge.autopilot.vehicle import Vehicle
from onloc_edge.flight.layout import Anchor
from onloc_edge.localizer.verdict import Status, Verdict
from onloc_edge.runtime.takeoff import TakeoffPoint

_log = logging.getLogger(__name__)

# One sigma of the sideways drift of a multicopter that climbs or lands straight.
_DRIFT_MPS = 0.7
# Standing still; and small enough for ArduPilot to align, which needs 1 m/s.
_AT_REST_MPS = 0.2
# The point stands in for a measurement only this low, this long and this upright.
_HOLD_HEIGHT_M, _HOLD_S, _HOLD_LEAN_DEG = 5.0, 10.0, 20.0
# Nor once its lean could have carried it this far in still air. With the landing speed's 15 m,
# the point then stays within the 50 m at which a position counts as false.
_HOLD_REACH_M = 35.0
_GRAVITY_MPS2 = 9.81
# Faster than this near the ground, the aircraft is passing by and not landing.
_LANDING_SPEED_MPS = 1.5
_FIND_EVERY_S = 0.2


class GroundHold:
    """Keeps the point at which the aircraft last stood or hung still, while it can be near it.

    The take-off point enters only while the autopilot says that it is landed and disarmed, so a
    process that starts in the air never has one.
    """

    def __init__(self, takeoff: TakeoffPoint) -> None:
        self._takeoff, self._timers = takeoff, Timers()
        self.is_parked = False
        # Why a parked aircraft has no point.
        self.problem: str | None = None
        self._point: Place | None = None
        self._known_s = self._heard_s = -math.inf
        self._is_landed = self._needs_anchor = False
        self._ground_m = 0.0
        # What the lean since `_known_s` can have added up to.
        self._speed_mps = self._reach_m = 0.0

    @property
    def elevation_m(self) -> float | None:
        """Of the point, for an autopilot that has none of its own yet."""
        return self._point.elevation_m if self._point else None

    def update(self, vehicle: Vehicle, now_s: float) -> None:
        """Follow the autopilot's state."""
        if not vehicle.is_streaming(now_s):
            self.is_parked = False
            if now_s - self._heard_s > _HOLD_S:
                self._point = None
            return
        was_landed, self._is_landed = self._is_landed, vehicle.is_landed(now_s)
        was_parked, self.is_parked = self.is_parked, self._is_landed and not vehicle.is_armed
        height_m = vehicle.height.newest[0]
        self._follow_lean(vehicle, now_s)
        if self.is_parked:
            if self._timers.is_due("find", _FIND_EVERY_S, now_s) or not was_parked:
                found = self._takeoff.find(vehicle.gnss(now_s))
                self._point, self.problem = (
                    (None, found) if isinstance(found, str) else (found, None)
                )
            self._known_s = now_s
        elif self._point and not self._is_near(vehicle, now_s):
            self._point = None
        if self._is_landed:
            if self._point and not was_landed:
                self._point = replace(self._point, sigma_m=self._sigma_m(now_s))
            self._known_s, self._ground_m, self._needs_anchor = now_s, height_m, True
        if vehicle.is_armed:
            self._spend_entry()
        self._heard_s = now_s

    def note(self, verdict: Verdict, vehicle: Vehicle, height_m: float) -> None:
        """Take a verdict, of a frame taken `height_m` above the ground."""
        position, velocity = verdict.position, verdict.velocity
        if position is None or self._is_landed:
            return
        self._point, self._needs_anchor = None, False
        is_slow = (
            velocity and math.hypot(velocity.north_mps, velocity.east_mps) < _LANDING_SPEED_MPS
        )
        # Over a valley `height_m` may be small, but the localizer then still tries the map.
        tried_map = verdict.status is Status.FIX or verdict.refusal not in (None, Status.TOO_LOW)
        is_low = height_m < _HOLD_HEIGHT_M and not tried_map
        if is_slow and is_low and vehicle.is_streaming(verdict.time_s):
            elevation_m = vehicle.elevation_m() or 0.0
            self._point = Place(position.lat_deg, position.lon_deg, elevation_m, position.sigma_m)
            self._known_s, self._ground_m = verdict.time_s, vehicle.height.newest[0] - height_m
            self._speed_mps = self._reach_m = 0.0

    def anchor(self, time_s: float) -> Anchor | None:
        """Where odometry starts from, between lift-off and its first position."""
        if self._point is None or not self._needs_anchor:
            return None
        return Anchor(self._point.lat_deg, self._point.lon_deg, self._sigma_m(time_s), time_s)

    def report(self, now_s: float, age_s: float) -> Report | None:
        """The aircraft at its point, with a sigma that grows while it is off the ground."""
        if self._point is None or self._heard_s < now_s:
            return None
        place = replace(self._point, sigma_m=self._sigma_m(now_s))
        return Report(
            now_s, age_s, place, (0.0, 0.0), _AT_REST_MPS if self._is_landed else _DRIFT_MPS
        )

    def _sigma_m(self, time_s: float) -> float:
        assert self._point is not None
        return math.hypot(self._point.sigma_m, _DRIFT_MPS * max(0.0, time_s - self._known_s))

    def _follow_lean(self, vehicle: Vehicle, now_s: float) -> None:
        if self._is_landed or self._point is None:
            self._speed_mps = self._reach_m = 0.0
            return
        step_s = now_s - self._heard_s
        self._speed_mps += _GRAVITY_MPS2 * math.tan(math.radians(vehicle.lean_deg())) * step_s
        self._reach_m += self._speed_mps * step_s

    def _is_near(self, vehicle: Vehicle, now_s: float) -> bool:
        return (
            # A plane reports that it is landed all along its take-off run.
            vehicle.can_hover
            and now_s - self._known_s < _HOLD_S
            and self._reach_m < _HOLD_REACH_M
            and vehicle.height.newest[0] - self._ground_m < _HOLD_HEIGHT_M
            and (self._is_landed or vehicle.lean_deg() < _HOLD_LEAN_DEG)
        )

    def _spend_entry(self) -> None:
        try:
            self._takeoff.spend(has_flown=not self._is_landed)
        except OSError as error:
            _log.warning("the takeoff entry cannot be marked as used (%s): delete it", error)
