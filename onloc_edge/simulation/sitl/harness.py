"""Flies a scenario: the real runtime, on the simulator's clock, with a pilot and a journal."""

import logging
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from onloc_edge.area.area import Area
from onloc_edge.atomic import atomic_file
from onloc_edge.autopilot.link import Message
from onloc_edge.binding import settings_to_replay
from onloc_edge.cameras.frame import FrameSource
from onloc_edge.config import Config, Output, TakeoffEntry
from onloc_edge.errors import InputError
from onloc_edge.flight.folder import Flight, with_focal_sigma
from onloc_edge.formats.camera_file import read_camera
from onloc_edge.geometry.camera import Camera
from onloc_edge.replay.outcome import write_fixes
from onloc_edge.report.results import FIXES_FILE, REPORT_FILE
from onloc_edge.runtime.core import Runtime
from onloc_edge.runtime.recorder import Recorder
from onloc_edge.runtime.takeoff import TakeoffPoint
from onloc_edge.runtime.worker import ThreadWorker, open_localizer
from onloc_edge.simulation.sitl import worlds
from onloc_edge.simulation.sitl.cameras import RecordedCamera, RenderedCamera, gimbal_report
from onloc_edge.simulation.sitl.journal import Journal
from onloc_edge.simulation.sitl.pacing import PacedWorker, start_up_s
from onloc_edge.simulation.sitl.pilot import FlightFailed, Pilot
from onloc_edge.simulation.sitl.report import write_sitl_report
from onloc_edge.simulation.sitl.scenarios import RECORDING, SCENARIOS, Check, Scenario, Stage
from onloc_edge.simulation.sitl.simulator import Simulator

_DEFAULT_LENS = Camera.from_field_of_view(640, 400, 70)
_DEFAULT_PITCH_DEG = -45.0
_WIND_MPS = 3.0
# The service's RestartSec.
_RESTART_S = 0.2


@dataclass(frozen=True)
class Options:
    """Either `maps`, to render a scenario over, or a recorded `flight`."""

    engine: Path
    index: Path
    url: str
    out: Path
    config: Config
    maps: Sequence[str] = ()
    dem: Path | None = None
    flight: Path | None = None
    scenario: str = "mission"
    rate_hz: float = 4.0
    record: Path | None = None


def sitl(options: Options) -> list[Check]:
    """Fly, write the report, and return the checks."""
    if bool(options.maps) == bool(options.flight):
        raise InputError("sitl", "needs one source of frames", "Give either --map or --flight")
    if options.scenario not in SCENARIOS:
        remedy = f"Choose from {', '.join(SCENARIOS)}"
        raise InputError("--scenario", f"{options.scenario} is unknown", remedy)
    scenario = RECORDING if options.flight else SCENARIOS[options.scenario]
    with ExitStack() as opened:
        simulator = opened.enter_context(
            closing(Simulator(options.url, options.config.link.system_id))
        )
        area = opened.enter_context(Area.open(options.index))
        fixes = opened.enter_context(atomic_file(options.out / FIXES_FILE))
        harness = opened.enter_context(closing(_Harness(options, scenario, simulator, area)))
        checks = harness.fly()
        write_fixes(fixes, harness.journal.outcomes)
        name = options.flight.resolve().name if options.flight else options.scenario
        write_sitl_report(
            options.out / REPORT_FILE, name, area, harness.journal, checks, bool(options.flight)
        )
    return checks


