"""What the autopilot has reported. It keeps no horizontal estimate of the autopilot's own."""

import math

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from scipy.spatial.transform import Rotation

from onloc_edge.autopilot.clock_sync import ClockSync
from onloc_edge.autopilot.link import Message
from onloc_edge.autopilot.parameters import COPTERS
from onloc_edge.autopilot.place import Place
from onloc_edge.autopilot.series import Series
from onloc_edge.config import MountSettings, Output, OutputSettings
from onloc_edge.geometry.attitude import (
    angles_from_rotation,
    rotation_about_down,
    rotation_from_angles,
)
from onloc_edge.observation import Observation

# Each allows for a couple of lost messages at the rate that is requested.
_HEARTBEAT_FRESH_S, _STATE_FRESH_S, _ATTITUDE_FRESH_S = 3.5, 1.0, 0.5
# An aircraft can roll several degrees and back within a longer gap.
_ATTITUDE_GAP_S = 0.15
_SLOW_GAP_S = 0.5
# Datagrams may swap places, but a clock that runs back this far has restarted.
_REBOOT_STEP_S = 1.0
_REORDERING_S = 0.1
# A rangefinder that leans further measures a different piece of ground.
_MAX_RANGEFINDER_LEAN_DEG = 30.0
# Evens out a barometer's noise to about 0.2 m/s, at the price of half this much lag.
_CLIMB_WINDOW_S = 1.0
_MIN_CLIMB_SAMPLES = 4
# For receivers that state no accuracy: a typical error per unit of HDOP.
_METRES_PER_HDOP = 2.5
# A receiver's solution is about this old when it arrives, having waited for its turn on the link.
_GNSS_LAG_S = 0.2
_UNKNOWN_U16 = 0xFFFF
_GRAVITY_MPS2 = 9.81
# MAV_TYPE_VTOL_*, whose names differ between releases of MAVLink.
_VTOLS = range(19, 26)


def receiver_message(output: OutputSettings) -> str | None:
    """The message that reports a real GNSS receiver, and never an echo of our own positions."""
    if output.message == Output.HIL_GPS:
        # PX4 numbers its receivers as they appear, so either message may be the echo.
        return None
    return "GPS2_RAW" if output.message == Output.GPS_INPUT and output.gps == 1 else "GPS_RAW_INT"


def carrier_from_camera(mount: MountSettings) -> np.ndarray:
    """The (3, 3) rotation from the camera's axes to the airframe's or the gimbal's."""
    return rotation_from_angles(mount.roll_deg, mount.pitch_deg or 0.0, mount.yaw_deg)


def origin_place(message: Message) -> Place:
    """Read a GPS_GLOBAL_ORIGIN."""
    return Place(message.latitude / 1e7, message.longitude / 1e7, message.altitude / 1e3)


