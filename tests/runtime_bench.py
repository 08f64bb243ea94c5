"""The runtime against the stand-in autopilot on a made-up clock, with a localizer that is told."""

from datetime import datetime
from types import SimpleNamespace

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from onloc_edge.autopilot.place import Place
from onloc_edge.cameras.frame import Frame
from onloc_edge.config import Config
from onloc_edge.geometry.plane import LocalPlane
from onloc_edge.localizer.verdict import Position, Status, Velocity, Verdict
from onloc_edge.runtime.core import Runtime
from onloc_edge.runtime.takeoff import TakeoffPoint
from onloc_edge.runtime.worker import JobRunner
from tests.stand_in_autopilot import StandIn, State

HOME = Place(48.05, -1.5, 60.0)
# A map that covers a kilometre round home.
AREA = SimpleNamespace(
    plane=LocalPlane(HOME.lat_deg, HOME.lon_deg),
    terrain=None,
    covers=lambda north_m, east_m: max(abs(north_m), abs(east_m)) < 1000,
)
NOON = datetime(2026, 5, 1, 12, 0)
STEP_S = 0.02
SECOND_GPS = "ardupilot-second-gps.parm"
WITH_SWITCH = f"{SECOND_GPS} ardupilot-source-switch.parm"
LIT, DARK, STUCK = (np.full((2, 2, 3), level, np.uint8) for level in (128, 0, 77))


def cruise(time_s):
    """North-east at 10 m/s, already at height."""
    return State(8 * time_s, 6 * time_s, 100.0, 37.0)


def entry(made_at=NOON, place=HOME):
    where = {"lat_deg": place.lat_deg, "lon_deg": place.lon_deg, "elevation_m": place.elevation_m}
    return {**where, "made_at": made_at}


class ToldLocalizer:
    """Follows the real one's rules: no position below 1 m, and none below 20 m without a track."""

    def __init__(self, autopilot):
        self._autopilot, self._has_track = autopilot, False
        self.has_velocity, self.sees_low, self.failures = True, True, 0
        self.anchors, self.observations = [], []
        # A wrong place that it believes, until `jump`.
        self.error_ne_m, self.resets = (0.0, 0.0), 0

    faults = ()

    def jump(self):
        self.error_ne_m, self.resets = (0.0, 0.0), self.resets + 1

    def reset(self):
        self._has_track, self.resets = False, 0

    def anchor(self, *arguments):
        self.anchors.append(arguments)
        self._has_track = True

    def locate(self, frame_bgr, observation):
        time_s, height_m = observation.time_s, observation.rel_alt_m
        self.observations.append(observation)
        if self.failures:
            self.failures -= 1
            raise RuntimeError("CUDA error:\nlaunch failed")
        if frame_bgr is not LIT:
            status = Status.TOO_DARK if frame_bgr is DARK else Status.FROZEN_CAMERA
            return Verdict(time_s, status, resets=self.resets)
        if height_m < 1 or (height_m < 20 and not (self._has_track and self.sees_low)):
            return Verdict(time_s, Status.TOO_LOW, resets=self.resets)
        self._has_track, place = True, self._autopilot.place(time_s).moved(*self.error_ne_m)
        velocity = Velocity(*self._autopilot.velocity_ne_mps(time_s), 0.3, 0.2)
        return Verdict(
            time_s,
            Status.ODOMETRY if height_m < 20 else Status.FIX,
            Position(place.lat_deg, place.lon_deg, 16 * np.eye(2)),
            velocity if self.has_velocity else None,
            faults=self.faults,
            resets=self.resets,
        )


class Bench:
    """It is also the runtime's camera and its worker. `picture` None is a camera gone silent."""

    def __init__(self, state_dir, path=cruise, params=SECOND_GPS, kind="copter", **settings):
        self.config = Config(**{"mount": {"pitch_deg": -45}, **settings})
        self.autopilot = StandIn(HOME, path, params, kind=kind)
        self.now_s, self.latency_s, self.frame_s = 1000.0, 0.1, 0.2
        self.picture, self.reopened, self.is_linked = LIT, 0, True
        self.wall_s, self.uptime_s = NOON.timestamp() + 120, 600.0
        self.area, self.recorder, self.results = AREA, None, []
        self.nmea, self.backlog_s = None, 0.0
        self._state_dir, self._codec = state_dir, mavlink.MAVLink(None, 1, 191)
        self._frame, self._to_autopilot, self.extra = None, [], lambda: []
        self.restart()

    def restart(self, localizer=None):
        self.localizer = localizer or ToldLocalizer(self.autopilot)
        self._locate, self._job = JobRunner(self.localizer), None
        takeoff = TakeoffPoint(
            self.area, self.config.takeoff, self._state_dir, lambda: (self.wall_s, self.uptime_s)
        )
        self.runtime = Runtime(
            self.config, self, self, takeoff, self.recorder, self.results.append, nmea=self.nmea
        )

    def run(self, duration_s):
        """Let time pass, and return when it began."""
        started_s = self.now_s
        for _ in range(round(duration_s / STEP_S)):
            self.now_s += STEP_S
            messages = self.autopilot.step(self._to_autopilot, self.now_s)
            for message in messages:
                message.pack(self.autopilot.codec)
            replies = self.runtime.step((messages + self.extra()) * self.is_linked, self.now_s)
            wire = [bytearray(reply.pack(self._codec)) for reply in replies * self.is_linked]
            self._to_autopilot = [self.autopilot.codec.decode(data) for data in wire]
        return started_s

    def airborne(self):
        """Start in the air, and run until positions flow."""
        self.autopilot.take_off(self.now_s)
        self.run(2.5)
        return self

    def take_off(self):
        """Start on the ground."""
        self.run(2)
        self.autopilot.is_armed = True
        self.run(1.2)
        self.autopilot.take_off(self.now_s)
        return self.now_s

    def said(self, text):
        return any(text in line for line in self.autopilot.texts)

    def newest(self):
        is_due = self._frame is None or self.now_s - self._frame.time_s > self.frame_s
        if self.picture is not None and is_due:
            picture, time_s = self.picture, self.now_s - 0.013
            read = (lambda: picture(time_s)) if callable(picture) else (lambda: picture)
            self._frame = Frame(time_s, read, None, self.reopened, self.backlog_s)
        return self._frame

    def reopen(self):
        self.reopened += 1

    def submit(self, job):
        self._job = (self.now_s + self.latency_s, job)

    def poll(self):
        if self.now_s < self._job[0]:
            return None
        return self._locate(self._job[1])
