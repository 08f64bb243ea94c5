"""The estimator on exact geometry with known noise. Nothing is rendered."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from onloc_calibration.mount.estimate import estimate
from onloc_calibration.mount.motion import Reports
from onloc_calibration.mount.noise import Noise
from onloc_calibration.mount.sightings import sight
from onloc_edge.area.layout import MapOffset
from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.plane import LocalPlane
from onloc_edge.localizer.settings import Calibration
from onloc_edge.localizer.verdict import Match
from onloc_edge.simulation.sensors import SensorErrors, SimulatedAutopilot

CAMERA = Camera.from_field_of_view(640, 360, 70)
PIXELS_XY = np.dstack(np.meshgrid(np.linspace(30, 610, 7), np.linspace(30, 330, 5))).reshape(-1, 2)
PLANTED = Calibration(
    roll_deg=-1,
    pitch_deg=3,
    yaw_deg=1,
    delay_s=0.12,
    focal_scale=1.03,
)
GOOD_SENSORS = SensorErrors(0.2, 0.4, 1.0, planted=PLANTED, map_offset_ne_m=(5, -7))


def fly(
    errors=GOOD_SENSORS,
    pitch_deg=-45,
    turn_dps=6.0,
    sway_deg=4.0,
    count=120,
    seed=0,
    distortion=(),
    stretch=0.0,
):
    """Reports at 2 Hz, and sightings of level ground matched to half a metre."""
    rng = np.random.default_rng(seed)
    sensors = SimulatedAutopilot(LocalPlane(0, 0), 0, errors, rng)
    planted = errors.planted
    rays = sensors.real_camera(replace(CAMERA, distortion=distortion)).rays_from_pixels(PIXELS_XY)

    def pose(time_s):
        course = np.radians(turn_dps) * time_s
        chord_m = 12 * time_s * np.sinc(course / 2 / np.pi)
        body = rotation_from_angles(
            *sway_deg * np.sin(time_s / np.array([0.6, 0.9])), turn_dps * time_s
        )
        ned_m = np.array([chord_m * np.cos(course / 2), chord_m * np.sin(course / 2), -120])
        return ned_m, body @ rotation_from_angles(0, pitch_deg, 0)

    observations, gnss_ne_m, sightings = [], [], {}
    for row, time_s in enumerate(np.arange(count) / 2):
        observations.append(sensors.observe(time_s, *pose(time_s)))
        gnss_ne_m.append(pose(time_s)[0][:2] - errors.map_offset_ne_m)
        ned_m, attitude = pose(time_s - planted.delay_s)
        rays_ned = rays @ attitude.T
        ground_m = ned_m + rays_ned * 120 / rays_ned[:, 2:] + rng.normal(0, 0.5, rays.shape)
        centre_m = ground_m.mean(axis=0)[:2]
        ground_m[:, :2] += (ground_m[:, :2] - centre_m) * [stretch, -stretch]
        match = Match(ned_m, attitude, 0, 120, centre_m, PIXELS_XY, ground_m, 50, None)
        sightings[row] = sight(match, CAMERA, planted.focal_scale, None)
    return observations, np.array(gnss_ne_m), sightings


def fit(observations, gnss_ne_m, sightings, start=None, allowed_s=0.0):
    reports = Reports(observations, gnss_ne_m, 0.0)
    result = estimate(reports, sightings, start or Calibration(), MapOffset(), allowed_s)
    values = result.calibration.model_dump() | result.map_offset.model_dump()
    return SimpleNamespace(**values), {
        m.unknown.name for m in result.measurements if not m.is_determined
    }


def assert_planted(found, *skipped):
    planted = PLANTED.model_dump(exclude={*skipped, "measured_with"})
    for name, value in (planted | {"north_m": 5, "east_m": -7}).items():
        tolerance = {"deg": 0.3, "s": 0.02, "scale": 0.005, "m": 1.0}[name.rpartition("_")[2]]
        assert getattr(found, name) == pytest.approx(value, abs=tolerance), name


@pytest.fixture(scope="module")
def flight():
    return fly(count=200)


def test_a_lively_flight_determines_everything(flight):
    found, undetermined = fit(*flight)
    assert not undetermined
    assert_planted(found)


def test_false_fixes_and_a_gnss_jump_are_outvoted(flight):
    observations, gnss_ne_m, sightings = flight
    gnss_ne_m, sightings = gnss_ne_m.copy(), dict(sightings)
    gnss_ne_m[50] += 40
    for row in (20, 90, 150):
        turned = rotation_from_angles(0, 0, 25) @ sightings[row].ned_from_camera
        moved_m = sightings[row].camera_ned_m + np.array([60, 30, 0])
        sightings[row] = replace(sightings[row], camera_ned_m=moved_m, ned_from_camera=turned)
    assert_planted(fit(observations, gnss_ne_m, sightings)[0])


def test_a_video_started_most_of_a_second_out_is_found():
    late = replace(GOOD_SENSORS, planted=PLANTED.model_copy(update={"delay_s": -0.7}))
    assert fit(*fly(late))[0].delay_s == pytest.approx(-0.7, abs=0.03)


def test_a_recording_adds_the_delay_that_it_allowed_for(flight):
    found, _ = fit(*flight, Calibration(delay_s=0.2), allowed_s=0.2)
    assert found.delay_s == pytest.approx(0.32, abs=0.02)


@pytest.mark.parametrize("seed", range(2))
def test_a_calm_straight_flight_does_not_invent_a_delay(seed):
    noisy = replace(GOOD_SENSORS, tilt_sigma_deg=0.5, yaw_sigma_deg=2.0)
    found, undetermined = fit(*fly(noisy, turn_dps=0, sway_deg=0, seed=seed))
    assert "delay" in undetermined
    assert found.delay_s is None


def test_looking_down_from_one_height_leaves_the_focal_length_as_it_was():
    found, undetermined = fit(*fly(pitch_deg=-90, sway_deg=0.3), Calibration(focal_scale=0.99))
    assert "focal length" in undetermined
    assert found.focal_scale == 0.99
    assert_planted(found, "focal_scale", "delay_s")


def test_with_no_compass_rocking_still_gives_the_delay():
    found, _ = fit(*fly(replace(GOOD_SENSORS, yaw_known=False)))
    assert_planted(found, "roll_deg", "yaw_deg")


def test_a_steady_gimbal_with_no_compass_has_no_mount_heading():
    found, undetermined = fit(*fly(replace(GOOD_SENSORS, yaw_known=False), sway_deg=0))
    assert "mount heading" in undetermined
    assert found.pitch_deg == pytest.approx(3, abs=0.4)


def test_the_banded_noise_equals_its_dense_covariance():
    rng = np.random.default_rng(0)
    steps = np.vstack([np.full(15, np.inf), rng.uniform(1, 9, (3, 15))])
    roots, columns = rng.normal(size=(4, 15, 18)), rng.normal(size=(4, 15, 2))
    own = roots @ roots.swapaxes(1, 2)
    sigmas = [1.5, 1.5, 4, *np.radians([0.4, 0.4, 1.5]), 0.01, 0.02, 0.02]
    sigmas += [0.007, 0.007, 0.005, 1, 1, 0.004]
    spans = [20, 20, 200, 10, 10, 10, *[100] * 9]
    clocks = np.vstack([np.zeros(15), np.cumsum(steps[1:], axis=0)])
    wander = np.square(sigmas) * np.exp(-np.abs(clocks[:, None] - clocks) / spans)
    dense = np.einsum("ijc,cd->icjd", wander, np.eye(15))
    dense += np.einsum("icd,ij->icjd", 1.8**2 * np.linalg.inv(own), np.eye(4))
    flat = columns.reshape(60, 2)
    wanted = flat.T @ np.linalg.solve(dense.reshape(60, 60), flat)
    assert Noise(steps, own, np.zeros(21)).products(columns) == pytest.approx(wanted)


def test_distortion_that_the_lens_file_lacks_does_not_pass_for_focal_length_or_tilt():
    assert_planted(fit(*fly(distortion=(-0.04,)))[0])


def test_a_map_that_is_stretched_stays_within_the_sigmas():
    observations, gnss_ne_m, sightings = fly(turn_dps=1.5, stretch=0.01)
    result = estimate(Reports(observations, gnss_ne_m, 0.0), sightings, Calibration(), MapOffset())
    focal = next(each for each in result.measurements if each.unknown.name == "focal length")
    assert focal.is_determined and abs(focal.value - 3) < min(2 * focal.sigma, 0.5)
