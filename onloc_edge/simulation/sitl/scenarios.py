"""The flights that `onloc-edge sitl` can fly, and what each must show."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from scipy.interpolate import CubicSpline

from onloc_edge.config import Config
from onloc_edge.geometry.plane import LocalPlane
from onloc_edge.replay.gaps import FAILSAFE_GAP_S
from onloc_edge.simulation.sitl.cameras import RecordedCamera, RenderedCamera
from onloc_edge.simulation.sitl.journal import Journal
from onloc_edge.simulation.sitl.pilot import Action, Pilot
from onloc_edge.simulation.sitl.simulator import Simulator

# Every route stays this near home, north and east.
REACH_M = 320.0
_HEIGHT_M, _SPEED_MPS = 120.0, 12.0
# North, east, and seconds of hover. 3 km in all.
_MISSION = [
    (REACH_M, 0, 0),
    (REACH_M, REACH_M, 0),
    (-REACH_M, REACH_M, 15),
    (-REACH_M, -REACH_M, 0),
    (REACH_M, -REACH_M, 0),
    (0, 0, 0),
]
_SHORT_LOOP = [(150, 0, 0), (150, 150, 0), (0, 0, 0)]
_MAX_RMS_M = 5.0
# No one position may be three times as far out, beyond the map's own shift.
_MAX_WORST_M = 3 * _MAX_RMS_M
# A real flight's map has a shift of its own, which may be as much again.
_MAX_RECORDED_WORST_M = 2 * _MAX_WORST_M
_MAP_SHIFT_NE_M = (4.8, -6.4)
_MAP_SHIFT_M = math.hypot(*_MAP_SHIFT_NE_M)
# Far outside the gate of the autopilot's filter, which left alone rejects it for 10 s.
_ENTRY_ERROR_NE_M, _JUMP_SETTLES_S = (80.0, -60.0), 2.0
_GNSS_DRIFT_MPS, _METRES_PER_DEG = 1.0, 111_200.0
FAILSAFE = "EKF Failsafe: changed"


class Check(NamedTuple):
    """One line of the verdict."""

    label: str
    figure: str
    passed: bool


@dataclass
class Stage:
    """What a scenario acts on, and the checks that it has made."""

    simulator: Simulator
    pilot: Pilot
    journal: Journal
    config: Config
    camera: RenderedCamera | RecordedCamera
    # Kills the runtime, which starts again as systemd would start it.
    kill: Callable[[], None]
    # A recording's true north, east and height, on a plane.
    track: tuple[LocalPlane, CubicSpline] | None = None
    checks: list[Check] = field(default_factory=list)

    def at_most(self, label: str, value: float, limit: float, unit: str) -> None:
        """Check a figure against its limit."""
        figure = f"{value:.1f} {unit} (at most {limit:g})"
        self.checks.append(Check(label, figure, bool(value <= limit)))

    def no_failsafe(self, label: str = "Failsafe") -> None:
        """Check that the autopilot has kept its position so far."""
        time_s = self.journal.time_of(FAILSAFE)
        figure = "none" if math.isinf(time_s) else f"at {time_s:.0f} s"
        self.checks.append(Check(label, figure, math.isinf(time_s)))

    def estimate_since(
        self, start_s: float, limit_m: float, label: str = "Autopilot's error"
    ) -> None:
        """Check the autopilot's own estimate against the truth."""
        self.at_most(label, self.journal.estimate.rms_m(start_s), limit_m, "m RMS")


def _cut_gnss(stage: Stage) -> None:
    stage.pilot.set_gnss(False)
    if stage.config.output.message.is_local:
        stage.pilot.switch_to_vision()


def _leave_gnss(stage: Stage, route: list, height_m: float = _HEIGHT_M) -> Action:
    """Take off, lose GNSS in the climb, and start a route."""
    pilot = stage.pilot
    yield from pilot.take_off(height_m)
    yield from pilot.climb_past(height_m / 3)
    _cut_gnss(stage)
    yield from pilot.climb_past(height_m - 2)
    yield from pilot.fly(route, height_m, _SPEED_MPS)