class _Harness:
    def __init__(
        self, options: Options, scenario: Scenario, simulator: Simulator, area: Area
    ) -> None:
        self._options, self._scenario, self._simulator, self._area = (
            options,
            scenario,
            simulator,
            area,
        )
        self._state = tempfile.TemporaryDirectory()
        self._worker: PacedWorker | None = None
        self._runtime: Runtime | None = None
        self._recorder: Recorder | None = None
        self._starts_s = 0.0
        self._takeoff_elevation_m: float | None = None
        # A rendered camera is exactly its file.
        self._focal_sigma = 0.0
        self.journal = Journal(simulator)
        camera, track = (
            self._open_recording(options.flight) if options.flight else self._open_scene()
        )
        pilot = Pilot(simulator, self.journal)
        self._stage = Stage(simulator, pilot, self.journal, self._config, camera, self._kill, track)

    def _open_scene(self) -> tuple[RenderedCamera, None]:
        options, simulator = self._options, self._simulator
        calibration = options.config.camera.calibration
        # Frames that are rendered from the map show things exactly where it does.
        self._area = self._area.with_offset(None)
        self._lens = read_camera(calibration) if calibration else _DEFAULT_LENS
        scene = worlds.load_scene(options.maps, options.dem)
        worlds.require_home_on_map(scene, simulator.attach().place, options.maps[0])
        self._config = self._flown_config(options.config)
        shift_ne_m = self._scenario.map_shift_ne_m
        return RenderedCamera(
            simulator, scene, self._lens, self._config.mount, options.rate_hz, shift_ne_m
        ), None

    def _open_recording(self, folder: Path) -> tuple[RecordedCamera, tuple]:
        flight, config = Flight.open(folder), self._options.config
        settings = settings_to_replay(flight, self._area, config)
        flight = flight.with_delay(settings.calibration.delay_s)
        start, *track = worlds.recorded_track(flight)
        worlds.require_home_at(start, self._simulator.attach().place, folder)
        self._lens, self._takeoff_elevation_m = flight.camera, flight.takeoff_elevation_m
        self._focal_sigma = flight.focal_sigma
        self._config = self._flown_config(config.model_copy(update={"localizer": settings}))
        return RecordedCamera(self._simulator, flight), tuple(track)

    def _flown_config(self, config: Config) -> Config:
        """The user's config, without what belongs to a real aircraft or a real camera."""
        mount, output, entry = config.mount, config.output, None
        if mount.pitch_deg is None:
            mount = mount.model_copy(update={"pitch_deg": _DEFAULT_PITCH_DEG})
        if not self._scenario.has_gnss:
            home = self._simulator.truth.place.moved(*self._scenario.entry_error_ne_m)
            where = {
                "lat_deg": home.lat_deg,
                "lon_deg": home.lon_deg,
                "elevation_m": home.elevation_m,
            }
            entry = TakeoffEntry(**where, made_at=datetime.now())
            if output.message == Output.GPS_INPUT:
                output = output.model_copy(update={"gps": 1})
        # A rendered camera has no flaws to correct, and a recording's delay is already applied.
        calibration = config.localizer.calibration.model_copy(update={"delay_s": None})
        if not self._options.flight:
            calibration = type(calibration)()
        localizer = config.localizer.model_copy(update={"calibration": calibration})
        changes = {"mount": mount, "output": output, "takeoff": entry, "localizer": localizer}
        return config.model_copy(update=changes)

    def fly(self) -> list[Check]:
        simulator, stage, journal = self._simulator, self._stage, self.journal
        simulator.set("SIM_WIND_SPD", 0.0 if self._options.flight else _WIND_MPS)
        # The runtime's own log lines reach the journal as STATUSTEXT, with the simulator's time.
        logging.getLogger("onloc_edge.runtime.announcer").setLevel(logging.ERROR)
        try:
            for _ in self._scenario.script(stage):
                self._step()
        except FlightFailed as failure:
            stage.no_failsafe()
            stage.checks.append(Check("Flight", str(failure), False))
        stage.at_most(
            "Worst position sent", journal.sent.worst_m(), self._scenario.max_worst_m, "m"
        )
        return stage.checks

    def close(self) -> None:
        self._stop()
        self._state.cleanup()

    def _step(self) -> None:
        simulator = self._simulator
        messages = simulator.receive()
        self._stage.pilot.attend(messages)
        replies: list[Message] = []
        if self._runtime:
            has_attitude = any(message.get_type() == "ATTITUDE" for message in messages)
            gimbal = (
                [gimbal_report(simulator)] if has_attitude and self._config.mount.gimbal else []
            )
            replies = self._runtime.step(messages + gimbal, simulator.now_s)
        elif simulator.now_s >= self._starts_s:
            self._start(self._stage.camera)
        for reply in replies:
            simulator.relay(reply)
        for message in messages + replies:
            self.journal.add_message(message)

    def _start(self, camera: FrameSource) -> None:
        options, config, journal = self._options, self._config, self.journal
        settings = with_focal_sigma(config.localizer, self._focal_sigma)
        notes = (self._lens, settings, self._takeoff_elevation_m)
        self._simulator.hold(True)
        worker = ThreadWorker(partial(open_localizer, options.engine, self._area, *notes))
        self._worker = PacedWorker(worker, self._simulator)
        if options.record:
            self._recorder = Recorder(options.record, config.record.quota_mb, *notes)
        takeoff = TakeoffPoint(self._area, config.takeoff, Path(self._state.name))
        self._runtime = Runtime(
            config,
            camera,
            self._worker,
            takeoff,
            self._recorder,
            journal.add_result,
            journal.add_report,
        )
        self._simulator.hold(False)
        journal.event("runtime started")

    def _kill(self) -> None:
        self._stop()
        self._simulator.hold(True)
        loading_s = start_up_s(self._options.engine, self._options.index)
        self._starts_s = self._simulator.now_s + _RESTART_S + loading_s
        self.journal.event(f"runtime killed; a new process takes {loading_s:.1f} s to load")
        self._simulator.hold(False)

    def _stop(self) -> None:
        for part in (self._worker, self._recorder):
            if part:
                part.close()
        self._worker = self._runtime = self._recorder = None
