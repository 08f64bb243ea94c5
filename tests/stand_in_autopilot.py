"""A small autopilot for tests. It flies a given path, and holds positions to ArduCopter's rules.

The rules are those measured on ArduCopter 4.6.2 (docs/ardupilot.md). It estimates nothing.
"""

import math
import os
import pty
import select
import socket
import struct
import threading
import time
import tty
from collections import deque
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import NamedTuple

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from onloc_edge.autopilot.place import Place
from tests.arducopter import PARAMS

ARDUPILOT_DEFAULTS = {
    **{"AHRS_EKF_TYPE": 3, "FS_EKF_THRESH": 0.8, "FS_EKF_ACTION": 1, "VISO_TYPE": 0},
    **{"GPS1_TYPE": 1, "GPS2_TYPE": 0, "GPS1_DELAY_MS": 0, "GPS2_DELAY_MS": 0},
    **{"GPS_AUTO_SWITCH": 1, "GPS_PRIMARY": 0, "EK3_POSNE_M_NSE": 0.5},
    **{f"EK3_SRC{n}_{k}": v for n in "23" for k, v in [("POSXY", 0), ("VELXY", 0), ("YAW", 0)]},
    **{f"EK3_SRC{n}_POSZ": 1 for n in "123"},
    **{"EK3_SRC1_POSXY": 3, "EK3_SRC1_VELXY": 3, "EK3_SRC1_YAW": 1},
}
_ALIGN_S, _COAST_S, _AGE_S = 10.0, 7.0, 0.2
_HARMLESS_COMMANDS = (mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, mavlink.MAV_CMD_REQUEST_MESSAGE)
_HARMLESS = {"HEARTBEAT", "TIMESYNC", "STATUSTEXT", "PARAM_REQUEST_READ", "SET_GPS_GLOBAL_ORIGIN"}
_POSITIONS = {
    "GPS_INPUT",
    "HIL_GPS",
    "GLOBAL_POSITION_SENSOR",
    "ODOMETRY",
    "VISION_POSITION_ESTIMATE",
}
# ArduPilot's sphere.
_METRES_PER_DEG = math.radians(6_378_100)


class State(NamedTuple):
    north_m: float = 0.0
    east_m: float = 0.0
    height_m: float = 0.0
    yaw_deg: float = 0.0


class Heard(NamedTuple):
    time_s: float
    message: object
    error_m: float


def read_params(name):
    """A file of deploy/params, on top of the firmware's defaults."""
    lines = [line for line in (PARAMS / name).read_text().splitlines() if line[:1] != "#"]
    if name.startswith("px4"):
        rows = [line.split("\t") for line in lines]
        return {row[2]: (int if row[4] == "6" else float)(row[3]) for row in rows}
    return ARDUPILOT_DEFAULTS | {k: float(v) for k, v in (line.split(",") for line in lines)}