def _finish(stage: Stage, route: list) -> Action:
    yield from stage.pilot.until(
        "finish its mission", lambda: stage.pilot.reached == len(route), 480
    )


def _land(stage: Stage, limit_m: float) -> Action:
    yield from stage.pilot.return_to_launch()
    off_m = stage.simulator.truth.place.distance_m(stage.pilot.home)
    stage.at_most("Landed from home", off_m, limit_m, "m")
    stage.no_failsafe()


def _mission(stage: Stage) -> Action:
    yield from _leave_gnss(stage, _MISSION)
    yield from _finish(stage, _MISSION)
    stage.no_failsafe()
    stage.estimate_since(stage.journal.time_of("GNSS cut"), _MAX_RMS_M)


def _no_gnss(stage: Stage) -> Action:
    pilot, height_m = stage.pilot, _HEIGHT_M / 2
    pilot.set_gnss(False)
    yield from pilot.take_off(height_m)
    yield from pilot.climb_past(height_m - 2)
    yield from pilot.fly(_SHORT_LOOP, height_m, _SPEED_MPS)
    yield from _finish(stage, _SHORT_LOOP)
    yield from _land(stage, _MAX_RMS_M)
    stage.estimate_since(0.0, _MAX_RMS_M)


def _wrong_entry(stage: Stage) -> Action:
    pilot, journal, height_m = stage.pilot, stage.journal, _HEIGHT_M / 2
    pilot.set_gnss(False)
    yield from pilot.take_off(height_m)
    yield from pilot.until("jump to the map", lambda: math.isfinite(journal.time_of("jumped")), 60)
    yield from pilot.wait(25)
    stage.no_failsafe()
    settled_s = journal.time_of("jumped") + _JUMP_SETTLES_S
    stage.estimate_since(settled_s, _MAX_RMS_M, "Error after the jump")
    stage.at_most("Worst sent after it", journal.sent.worst_m(settled_s), _MAX_WORST_M, "m")


def _faults(stage: Stage) -> Action:
    pilot, journal, simulator, camera = stage.pilot, stage.journal, stage.simulator, stage.camera
    assert isinstance(camera, RenderedCamera)
    yield from _leave_gnss(stage, _MISSION)
    yield from pilot.wait(12)

    journal.event("camera blinded for 5 s")
    camera.is_blind, start_s = True, simulator.now_s
    yield from pilot.wait(5)
    camera.is_blind = False
    yield from pilot.wait(22)
    stage.at_most(
        "Gap when blinded for 5 s",
        journal.sent.first_after(start_s + 1) - start_s,
        FAILSAFE_GAP_S,
        "s",
    )

    stage.kill()
    killed_s = simulator.now_s
    yield from pilot.wait(18)
    stage.at_most(
        "Gap when killed", journal.sent.first_after(killed_s) - killed_s, FAILSAFE_GAP_S, "s"
    )
    stage.at_most("Positions after it", journal.sent.rms_m(killed_s), _MAX_RMS_M, "m RMS")
    stage.no_failsafe("Failsafe until then")
    stage.estimate_since(start_s, _MAX_RMS_M)

    journal.event("camera blinded for good")
    camera.is_blind, start_s = True, simulator.now_s
    yield from pilot.wait(12)
    stage.at_most("Positions stop after", max(journal.sent.times_s, default=0) - start_s, 1.5, "s")
    stage.at_most("Failsafe acts after", journal.time_of(FAILSAFE, start_s) - start_s, 10, "s")


def _looping_camera(stage: Stage) -> Action:
    pilot, journal, simulator, camera = stage.pilot, stage.journal, stage.simulator, stage.camera
    assert isinstance(camera, RenderedCamera)
    yield from _leave_gnss(stage, _MISSION)
    yield from pilot.wait(12)
    stage.no_failsafe("Failsafe until then")
    journal.event("camera loops")
    camera.is_looping, start_s = True, simulator.now_s
    yield from pilot.wait(20)
    stage.at_most("Positions stop after", max(journal.sent.times_s, default=0) - start_s, 1.5, "s")
    stage.at_most("Pilot told after", journal.time_of("stuck camera", start_s) - start_s, 1.5, "s")
    stage.at_most("Failsafe acts after", journal.time_of(FAILSAFE, start_s) - start_s, 10, "s")


