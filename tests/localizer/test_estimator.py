"""The estimator on simulated measurements: is it right, and as sure as it should be?"""

import math
from dataclasses import replace

import numpy as np
import pytest

from onloc_edge.localizer.measurement import Correspondences
from onloc_edge.localizer.verdict import worst_sigma
from tests.localizer.measured import PEAK_SIGMA_M, Course, Run, nees

COURSES = {
    "circle": Course(),
    "circle at nadir": Course(pitch_deg=-90),
    "slow line": Course(speed_mps=8, turn_dps=0),
}
# Errors are correlated over a whole run, so six runs give a mean NEES to about 40 %.
SEEDS, MAX_NEES = range(6), 2.0
# A sigma three times the error is of little use to an autopilot.
MIN_NEES = 1 / 9


def unmatched(matches):
    return None


def mean_squares(runs, duration_s, **options):
    """NEES of the position, the velocity and the attitude, and the NIS of the telemetry."""
    squares = [
        [
            nees(*run.position_error()),
            nees(*run.velocity_error()),
            nees(*run.attitude_error()),
            run.estimator.telemetry_nis,
        ]
        for each in runs
        for run in each.frames(duration_s, **options)
    ]
    return dict(zip(("position", "velocity", "attitude", "nis"), np.mean(squares, 0), strict=True))


def assert_consistent(squares):
    assert 0.7 < squares.pop("nis") < 1.3
    assert {name: mean for name, mean in squares.items() if not MIN_NEES < mean < MAX_NEES} == {}


@pytest.mark.parametrize("course", COURSES)
def test_on_the_map_the_covariance_is_honest(course):
    assert_consistent(mean_squares([Run(COURSES[course], seed).place() for seed in SEEDS], 40))


def test_on_odometry_alone_the_covariance_is_honest():
    runs = [Run(Course(), seed).place() for seed in SEEDS]
    assert_consistent(mean_squares(runs, 30, matched=unmatched))


def test_the_map_teaches_odometry_its_scale_and_heading():
    errors_mps = [
        np.linalg.norm(run.velocity_error()[0])
        for seed in SEEDS[:3]
        for run in Run(Course(), seed, rate_hz=2).place().frames(30)
        if run.time_s > 15
    ]
    # At first the unit is 6 % out and the compass 4°, which is 1 m/s.
    assert np.sqrt(np.mean(np.square(errors_mps))) < 0.3


@pytest.mark.parametrize("pitch_deg", [-45, -90])
def test_a_long_hover_neither_drifts_nor_grows_sure(pitch_deg):
    run = Run(Course(speed_mps=0, turn_dps=0, pitch_deg=pitch_deg), seed=0, rate_hz=2).place()
    errors_m, covariances = zip(*(each.position_error() for each in run.frames(300)), strict=True)
    assert np.linalg.norm(errors_m - errors_m[0], axis=1).max() < 2
    assert worst_sigma(covariances[-1]) > 0.7 * worst_sigma(covariances[0])
    assert np.linalg.norm(errors_m[-1]) < 2.45 * worst_sigma(covariances[-1])


@pytest.mark.parametrize("rate_hz", [1, 10])
@pytest.mark.parametrize("roof_m", [0, 15, 20])
def test_odometry_that_starts_again_over_roofs_does_not_take_them_for_the_ground(roof_m, rate_hz):
    """From 40 m, that would double the speed."""
    squares = []
    for seed in SEEDS:
        run = Run(Course(8, 0, height_m=40), seed, rate_hz).place()
        list(run.frames(5))
        run.lose_track(roof_m)
        before_m, before_m2 = run.position_error()
        *_, run = run.frames(4, unmatched)
        after_m, after_m2 = run.position_error()
        squares.append(
            (nees(after_m - before_m, after_m2 - before_m2), nees(*run.velocity_error()))
        )
    assert np.mean(squares, axis=0).max() < MAX_NEES


