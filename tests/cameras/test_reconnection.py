"""A live camera on a streaming server whose backlog may outlive a connection. Time is simulated."""

import math
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from onloc_edge.cameras import live
from onloc_edge.cameras.frame import Frame
from onloc_edge.cameras.stamps import DriverClock, StreamClock
from onloc_edge.geometry.camera import Camera

LENS = Camera.from_field_of_view(96, 64, 60)
PERIOD_S, FAULT_S, END_S = 0.1, 10.0, 60.0
# The ground passes at a tenth of the view a second, as at 12 m/s from 100 m.
NOISE = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(64, 900)), (0, 0), 3)
GROUND = np.clip(128 + 300 * NOISE, 0, 255).astype(np.uint8)


@dataclass
class Server:
    """A source and its capture in one. From `FAULT_S` it stalls, then sends at `pace`."""

    stamps: str
    pace: float = math.inf
    stall_s: float = 0.0
    mended_s: float = math.inf
    # The pace at which a backlog drains once the link is mended.
    drain: float = 10.0
    keeps_frames: bool = True
    is_moving: bool = True
    # The stall ends the connection.
    drops: bool = False
    stamp_rate: float = 1.0
    # How far back in its buffer each new connection starts.
    rewind_s: float = 0.0
    # The pictures of an outage are lost, but the encoder's queue is as long as before.
    keeps_lag: bool = False
    name = "test stream"

    def __post_init__(self):
        self.now_s, self.taken_s, self._origin_s, self.opened = 0.0, 0.0, -500.0, 0
        self._jitter, self.over = np.random.default_rng(1), threading.Event()

    def clock(self):
        return StreamClock()

    def open(self):
        if self.opened:
            self.now_s += 1.2
            self.taken_s += 1.2 * self.keeps_lag
            self.taken_s = self.taken_s - self.rewind_s if self.keeps_frames else self.now_s
            first_s = {"restart": 0.0, "random": 4e4 * self.opened, "uptime": self.stall_s / 2}
            if self.stamps in first_s and (self.stamps != "uptime" or self.opened == 1):
                self._origin_s = self.taken_s + PERIOD_S - first_s[self.stamps]
        elif self.stamps == "uptime":
            self._origin_s = 0.0
        self.opened += 1
        return self

    def grab(self):
        if self.now_s > END_S:
            self.over.set()
            return False
        before_s, self.taken_s = self.now_s, self.taken_s + PERIOD_S
        pace = self.pace if FAULT_S <= before_s < self.mended_s else self.drain
        ready_s = self.taken_s + self._jitter.uniform(0, 0.02)
        self.now_s = max(ready_s, before_s + PERIOD_S / pace)
        if before_s < FAULT_S <= self.now_s:
            self.now_s += self.stall_s
            return not self.drops
        return True

    def get(self, _):
        return 1000 * self.stamp_rate * (self.taken_s - self._origin_s)

    def retrieve(self):
        left_px = round(10 * self.taken_s) if self.is_moving else 0
        return True, GROUND[:, left_px : left_px + 96]

    def release(self):
        pass


@pytest.fixture
def watch(monkeypatch):
    def located(**faults):
        """The arrivals of the frames that pass for new, and the worst error of their times."""
        server, frames = Server(**faults), []

        def publish(_, time_s, frame_bgr):
            if server.now_s - time_s <= 1:
                frames.append((server.now_s, abs(time_s - server.taken_s)))

        monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: server.now_s))
        monkeypatch.setattr(live, "_RETRY_S", 0.001)
        monkeypatch.setattr(live.LiveCamera, "_publish", publish)
        camera = live.LiveCamera(server, LENS)
        assert server.over.wait(60)
        camera.close()
        arrivals_s, errors_s = np.array(frames).T
        assert server.opened > 1 and errors_s.max() < 0.1
        return arrivals_s

    return located


def longest_gap_s(arrivals_s):
    return np.diff([*arrivals_s, END_S]).max()


@pytest.mark.parametrize("stamps", ["go on", "restart", "random"])
@pytest.mark.parametrize("is_moving", [True, False])
def test_a_link_that_stays_too_slow_gives_no_more_frames(watch, stamps, is_moving):
    assert watch(stamps=stamps, pace=0.7, is_moving=is_moving).max() < FAULT_S + 4