def _bad_gnss(stage: Stage) -> Action:
    pilot, journal, simulator = stage.pilot, stage.journal, stage.simulator
    limit_m = _MAP_SHIFT_M + _MAX_RMS_M
    yield from _leave_gnss(stage, _MISSION)
    start_s = simulator.now_s
    for is_on, duration_s in ((True, 8), (False, 10), (True, 3), (False, 2), (True, 12)):
        pilot.set_gnss(is_on)
        yield from pilot.wait(duration_s)
    stage.estimate_since(start_s, limit_m, "Error as GNSS comes and goes")
    false_alarms = sum("apart" in text for _, text in journal.events)
    stage.at_most("Warnings before the drift", false_alarms, 0, "times")

    journal.event("GNSS drifts away")
    start_s = simulator.now_s
    # The pilot takes three seconds to act on the warning, and the drift goes on.
    warned_s = switched_s = math.inf
    while simulator.now_s < min(start_s + 60, switched_s + 10):
        drift_m = _GNSS_DRIFT_MPS * (simulator.now_s - start_s)
        simulator.set("SIM_GPS_GLITCH_X", -drift_m / _METRES_PER_DEG)
        warned_s = journal.time_of("apart", start_s)
        if simulator.now_s > warned_s + 3 and math.isinf(switched_s):
            pilot.switch_to_vision()
            switched_s = simulator.now_s
        yield from pilot.wait(0.2)
    stage.at_most("Drift at the warning", _GNSS_DRIFT_MPS * (warned_s - start_s), 30, "m")
    yield from _land(stage, limit_m)
    stage.estimate_since(switched_s + 1, limit_m, "Error after the switch")


def _recording(stage: Stage) -> Action:
    pilot, journal, simulator = stage.pilot, stage.journal, stage.simulator
    assert isinstance(stage.camera, RecordedCamera) and stage.track
    plane, track = stage.track
    height_m = max(5.0, float(track(0)[2]))
    yield from pilot.take_off(height_m)
    yield from pilot.climb_past(height_m - 1)
    journal.event("the recording starts")
    stage.camera.start()
    started_s, cut_s = simulator.now_s, math.inf
    for _ in pilot.follow(plane, track):
        # Once positions have been flowing for a while, they are all that the autopilot has.
        if math.isinf(cut_s) and simulator.now_s > journal.sent.first_after(started_s) + 10:
            _cut_gnss(stage)
            cut_s = simulator.now_s
        yield
    stage.no_failsafe()
    stage.at_most("GNSS cut after", cut_s - started_s, round(track.x[-1] / 2), "s")
    # An estimate that coasted would be hundreds of metres off; a fused one is as good as its input.
    sent_m = journal.sent.rms_m(cut_s)
    stage.estimate_since(cut_s, round(sent_m + _MAX_RMS_M, 1))


@dataclass(frozen=True)
class Scenario:
    """`has_gnss` False makes vision the only GPS, with a take-off entry at home."""

    script: Callable[[Stage], Action]
    has_gnss: bool = True
    map_shift_ne_m: tuple[float, float] = (0.0, 0.0)
    max_worst_m: float = _MAX_WORST_M
    entry_error_ne_m: tuple[float, float] = (0.0, 0.0)


SCENARIOS = {
    "mission": Scenario(_mission),
    "no-gnss": Scenario(_no_gnss, has_gnss=False),
    "wrong-entry": Scenario(
        _wrong_entry,
        has_gnss=False,
        max_worst_m=math.hypot(*_ENTRY_ERROR_NE_M) + _MAX_WORST_M,
        entry_error_ne_m=_ENTRY_ERROR_NE_M,
    ),
    "faults": Scenario(_faults),
    "looping-camera": Scenario(_looping_camera),
    "bad-gnss": Scenario(
        _bad_gnss, map_shift_ne_m=_MAP_SHIFT_NE_M, max_worst_m=_MAP_SHIFT_M + _MAX_WORST_M
    ),
}
RECORDING = Scenario(_recording, max_worst_m=_MAX_RECORDED_WORST_M)