@pytest.mark.parametrize("slip", [0.6, 1.6])
def test_a_unit_that_may_have_slipped_keeps_the_speed(slip):
    run = Run(Course(12, 0), seed=0, rate_hz=10).place()
    list(run.frames(5))
    reading, motion = run.measure()
    slipped = replace(motion.velocity, per_s=slip * motion.velocity.per_s)
    run.motion = replace(
        motion, velocity=slipped, is_key_new=True, scale_variance=math.log(slip) ** 2
    )
    run.estimator.advance(reading, run.motion, rate_dps=0.0)
    assert np.linalg.norm(run.velocity_error()[0]) < 1.5


def test_one_road_says_nothing_along_itself():
    """The road runs north under the camera, and every match has slid 20 m along it."""
    blind, guided = (Run(Course(turn_dps=0, pitch_deg=-90), seed=0).place() for _ in range(2))

    def road(matches):
        ne_m = np.outer(guided.truth.camera_ned_m[0] + np.linspace(-30, 30, 9), [1, 0])
        slid_ne_m, across = ne_m + np.array([20, 0]), np.diag([0, 1 / PEAK_SIGMA_M])
        return Correspondences(matches.pose, guided.truth.rays_to(ne_m), slid_ne_m, across)

    list(blind.frames(30, unmatched))
    list(guided.frames(30, road))
    (blind_m, blind_m2), (guided_m, guided_m2) = blind.position_error(), guided.position_error()
    assert math.sqrt(guided_m2[0, 0] / blind_m2[0, 0]) > 0.8
    assert abs(guided_m[0] - blind_m[0]) < math.sqrt(blind_m2[0, 0])
    assert math.sqrt(guided_m2[1, 1] / blind_m2[1, 1]) < 0.5
    assert abs(guided_m[1]) < 2.45 * math.sqrt(guided_m2[1, 1])


@pytest.mark.parametrize("pitch_deg", [-45, -90])
@pytest.mark.parametrize("axis", [0, 1], ids=["roll", "pitch"])
def test_the_position_does_not_follow_a_swinging_tilt(pitch_deg, axis):
    """Without GNSS the autopilot's tilt follows our position, so this is the gain of a loop."""
    course, swing_deg, swing_rps = Course(8, 0, pitch_deg), 2.0, 2 * math.pi / 15

    def swing(time_s):
        return swing_deg * math.sin(swing_rps * time_s) * np.eye(3)[axis]

    steady, swung = (Run(course, 0, fault_deg=each).place().frames(45) for each in (None, swing))
    in_step_m = [
        (one.position_error()[0] - other.position_error()[0]) * np.exp(1j * swing_rps * one.time_s)
        for one, other in zip(swung, steady, strict=True)
    ]
    amplitude_m = 2 * np.linalg.norm(np.mean(in_step_m, axis=0))
    assert amplitude_m < 0.5 * course.height_m * math.radians(swing_deg)


@pytest.mark.parametrize("step_deg", [10, 40, 180])
def test_a_step_of_the_compass_does_not_turn_the_velocity(step_deg):
    def step(time_s):
        return np.array([0, 0, step_deg * (time_s > 5)])

    steady, stepped = (
        Run(Course(), 0, fault_deg=each).place().frames(25, unmatched) for each in (None, step)
    )
    changes_mps = [
        np.linalg.norm(one.velocity_error()[0] - other.velocity_error()[0])
        for one, other in zip(stepped, steady, strict=True)
    ]
    assert max(changes_mps) < Course().speed_mps * math.radians(1)


def test_a_copy_teaches_the_original_nothing():
    run = Run(Course(), seed=0).place()
    original, covariance = run.estimator, run.estimator.covariance_ne_m2
    position_ne_m, run.estimator = original.position_ne_m, original.copy()
    list(run.frames(3))
    assert np.array_equal(original.position_ne_m, position_ne_m)
    assert np.array_equal(original.covariance_ne_m2, covariance)
