import csv
import errno
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from onloc_edge.area.area import Area
from onloc_edge.errors import InputError
from onloc_edge.flight.folder import Flight
from onloc_edge.flight.truth import read_truth
from onloc_edge.geometry.camera import Camera
from onloc_edge.localizer.localizer import Localizer
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.localizer.verdict import Fault, Learnt, Status, Verdict
from onloc_edge.observation import Observation
from onloc_edge.replay.replay import localize
from onloc_edge.runtime.recorder import Recorder
from onloc_edge.runtime.worker import Job, Result
from tests.live_rig import LENS, wait_for
from tests.runtime_bench import Bench
from tests.stand_in_autopilot import State
from tests.toy_model import ToyEngine

SMALL = Camera.from_field_of_view(100, 100, 60)


def record(folder, count, quota_mb=100):
    recorder = Recorder(folder, quota_mb, SMALL, LocalizerSettings())
    noise_bgr = np.random.default_rng(0).integers(0, 255, (100, 100, 3), np.uint8)
    for time_s in range(count):
        job = Job(None, Observation(time_s, 100, 0, -45, 0))
        recorder.add(Result(job, Verdict(time_s, Status.NO_MATCH), noise_bgr), None)
    finish(recorder)
    return recorder


def test_what_was_learnt_is_kept_now_and_then_and_when_a_fault_begins(tmp_path):
    recorder = Recorder(tmp_path, 100, SMALL, LocalizerSettings())
    learnt = Learnt(0, -8, 0, 0.4, 1.2, 0.01, 0.3, 0.02)
    for time_s, faults in [(0, ()), (0.5, ()), (1, (Fault.WRONG_TILT,)), (3, (Fault.WRONG_TILT,))]:
        verdict = Verdict(time_s, Status.NO_MATCH, faults=faults, learnt=learnt)
        job = Job(None, Observation(time_s, 100, 0, -45, 0))
        recorder.add(Result(job, verdict, np.zeros((100, 100, 3), np.uint8)), None)
    finish(recorder)
    rows = list(csv.DictReader((tmp_path / "learnt.csv").read_text().splitlines()))
    assert [(float(row["time_s"]), row["faults"]) for row in rows] == [
        (0, ""),
        (1, "wrong_tilt"),
        (3, "wrong_tilt"),
    ]
    assert (float(rows[-1]["pitch_deg"]), float(rows[-1]["delay_s"])) == (-8, 0.3)
    assert len(Flight.open(tmp_path).frames) == 4


def finish(recorder):
    recorder.close()
    wait_for(lambda: not recorder._thread.is_alive())


@pytest.mark.desktop
def test_a_recorded_sortie_replays_to_the_same_verdicts(world, tmp_path):
    flown = Bench(tmp_path, lambda time_s: State(time_s**2, 0, min(30 * time_s, 90)))
    flown.autopilot.home, flown.frame_s = world.home, 0.4
    flown.picture = lambda time_s: world.picture(flown.autopilot.state(time_s))
    with Area.open(world.index) as area:
        settings = flown.config.localizer
        flown.area, flown.recorder = area, Recorder(tmp_path / "flight", 100, LENS, settings)
        flown.restart(Localizer(area, ToyEngine(), LENS, settings))
        flown.take_off()
        flown.run(6)
        finish(flown.recorder)
        flight = Flight.open(tmp_path / "flight")
        replayed = [o.verdict for o in localize(flight, ToyEngine(), area, flight.settings)]

    def essence(verdict):
        position = verdict.position
        return verdict.status, position and (position.lat_deg, position.lon_deg), verdict.velocity

    assert [essence(result.verdict) for result in flown.results] == list(map(essence, replayed))
    assert replayed[-1].status is Status.FIX and flight.frames[0].reset
    last = flight.frames[-1]
    truth = type(world.home)(*read_truth(flight.path)[last.image])
    assert truth.distance_m(flown.autopilot.place(last.observation.time_s)) < 0.5


def test_a_recording_keeps_the_cameras_rates(bench, tmp_path):
    flown = bench(lambda time_s: State(0, 0, 100, 20 * time_s), mount={"pitch_deg": -30})
    flown.recorder = Recorder(
        tmp_path / "flight", 100, Camera(2, 2, 2, 2, 1, 1), LocalizerSettings()
    )
    flown.restart()
    flown.airborne()
    finish(flown.recorder)
    seen = Flight.open(tmp_path / "flight").frames[-1].observation
    assert (seen.roll_rate_dps, seen.pitch_rate_dps, seen.yaw_rate_dps) == pytest.approx(
        (10, 0, 17.32), abs=0.01
    )


def test_later_runs_get_numbered_flights_under_one_quota(tmp_path):
    assert record(tmp_path, 3, quota_mb=0.2).problem is None
    assert record(tmp_path, 9, quota_mb=0.2).problem == "recording stopped: quota reached"
    assert len(Flight.open(tmp_path).frames) == 3
    assert len(Flight.open(tmp_path / "flight-0002").frames) == 3
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.*")) < 0.2 * 2**20
    record(tmp_path, 0)
    assert not (tmp_path / "flight-0003").exists()


def test_a_disk_that_fills_leaves_a_whole_flight(tmp_path, monkeypatch):
    def fsync(_):
        if (tmp_path / "frames/000002.png").exists():
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    assert record(tmp_path, 5).problem == "recording stopped: No space left on device"
    assert len(Flight.open(tmp_path).frames) == 2


def test_a_full_disk_is_told_to_the_pilot_and_the_flight_goes_on(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    flown = bench()
    flown.recorder = Recorder(tmp_path / "flight", 100, SMALL, LocalizerSettings())
    flown.restart()
    flown.airborne()
    wait_for(lambda: flown.recorder.problem)
    assert len(flown.autopilot.heard(since_s=flown.run(1))) == 10
    assert flown.said("recording stopped: disk full")


def test_a_folder_that_cannot_be_made_is_refused_at_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be written"):
        record(tmp_path / "file", 1)