class Vehicle:
    """One boot of one autopilot. Times are on our clock."""

    def __init__(self, receiver: str | None) -> None:
        self.sync = ClockSync()
        self.heartbeat: Message | None = None
        self.origin: Place | None = None
        self.has_rebooted = False
        self.attitude = Series(_ATTITUDE_GAP_S)
        # About the airframe's forward, right and down axes, in °/s.
        self.rates = Series(_ATTITUDE_GAP_S)
        # Above home and above sea level.
        self.height = Series(_SLOW_GAP_S)
        self._gimbal = Series(_ATTITUDE_GAP_S)
        self._range = Series(_SLOW_GAP_S)
        self._pressure_height = Series(_SLOW_GAP_S)
        self._receiver = receiver
        self._gnss: Message | None = None
        self._landed_state = mavlink.MAV_LANDED_STATE_UNDEFINED
        self._heartbeat_s = self._landed_s = self._gnss_s = self._boot_s = -math.inf
        self._knows_altitude = self._gimbal_yaw_is_relative = False
        self._gimbal_source: int | None = None

    def handle(self, message: Message, now_s: float) -> None:
        """Take a message of the configured system."""
        kind = message.get_type()
        if kind == "GIMBAL_DEVICE_ATTITUDE_STATUS":
            self._on_gimbal(message, now_s)
        elif message.get_srcComponent() != mavlink.MAV_COMP_ID_AUTOPILOT1:
            return
        elif kind == "HEARTBEAT" and message.autopilot != mavlink.MAV_AUTOPILOT_INVALID:
            self.heartbeat, self._heartbeat_s = message, now_s
        elif kind == "TIMESYNC" and message.tc1:
            self.sync.add_reply(message.ts1, message.tc1, now_s)
        elif kind == "EXTENDED_SYS_STATE":
            self._landed_state, self._landed_s = message.landed_state, now_s
        elif kind == "GPS_GLOBAL_ORIGIN":
            self.origin = origin_place(message)
        elif kind == self._receiver:
            self._gnss, self._gnss_s = message, now_s
        elif kind in ("ATTITUDE", "GLOBAL_POSITION_INT", "DISTANCE_SENSOR", "SCALED_PRESSURE"):
            self._on_stamped(kind, message, now_s)

    @property
    def is_px4(self) -> bool:
        """Otherwise it is taken for ArduPilot."""
        return self.heartbeat is not None and self.heartbeat.autopilot == mavlink.MAV_AUTOPILOT_PX4

    @property
    def is_armed(self) -> bool:
        """As of the last heartbeat."""
        return bool(
            self.heartbeat and self.heartbeat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED
        )

    @property
    def can_hover(self) -> bool:
        """Whether it leaves the ground straight up, without a take-off run."""
        return bool(self.heartbeat and self.heartbeat.type in (*COPTERS, *_VTOLS))

    def is_heard(self, now_s: float) -> bool:
        """Whether its heartbeat is arriving."""
        return now_s - self._heartbeat_s < _HEARTBEAT_FRESH_S

    def is_streaming(self, now_s: float) -> bool:
        """Whether its attitude and height are current."""
        oldest_s = min(self.attitude.newest_s, self.height.newest_s)
        return self.is_heard(now_s) and now_s - oldest_s < _ATTITUDE_FRESH_S

    def is_landed(self, now_s: float) -> bool:
        """Whether it has just said that it stands on the ground."""
        on_ground = self._landed_state == mavlink.MAV_LANDED_STATE_ON_GROUND
        return on_ground and self.is_heard(now_s) and now_s - self._landed_s < _STATE_FRESH_S

    def gnss(self, time_s: float) -> Place | None:
        """The real receiver's 3D fix, carried to a time near the present."""
        if abs(time_s - self._gnss_s) > _STATE_FRESH_S:
            return None
        return _receiver_place(self._gnss, time_s - self._gnss_s + _GNSS_LAG_S)

    def elevation_m(self) -> float | None:
        """Above sea level, for a vehicle that is streaming and has an origin."""
        return self.height.newest[1] if self._knows_altitude else None

    def lean_deg(self) -> float:
        """The angle between its down and the earth's, for a vehicle that is streaming."""
        _, pitch_rad, roll_rad = self.attitude.newest
        return math.degrees(math.acos(math.cos(pitch_rad) * math.cos(roll_rad)))

    def thrust_ne_mps2(self) -> tuple[float, float]:
        """How its lean accelerates a multicopter that is streaming, at one height in still air."""
        yaw_rad, pitch_rad, roll_rad = self.attitude.newest
        forward = -_GRAVITY_MPS2 * math.tan(pitch_rad)
        right = _GRAVITY_MPS2 * math.tan(roll_rad) / math.cos(pitch_rad)
        cosine, sine = math.cos(yaw_rad), math.sin(yaw_rad)
        return forward * cosine - right * sine, forward * sine + right * cosine

    def descent_mps(self, now_s: float) -> float | None:
        """From the bare barometer: the autopilot's own rate must not go back to it."""
        samples = self._pressure_height.since(now_s - _CLIMB_WINDOW_S)
        if len(samples) < _MIN_CLIMB_SAMPLES:
            return None
        return -float(np.polyfit(samples[:, 0] - now_s, samples[:, 1], 1)[0])

    def gimbal_attitude(self, now_s: float) -> np.ndarray | None:
        """The (3, 3) attitude that a gimbal has just reported, with a yaw from nose or north."""
        if now_s - self._gimbal.newest_s > _STATE_FRESH_S:
            return None
        return rotation_from_angles(*np.degrees(self._gimbal.newest[::-1]))

    def has_reached(self, time_s: float, mount: MountSettings) -> bool:
        """Whether waiting for more telemetry would add nothing to `observe`."""
        needed = [self.attitude, self.height, *([self._gimbal] if mount.gimbal else [])]
        return all(series.newest_s >= time_s for series in needed)

    def observe(self, time_s: float, mount: MountSettings) -> Observation | None:
        """The camera's attitude, rates and height at an exposure; None in a gap of telemetry."""
        body, heights_m = self.attitude.rotation_at(time_s), self.height.at(time_s)
        carrier = self._gimbal.rotation_at(time_s) if mount.gimbal else body
        if body is None or carrier is None or heights_m is None:
            return None
        ned_from_body, ned_from_carrier = body[0], carrier[0]
        if mount.gimbal and self._gimbal_yaw_is_relative:
            heading_deg = angles_from_rotation(ned_from_body)[2]
            ned_from_carrier = rotation_about_down(heading_deg) @ ned_from_carrier
        mounted = carrier_from_camera(mount)
        # A gimbal takes out an unknown part of the airframe's turn.
        body_dps = None if mount.gimbal else self.rates.at(time_s)
        rates_dps = [None] * 3 if body_dps is None else (mounted.T @ body_dps).tolist()
        range_m, upright = self._range.at(time_s), float(ned_from_body[2, 2])
        has_range = upright > math.cos(math.radians(_MAX_RANGEFINDER_LEAN_DEG))
        return Observation(
            time_s,
            float(heights_m[0]),
            *angles_from_rotation(ned_from_carrier @ mounted),
            alt_m=float(heights_m[1]) if self._knows_altitude else None,
            agl_m=float(range_m[0]) * upright if range_m is not None and has_range else None,
            # A gimbal's relative yaw hides part of its turn, so the localizer works that out.
            angular_rate_dps=None if mount.gimbal else body[1],
            roll_rate_dps=rates_dps[0],
            pitch_rate_dps=rates_dps[1],
            yaw_rate_dps=rates_dps[2],
        )

    def _on_stamped(self, kind: str, message: Message, now_s: float) -> None:
        boot_s = message.time_boot_ms / 1e3
        if kind == "ATTITUDE":
            self.has_rebooted |= boot_s < self._boot_s - _REBOOT_STEP_S
            if boot_s < self._boot_s - _REORDERING_S:
                self.sync.reset()
            self._boot_s = boot_s
        if (time_s := self.sync.local_s(boot_s, now_s)) is None:
            return
        if kind == "ATTITUDE":
            self.attitude.add(time_s, (message.yaw, message.pitch, message.roll))
            rates = (message.rollspeed, message.pitchspeed, message.yawspeed)
            self.rates.add(time_s, [math.degrees(rate) for rate in rates])
        elif kind == "GLOBAL_POSITION_INT":
            # Until the autopilot has an origin, its altitude is only the barometer's since boot.
            self._knows_altitude = bool(message.lat or message.lon)
            self.height.add(time_s, (message.relative_alt / 1e3, message.alt / 1e3))
        elif kind == "SCALED_PRESSURE" and message.press_abs > 0:
            self._pressure_height.add(time_s, (_standard_height_m(message.press_abs),))
        elif (
            kind == "DISTANCE_SENSOR"
            and message.orientation == mavlink.MAV_SENSOR_ROTATION_PITCH_270
            and message.min_distance < message.current_distance < message.max_distance
        ):
            self._range.add(time_s, (message.current_distance / 100,))

    def _on_gimbal(self, message: Message, now_s: float) -> None:
        # A MAVLink gimbal and the autopilot may both report it; one voice is followed.
        if now_s - self._gimbal.newest_s > _STATE_FRESH_S:
            self._gimbal_source = message.get_srcComponent()
        is_rotation = 0.9 < math.hypot(*message.q) < 1.1
        if message.get_srcComponent() != self._gimbal_source or not is_rotation:
            return
        is_relative = _yaw_is_relative(message.flags)
        if is_relative != self._gimbal_yaw_is_relative:
            self._gimbal, self._gimbal_yaw_is_relative = Series(_ATTITUDE_GAP_S), is_relative
        w, x, y, z = message.q
        roll_deg, pitch_deg, yaw_deg = angles_from_rotation(
            Rotation.from_quat([x, y, z, w]).as_matrix()
        )
        # Its stamp is on the gimbal's own clock, or is merely the time of sending.
        self._gimbal.add(now_s, np.radians([yaw_deg, pitch_deg, roll_deg]).tolist())


def _yaw_is_relative(flags: int) -> bool:
    """Yaw lock means north only when neither frame is named; ArduPilot sets it with the first."""
    if flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME:
        return True
    return not flags & (
        mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME | mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK
    )


def _receiver_place(message: Message, later_s: float) -> Place | None:
    if message.fix_type < mavlink.GPS_FIX_TYPE_3D_FIX or abs(message.lat) > 90e7:
        return None
    sigma_m = message.h_acc / 1e3 or message.eph / 100 * _METRES_PER_HDOP
    place = Place(message.lat / 1e7, message.lon / 1e7, message.alt / 1e3, sigma_m)
    if _UNKNOWN_U16 in (message.vel, message.cog):
        return place
    travel_m, course_rad = message.vel / 100 * later_s, math.radians(message.cog / 100)
    return place.moved(travel_m * math.cos(course_rad), travel_m * math.sin(course_rad))


def _standard_height_m(pressure_hpa: float) -> float:
    """The height of this pressure in the standard atmosphere."""
    return 44330.8 * (1 - (pressure_hpa / 1013.25) ** 0.190263)
