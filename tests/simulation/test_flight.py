from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.geometry.camera import Camera
from onloc_edge.localizer.settings import Calibration
from onloc_edge.observation import Observation
from onloc_edge.simulation.canvas import SYNTHETIC_PLANE
from onloc_edge.simulation.conditions import IDEAL
from onloc_edge.simulation.flight import SimulatedFlight, scattered_shots
from onloc_edge.simulation.landscape import with_relief
from onloc_edge.simulation.renderer import render
from onloc_edge.simulation.route import STEP_S, Leg, Route
from onloc_edge.simulation.sensors import (
    PERFECT_SENSORS,
    SensorErrors,
    SimulatedAutopilot,
    SimulatedGyro,
)
from onloc_edge.simulation.synthetic import synthetic_scene
from tests.hard_cases import HARD_CONDITIONS

CAMERA = Camera.from_field_of_view(160, 96, 60)


@pytest.fixture(scope="module")
def flight():
    scene = with_relief(synthetic_scene(2, 700), 2, relief_m=40)
    route = Route.arc((-100, 0), 30, 15, 2, turn_rate_dps=20)
    return SimulatedFlight(scene, CAMERA, route, errors=PERFECT_SENSORS, conditions=IDEAL)


def difference(a_bgr, b_bgr):
    return cv2.absdiff(a_bgr, b_bgr).mean()


def test_a_frame_shows_what_its_truth_and_observation_say(flight):
    shots = list(flight)
    assert [shot.observation.time_s for shot in shots] == [0, 1, 2]
    for shot in shots:
        seen = shot.observation
        ne_m = SYNTHETIC_PLANE.ne_from_geodetic(shot.lat_deg, shot.lon_deg)
        ned_m = np.append(ne_m, -flight.takeoff_elevation_m - seen.rel_alt_m)
        attitude = rotation_from_angles(seen.roll_deg, seen.pitch_deg, seen.yaw_deg)
        assert (
            difference(shot.frame_bgr, render(flight.scene, CAMERA, ned_m, attitude, IDEAL)) < 0.2
        )
        assert seen.alt_m - flight.scene.ground_m(*ne_m) == pytest.approx(120, abs=5)
    course_rad = np.radians(50)
    velocity_mps = 15 * np.array([np.cos(course_rad), np.sin(course_rad)])
    assert shots[1].velocity_ned_mps[:2] == pytest.approx(velocity_mps, abs=0.01)


def test_a_planted_delay_makes_the_picture_older(flight):
    late = replace(flight, errors=replace(PERFECT_SENSORS, planted=Calibration(delay_s=1.0)))
    prompt, delayed = list(flight), list(late)
    assert difference(delayed[2].frame_bgr, prompt[1].frame_bgr) < 0.01
    assert delayed[2].observation == prompt[2].observation


def test_the_seed_decides_everything(flight):
    def first(seed):
        noisy = replace(flight, errors=SensorErrors(jitter_s=0.03), seed=seed)
        shot = next(iter(noisy))
        return shot.observation, shot.frame_bgr.tobytes()

    assert first(1) == first(1)
    assert all(a != b for a, b in zip(first(1), first(2), strict=True))


def test_a_spell_of_weather_ends(flight):
    dark = replace(flight, spell=(0.5, 1.5, HARD_CONDITIONS["darkness"]))
    assert [shot.frame_bgr.mean() < 10 for shot in dark] == [False, True, False]


@pytest.mark.parametrize("correlation_s", [0.0, 2.0])
def test_sensor_noise_has_the_stated_sigmas(correlation_s):
    errors = SensorErrors(0.5, 2.0, 3.0, correlation_s, yaw_bias_deg=7, height_bias_m=-4)
    sensors = SimulatedAutopilot(SYNTHETIC_PLANE, 20.0, errors, np.random.default_rng(0))
    pose = np.array([0.0, 0.0, -140.0]), rotation_from_angles(0, -10, 90)
    seen = [sensors.observe(time_s, *pose) for time_s in range(1000)]
    values = np.array([(o.roll_deg, o.pitch_deg, o.yaw_deg, o.rel_alt_m) for o in seen])
    assert values.mean(axis=0) == pytest.approx([0, -10, 97, 116], abs=0.5)
    assert values.std(axis=0) == pytest.approx([0.5, 0.5, 2, 3], rel=0.12)
    carried = np.corrcoef(values[1:, 3], values[:-1, 3])[0, 1]
    assert carried == pytest.approx(np.exp(-0.5) if correlation_s else 0, abs=0.1)


def test_scattered_shots_stay_within_the_part_named(flight):
    part = flight.scene.cropped(100, -100, 400)
    shots = list(scattered_shots(flight.scene, CAMERA, 8, 100, 45, within=part))
    for shot in shots:
        axis = shot.ned_from_camera[:, 0]
        for point_m in (shot.camera_ned_m, shot.camera_ned_m + axis * 100 / axis[2]):
            assert np.abs(point_m[:2] - (100, -100)).max() < 200
    assert np.ptp([shot.observation.yaw_deg for shot in shots]) > 180