class StandIn:
    """`path` gives the State by seconds since `take_off`. Its public attributes plant faults."""

    def __init__(self, home, path, params="ardupilot-second-gps.parm", system_id=1):
        self.home, self._path, self.params = home, path, read_params(params)
        self.is_px4, self.is_simulator = params.startswith("px4"), False
        self.codec = mavlink.MAVLink(None, system_id, 1)
        self.has_gnss, self.gnss_error_ne_m = "only-gps" not in params, (0.0, 0.0)
        self.muted, self.roll_rad, self.airframe = set(), 0.0, mavlink.MAV_TYPE_QUADROTOR
        self.positions, self.texts = deque(maxlen=5000), deque(maxlen=100)
        self.violations, self.failsafe, self.sway_dps = [], None, 0.0
        self.is_armed, self._took_off_s, self._now_s = False, None, None
        self.reboot(None)

    def reboot(self, now_s):
        self._has_had_odometry = False
        self.booted_s, self._streams, self.origin = now_s, {"HEARTBEAT": [1.0, 0.0]}, None

    def state(self, time_s):
        return (
            State() if self._took_off_s is None else self._path(max(0, time_s - self._took_off_s))
        )

    def place(self, time_s):
        state = self.state(time_s)
        return self.home.moved(state.north_m, state.east_m)

    def velocity_ne_mps(self, time_s, interval_s=0.02):
        before, now = self.state(time_s - interval_s), self.state(time_s)
        return (now.north_m - before.north_m) / interval_s, (
            now.east_m - before.east_m
        ) / interval_s

    def _body_rates_rad_s(self, time_s, interval_s=0.02):
        turn_deg = self.state(time_s).yaw_deg - self.state(time_s - interval_s).yaw_deg
        rate = math.radians(math.remainder(turn_deg, 360)) / interval_s
        sway = math.radians(self.sway_dps) * math.sin(math.tau * time_s)
        return sway, rate * math.sin(self.roll_rad), rate * math.cos(self.roll_rad)

    def heard(self, kind="GPS_INPUT", since_s=-math.inf):
        return [
            p for p in list(self.positions) if p.message.get_type() == kind and p.time_s >= since_s
        ]

    def would_arm(self):
        """A MAVLink GPS must have been healthy and accurate for ten seconds."""
        if 14 not in (self.params.get("GPS1_TYPE"), self.params.get("GPS2_TYPE")):
            return True
        recent = self.heard(since_s=self._now_s - _ALIGN_S)
        times_s = [self._now_s - _ALIGN_S, *(p.time_s for p in recent), self._now_s]
        return max(b - a for a, b in pairwise(times_s)) < 0.245 and all(
            m.horiz_accuracy <= 5 and m.vert_accuracy <= 7.5 and m.speed_accuracy <= 1
            and m.fix_type >= 3 and m.satellites_visible >= 6 and m.hdop <= 1.4
            and error_m < 50 and abs(m.alt - self.home.elevation_m) < 50
            for _, m, error_m in recent
        )  # fmt: skip

    def take_off(self, time_s):
        self.is_armed, self._took_off_s = True, time_s

    def step(self, messages, now_s):
        """Take the onboard computer's messages, and return those to send."""
        self._now_s = now_s
        if self.booted_s is None:
            self.booted_s = now_s - 20
        if self.origin is None and self.has_gnss:
            self.origin = self.home
        replies = [reply for message in messages for reply in self._answer(message) if reply]
        for name, stream in self._streams.items():
            if now_s >= stream[1] - 1e-6:
                stream[1] = max(stream[1] + stream[0], now_s + stream[0] / 2)
                replies.append(self._message(name))
        if self.is_armed and not self.has_gnss and self.positions:
            is_starved = now_s - self.positions[-1].time_s > _COAST_S
            self.failsafe = self.failsafe or ("no position" if is_starved else None)
        return [reply for reply in replies if reply and reply.get_type() not in self.muted]

    def _answer(self, message):
        kind = message.get_type()
        if kind == "TIMESYNC" and not message.tc1:
            boot_ns = round((self._now_s - self.booted_s) * 1e9)
            yield mavlink.MAVLink_timesync_message(boot_ns, message.ts1)
        elif kind == "STATUSTEXT":
            self.texts.append(message.text)
        elif kind == "PARAM_REQUEST_READ" and message.param_id in self.params:
            yield self.param_value(message.param_id)
        elif kind == "SET_GPS_GLOBAL_ORIGIN" and self.origin is None:
            self.origin = Place(
                message.latitude / 1e7, message.longitude / 1e7, message.altitude / 1e3
            )
        elif kind == "COMMAND_LONG" and message.command in _HARMLESS_COMMANDS:
            name = mavlink.mavlink_map[int(message.param1)].msgname
            if message.command == mavlink.MAV_CMD_REQUEST_MESSAGE:
                yield self._message(name)
            else:
                self._streams.setdefault(name, [0.0, 0.0])[0] = message.param2 / 1e6
        elif kind in _POSITIONS or (kind == "COMMAND_INT" and message.command == 43003):
            self._take_position(message)
        elif kind not in _HARMLESS:
            self.violations.append(f"was sent {kind}")

    def param_value(self, name):
        value, kind = self.params[name], mavlink.MAV_PARAM_TYPE_REAL32
        if self.is_px4 and isinstance(value, int):
            value, kind = struct.unpack("<f", struct.pack("<i", value))[0], 6
        return mavlink.MAVLink_param_value_message(name.encode(), value, kind, 1, 0)

    def _take_position(self, message):
        kind = message.get_type()
        self._has_had_odometry |= kind == "ODOMETRY"
        if kind == "GPS_INPUT":
            if self.params.get(f"GPS{message.gps_id + 1}_TYPE") != 14:
                return
            if message.ignore_flags & 8 and self.params["EK3_SRC1_VELXY"]:
                self.violations.append("an ignored velocity was fused as zero")
            if message.ignore_flags & 16 and self._has_had_odometry:
                self.violations.append("after ODOMETRY, an ignored climb was fused as zero")
            self.origin = self.origin or Place(message.lat / 1e7, message.lon / 1e7, message.alt)
        if kind == "COMMAND_INT":
            place = Place(message.x / 1e7, message.y / 1e7)
        elif hasattr(message, "lat"):
            place = Place(message.lat / 1e7, message.lon / 1e7)
        elif self.origin is None:
            return
        else:
            if (
                kind == "ODOMETRY"
                and not self.is_px4
                and (message.frame_id, message.child_frame_id) != (20, 12)
            ):
                return
            lat_deg = self.origin.lat_deg + message.x / _METRES_PER_DEG
            east_deg = message.y / _METRES_PER_DEG / math.cos(math.radians(lat_deg))
            place = Place(lat_deg, self.origin.lon_deg + east_deg)
        error_m = place.distance_m(self.place(self._now_s - _AGE_S))
        self.positions.append(Heard(self._now_s, message, error_m))

    def _message(self, name):
        now_s, state = self._now_s, self.state(self._now_s)
        boot_ms, elevation_m = (
            round((now_s - self.booted_s) * 1e3),
            self.home.elevation_m + state.height_m,
        )
        if name == "HEARTBEAT":
            stack = (
                mavlink.MAV_AUTOPILOT_PX4 if self.is_px4 else mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
            )
            return mavlink.MAVLink_heartbeat_message(
                self.airframe, stack, 128 * self.is_armed, 0, 4, 3
            )
        if name == "ATTITUDE":
            yaw_rad = math.remainder(math.radians(state.yaw_deg), math.tau)
            return mavlink.MAVLink_attitude_message(
                boot_ms, self.roll_rad, 0, yaw_rad, *self._body_rates_rad_s(now_s)
            )
        if name == "GLOBAL_POSITION_INT":
            # Its own estimate is absurd, so that any use of it shows.
            known, height_mm = int(self.origin is not None), round(state.height_m * 1e3)
            # Between its first fix and its alignment, it has a position but no elevation.
            is_aligned = self.has_gnss or self.is_armed or self.would_arm()
            alt_mm = round(elevation_m * 1e3) if known and is_aligned else height_mm
            return mavlink.MAVLink_global_position_int_message(
                boot_ms, known, known, alt_mm, height_mm, 9999, 9999, 9999, 0
            )
        if name == "EXTENDED_SYS_STATE":
            return mavlink.MAVLink_extended_sys_state_message(0, 1 if state.height_m <= 0 else 2)
        if name == "SCALED_PRESSURE":
            pressure_hpa = 1013.25 * (1 - 2.25577e-5 * elevation_m) ** 5.25588
            return mavlink.MAVLink_scaled_pressure_message(boot_ms, pressure_hpa, 0, 0)
        if name == "GPS_RAW_INT" and self.has_gnss:
            place = self.place(now_s - _AGE_S).moved(*self.gnss_error_ne_m)
            north_mps, east_mps = self.velocity_ne_mps(now_s - _AGE_S)
            return mavlink.MAVLink_gps_raw_int_message(
                *(
                    0,
                    3,
                    round(place.lat_deg * 1e7),
                    round(place.lon_deg * 1e7),
                    round(elevation_m * 1e3),
                ),
                *(100, 100, round(math.hypot(north_mps, east_mps) * 100)),
                *(round(math.degrees(math.atan2(east_mps, north_mps)) * 100) % 36000, 12),
                h_acc=1000,
            )
        if name == "GPS_GLOBAL_ORIGIN" and (origin := self.origin):
            return mavlink.MAVLink_gps_global_origin_message(
                round(origin.lat_deg * 1e7),
                round(origin.lon_deg * 1e7),
                round(origin.elevation_m * 1e3),
            )
        if name == "SIMSTATE" and self.is_simulator:
            return mavlink.MAVLink_simstate_message(*[0] * 11)
        return None


