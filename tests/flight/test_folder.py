import errno
import math
import os
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock, call

import numpy as np
import pytest

from onloc_edge.errors import InputError
from onloc_edge.flight.folder import Flight
from onloc_edge.flight.truth import read_truth, truth_at_exposure
from onloc_edge.flight.writer import FlightWriter
from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.geometry.camera import Camera
from onloc_edge.localizer.settings import Calibration, LocalizerSettings
from onloc_edge.observation import Observation

FIXTURE = Path(__file__).parents[1] / "fixtures" / "flight-v1"
CAMERA = Camera.from_field_of_view(16, 12, 60)
FRAME = np.random.default_rng(0).integers(0, 255, (12, 16, 3), np.uint8)


@pytest.fixture
def recording(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "flight")


@pytest.fixture
def plain(recording):
    (recording / "flight.yaml").unlink()
    return recording


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_version_1_opens():
    flight = Flight.open(FIXTURE)
    assert flight.camera == Camera(16, 12, 14.0, 14.5, 7.5, 5.5, "pinhole", (-0.1, 0.02))
    assert (flight.takeoff_elevation_m, flight.settings.calibration.delay_s) == (412.5, 0.08)
    assert flight.frames[1].observation == Observation(10.5, 101.25, -1.5, -45.5, None, 513.75)
    assert (flight.read_frame(flight.frames[2]) == 120).all()
    assert read_truth(FIXTURE)["frames/000001.png"] == pytest.approx((-33.4999, 151.25))
    localizer = Mock()
    for record in flight.frames:
        record.prepare(localizer)
    assert localizer.mock_calls == [call.anchor(-33.5, 151.25, 3, 9.5), call.reset()]


def test_a_recording_reads_back_exactly(tmp_path):
    settings = LocalizerSettings(map_sigma_m=1 / 3, calibration=Calibration(focal_scale=1.01))
    observation = Observation(*np.random.default_rng(1).uniform(0, 1, 10))
    writer = FlightWriter(tmp_path, CAMERA, 1 / 7, settings)
    writer.add(FRAME, observation, (1 / 3, 2 / 3), anchor=(1 / 9, 2 / 9, 3, 0.1), reset=True)
    writer.add(FRAME, replace(observation, time_s=-1, roll_deg=math.nan))
    flight = Flight.open(tmp_path)
    first, second = flight.frames
    assert (flight.camera, flight.settings, flight.takeoff_elevation_m) == (CAMERA, settings, 1 / 7)
    assert (first.observation, first.reset) == (observation, True)
    assert (first.anchor, second.anchor) == ((1 / 9, 2 / 9, 3, 0.1), None)
    assert math.isnan(second.observation.roll_deg)
    assert np.array_equal(flight.read_frame(first), FRAME)
    assert writer.bytes_written == sum(p.stat().st_size for p in tmp_path.rglob("*.*"))
    with pytest.raises(InputError, match="already holds a flight"):
        FlightWriter(tmp_path, CAMERA)


@pytest.mark.parametrize("name", ["frames.csv", "truth.csv", "events.csv", "frames/000002.png"])
def test_a_recording_opens_wherever_the_power_was_cut(recording, name):
    whole = (recording / name).read_bytes()
    for missing in range(1, 45):
        (recording / name).write_bytes(whole[:-missing])
        flight = Flight.open(recording)
        assert len(flight.frames) >= 2
        assert truth_at_exposure(flight)["frames/000000.png"] == (-33.5, 151.25)


def test_a_full_disk_leaves_the_folder_whole(tmp_path, monkeypatch):
    writer = FlightWriter(tmp_path, CAMERA, settings=LocalizerSettings())
    writer.add(FRAME, Observation(0, 100, 0, -45))
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(os, "fsync", Mock(side_effect=[None, OSError(errno.ENOSPC, "full")]))
        writer.add(FRAME, Observation(1, 100, 0, -45))
    writer.add(FRAME, Observation(2, 100, 0, -45))
    assert [record.observation.time_s for record in Flight.open(tmp_path).frames] == [0, 2]


def test_paths_typed_on_windows_read_alike(plain):
    edit(plain / "frames.csv", "frames/", ".\\frames\\")
    assert Flight.open(plain).frames == Flight.open(FIXTURE).frames


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("frames.csv", "10.5,", "10.0,", "line 3: time_s does not advance"),
        ("frames.csv", "rel_alt_m", "rel_alt_ft", "rel_alt_ft in place of rel_alt_m"),
        ("frames.csv", "frames/", "other/", "none of its images can be read"),
        ("camera.yaml", "image_width: 16", "image_width: 20", "16 × 12 px, but camera.yaml"),
        ("truth.csv", "frames/", "other/", "names none of the images"),
        ("truth.csv", "000001", "000000", "a second position"),
        ("truth.csv", ",151.25", ",", "only part of lat_deg, lon_deg"),
    ],
)
def test_faults_are_named(plain, name, old, new, cause):
    edit(plain / name, old, new)
    with pytest.raises(InputError, match=cause):
        truth_at_exposure(Flight.open(plain))


def test_radians_and_newer_versions_are_refused(tmp_path, recording):
    FlightWriter(tmp_path / "radians", CAMERA).add(FRAME, Observation(0, 100, 0.01, -0.79, 3.1))
    with pytest.raises(InputError, match="look like radians"):
        Flight.open(tmp_path / "radians")
    edit(recording / "flight.yaml", "version: 1", "version: 3\nnew_key: 1")
    with pytest.raises(InputError, match="format version 3"):
        Flight.open(recording)


@pytest.mark.parametrize("pitch_deg", [-45, -90])
def test_a_delay_moves_attitude_height_and_truth_back(tmp_path, pitch_deg):
    writer = FlightWriter(tmp_path, CAMERA)
    for second, lon_deg in enumerate([179.9998, -179.9998, -179.9994]):
        observation = Observation(second, 100 + 4 * second, 0, pitch_deg, (352 + 20 * second) % 360)
        writer.add(FRAME, observation, (10, lon_deg))
    flight = Flight.open(tmp_path).with_delay(0.75)
    moved = [record.observation for record in flight.frames]
    assert [o.rel_alt_m for o in moved] == pytest.approx([97, 101, 105])
    attitude = rotation_from_angles(moved[1].roll_deg, moved[1].pitch_deg, moved[1].yaw_deg)
    assert attitude == pytest.approx(rotation_from_angles(0, pitch_deg, 357))
    assert truth_at_exposure(flight)["frames/000001.jpg"] == pytest.approx((10, 179.9999), abs=1e-9)


def test_a_recorded_delay_is_not_applied_twice():
    flight = Flight.open(FIXTURE)
    assert flight.with_delay(0.08).frames == flight.frames
    assert flight.with_delay(0.33).frames[2].observation.rel_alt_m == pytest.approx(101.75)