@pytest.mark.parametrize("stamps", ["go on", "restart", "random"])
@pytest.mark.parametrize("drops", [True, False])
def test_a_steady_lag_outlives_every_reconnection(watch, stamps, drops):
    assert watch(stamps=stamps, stall_s=3, pace=1, drops=drops).max() < FAULT_S


def test_frames_that_are_sent_again_keep_their_first_times(watch):
    assert watch(stamps="restart", pace=1, drops=True, rewind_s=1).max() < FAULT_S


@pytest.mark.parametrize("stamps", ["go on", "restart"])
@pytest.mark.parametrize(("drain", "by_s"), [(10, 25), (1.4, 45)])
@pytest.mark.parametrize("is_moving", [True, False])
def test_frames_come_back_once_the_backlog_has_drained(watch, stamps, drain, by_s, is_moving):
    arrivals_s = watch(stamps=stamps, pace=0.5, mended_s=20, drain=drain, is_moving=is_moving)
    assert longest_gap_s([by_s, *arrivals_s[arrivals_s > by_s]]) < 0.2


@pytest.mark.parametrize("stamps", ["go on", "restart", "random"])
@pytest.mark.parametrize("is_moving", [True, False])
def test_a_reopening_that_clears_the_backlog_beats_the_failsafe(watch, stamps, is_moving):
    faults = {"pace": 0.5, "mended_s": 13.7, "drain": 1, "keeps_frames": False}
    assert longest_gap_s(watch(stamps=stamps, is_moving=is_moving, **faults)) < 5


@pytest.mark.parametrize(("stamps", "is_hidden"), [("go on", 0), ("restart", 1), ("random", 1)])
def test_frames_tell_of_a_backlog_that_a_reopening_may_hide(monkeypatch, stamps, is_hidden):
    server, frames = Server(stamps, pace=1, stall_s=2, keeps_lag=True), []
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: server.now_s))
    monkeypatch.setattr(live, "_RETRY_S", 0.001)

    def frame(*fields):
        frames.append((made := Frame(*fields), made.time_s - server.taken_s))
        return made

    monkeypatch.setattr(live, "Frame", frame)
    camera = live.LiveCamera(server, LENS)
    assert server.over.wait(60)
    camera.close()
    assert frames[0][0].reopenings == 0 < frames[-1][0].reopenings
    assert frames[-1][0].backlog_s == pytest.approx(2 * is_hidden, abs=0.1)
    assert all(error_s < each.backlog_s + 0.1 for each, error_s in frames)


@pytest.mark.parametrize("stamps", ["restart", "random", "uptime"])
def test_a_camera_that_rebooted_is_believed(watch, stamps):
    assert longest_gap_s(watch(stamps=stamps, stall_s=30, drops=True, keeps_frames=False)) < 32.2


def test_stamps_that_always_run_fast_pass_their_trial(watch):
    assert (
        longest_gap_s(
            watch(stamps="restart", stamp_rate=1.2, stall_s=1, drops=True, keeps_frames=False)
        )
        < 3.5
    )


def test_a_leap_to_other_stamps_hides_no_backlog_until_a_reconnection_tests_it():
    clock = StreamClock()
    for stamp_s, arrival_s in [(1, 101), (1.1, 101.1), (1.2, 104.2)]:
        clock(stamp_s, arrival_s)
    assert clock(9000, 104.3) == pytest.approx(101.3, abs=0.01)
    clock.reconnect(None)
    times_s = [clock(9001 + n / 10, 105.3 + n / 10) for n in range(20)]
    assert not clock.is_on_trial and times_s[-1] == pytest.approx(107.2, abs=0.01)


@pytest.mark.parametrize(("stamp_s", "time_s"), [(50.0, 50.0), (0.0, 56.0)])
def test_a_reopened_driver_keeps_its_clock_unless_it_is_another(stamp_s, time_s):
    clock = DriverClock()
    clock(49.9, 50.0)
    clock.reconnect(None)
    assert clock(stamp_s, 56.0) == time_s