def test_a_scene_with_no_room_for_the_view_is_refused(flight):
    with pytest.raises(ValueError, match="too small"):
        next(scattered_shots(flight.scene, CAMERA, 1, 500, 85))


@given(st.floats(0, 360), st.floats(1, 40), st.sampled_from([-30, -9, 12, 45]))
def test_half_a_turn_ends_a_diameter_to_that_side(course_deg, speed_mps, turn_rate_dps):
    route = Route.arc((5, -7), course_deg, speed_mps, 180 / abs(turn_rate_dps), turn_rate_dps)
    right = rotation_from_angles(0, 0, course_deg)[:2, 1]
    diameter_m = 2 * speed_mps / np.radians(turn_rate_dps)
    assert route.ne_m[-1] - (5, -7) == pytest.approx(diameter_m * right, abs=0.02)


def test_a_figure_of_eight_closes_within_its_radius():
    route = Route.figure_of_eight(np.array([50.0, 20.0]), 200, 20, 4 * np.pi * 100 / 20)
    assert route.ne_m[-1] == pytest.approx([50, 20], abs=1)
    assert (route.ne_m[:, 1].min(), route.ne_m[:, 1].max()) == pytest.approx((-180, 220), abs=1)


def test_legs_hover_climb_and_turn():
    legs = [Leg(5), Leg(10, climb_mps=2), Leg(5, 10), Leg(6, 10, 15), Leg(5, 10)]
    route = Route.from_legs((5, -7), 0, legs)
    after_s = {time_s: round(time_s / STEP_S) for time_s in (2, 10, 31)}
    assert route.duration_s == pytest.approx(31)
    assert route.ne_m[after_s[10]] == pytest.approx([5, -7])
    assert route.climbed_m[list(after_s.values())] == pytest.approx([0, 10, 20], abs=0.1)
    assert route.course_deg[-1] == pytest.approx(90, abs=0.1)
    assert (route.ne_m[-1] - route.ne_m[-2]) / STEP_S == pytest.approx([0, 10], abs=0.05)


def test_a_climb_shows_in_the_height_and_the_velocity(flight):
    route = Route.from_legs((0, 0), 0, [Leg(2, climb_mps=3)])
    shots = list(replace(flight, route=route, height_m=10))
    assert [shot.observation.rel_alt_m for shot in shots] == pytest.approx([10, 13, 16], abs=0.01)
    assert shots[1].velocity_ned_mps == pytest.approx([0, 0, -3], abs=0.01)


def rates_dps(seen):
    return np.array([seen.roll_rate_dps, seen.pitch_rate_dps, seen.yaw_rate_dps])


def test_body_rates_carry_one_stated_attitude_to_the_next(flight):
    errors = replace(PERFECT_SENSORS, planted=Calibration(pitch_deg=8, yaw_deg=-5))
    before, after = (s.observation for s in islice(replace(flight, rate_hz=20, errors=errors), 2))
    first, second = (
        rotation_from_angles(seen.roll_deg, seen.pitch_deg, seen.yaw_deg)
        for seen in (before, after)
    )
    turned_deg = Rotation.from_matrix(first.T @ second).as_rotvec(degrees=True)
    assert (rates_dps(before) + rates_dps(after)) / 2 == pytest.approx(20 * turned_deg, abs=0.05)


def test_a_gyro_keeps_its_bias_and_may_be_absent():
    errors, still = SensorErrors(gyro_sigma_dps=0.3, gyro_bias_sigma_dps=2), Observation(0, 9, 0, 0)
    gyro = SimulatedGyro(errors, np.random.default_rng(0))
    rates = np.array([rates_dps(gyro.with_rates(still, np.zeros(3))) for _ in range(500)])
    assert rates.std(axis=0) == pytest.approx([0.3] * 3, rel=0.1)
    assert np.linalg.norm(rates.mean(axis=0)) > 0.5
    absent = SimulatedGyro(replace(errors, rates_known=False), np.random.default_rng(0))
    assert absent.with_rates(still, np.ones(3)) == still


def test_grain_stays_on_the_ground_as_the_camera_moves(flight):
    plain = replace(flight.scene, terrain=None, heights=None)
    plain = replace(plain, ortho_bgr=np.full_like(plain.ortho_bgr, 120))
    down, height_m = rotation_from_angles(0, -90, 0), 4.0
    first, second = (
        render(plain, CAMERA, (0, east_m, -height_m), down, replace(IDEAL, grain=0.1))
        for east_m in (0, 10 * height_m / CAMERA.fx_px)
    )
    assert first.std() > 5
    assert difference(first[:, 10:], second[:, :-10]) < 0.2 * difference(first, second)