@contextmanager
def serving(stand_in, transport="udp"):
    """Run it in real time behind a loopback socket or a pseudo-terminal, and yield the URL."""
    peers = []
    if transport == "udp":
        channel = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        channel.bind(("127.0.0.1", 0))
        url, handles = f"udpout:127.0.0.1:{channel.getsockname()[1]}", [channel.detach()]
        channel = socket.socket(fileno=os.dup(handles[0]))
    else:
        handles = list(pty.openpty())
        tty.setraw(handles[1])
        url, channel = os.ttyname(handles[1]), None
    os.set_blocking(handles[0], False)
    stand_in.codec.robust_parsing = True
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            received = []
            while select.select(handles[:1], [], [], 0 if received else 0.02)[0]:
                data, *peers[:] = (
                    channel.recvfrom(4096) if channel else (os.read(handles[0], 4096),)
                )
                received += stand_in.codec.parse_buffer(data) or []
            received = [message for message in received if message.get_type() != "BAD_DATA"]
            replies = stand_in.step(received, time.monotonic())
            data = b"".join(reply.pack(stand_in.codec) for reply in replies)
            with suppress(BlockingIOError):
                if not channel:
                    os.write(handles[0], data)
                elif peers and data:
                    channel.sendto(data, peers[0])

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield url
    finally:
        stop.set()
        thread.join()
        for handle in handles:
            os.close(handle)
        if channel:
            channel.close()
