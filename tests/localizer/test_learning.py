"""What a flight teaches of the mount and the delay, on simulated measurements."""

import math

import numpy as np
import pytest

from onloc_edge.geometry.attitude import rotation_from_angles, vector_between_rad
from onloc_edge.localizer.estimator import state as at
from onloc_edge.localizer.estimator.signatures import Signatures
from onloc_edge.localizer.estimator.state import State
from onloc_edge.localizer.sensors import Reading
from onloc_edge.localizer.timing.delay import Delay
from tests.localizer.measured import Autopilot, Course, Run, nees


@pytest.mark.parametrize("seed", range(3))
def test_admitting_a_fault_equals_having_allowed_for_it_all_along(seed):
    rng, columns, sigmas = np.random.default_rng(seed), np.array([0, 2]), np.array([3.0, 0.5])
    directions = rng.normal(size=(at.SIZE, 3))
    directions[at.ATTITUDE] = directions[at.KEY_ATTITUDE] = 0
    linear = np.flatnonzero(directions[:, 0])
    late, early = (State(np.eye(3), np.eye(3), np.zeros(2), 100.0) for _ in range(2))
    late.signatures = Signatures.of(directions)
    for column, sigma in zip(columns, sigmas, strict=True):
        early.add_noise_along(directions[:, column], sigma)
    for _ in range(5):
        jacobian, seen = np.zeros((4, at.SIZE)), rng.normal(size=4)
        jacobian[:, linear] = rng.normal(size=(4, len(linear)))
        for state in (late, early):
            state.relax(at.SLOPE, 0.7, 1.0)
            state.add_noise(at.POSITION, 2.0)
            state.update(jacobian, seen - jacobian @ state.values)
    late.admit(columns, sigmas)
    assert late.values == pytest.approx(early.values, abs=1e-8)
    assert late.covariance(slice(None)) == pytest.approx(early.covariance(slice(None)), abs=1e-8)


@pytest.mark.parametrize(
    "fault_deg",
    [lambda _: np.array([0, 8, 0]), lambda time_s: np.array([0, 0.5 * max(time_s - 10, 0), 0])],
    ids=["from the start", "drifting"],
)
@pytest.mark.parametrize("seed", range(2))
def test_a_wrong_pitch_is_taken_out_of_the_position(fault_deg, seed):
    *_, run = Run(Course(turn_dps=0), seed, fault_deg=fault_deg).place().frames(30)
    assert np.linalg.norm(run.position_error()[0]) < 6
    assert nees(*run.position_error()) < 16
    assert np.degrees(np.linalg.norm(run.estimator.state.values[at.MOUNT])) > 5


def learnt_delay(course, delay_s, seed, sensed=None, is_stated=False, rate_hz=10, stalled_s=0):
    rng, delay = np.random.default_rng(seed), Delay(is_stated)
    autopilot, before = Autopilot(rng), None
    delay.lengthen(stalled_s)
    for time_s in np.arange(0, 15 + stalled_s, 1 / rate_hz):
        delay.add_reading(autopilot.read(time_s, (sensed or course).pose(time_s)))
        shown = course.pose(time_s - delay_s).ned_from_camera
        turn_rad = None if before is None else vector_between_rad(np.eye(3), before.T @ shown)
        delay.add_turn(time_s, turn_rad)
        before = shown
    return delay


@pytest.mark.parametrize("delay_s", [0.0, 0.13, 0.45])
@pytest.mark.parametrize("is_stated", [False, True])
def test_rocking_shows_the_delay(delay_s, is_stated):
    delay = learnt_delay(Course(sway_deg=4), delay_s, 0, is_stated=is_stated)
    assert delay.delay_s == pytest.approx(delay_s, abs=0.03)
    assert delay.sigma_s < 0.03


@pytest.mark.parametrize("seed", range(2))
def test_a_steady_turn_leaves_the_delay_unknown(seed):
    delay = learnt_delay(Course(sway_deg=0), 0.3, seed)
    assert abs(delay.delay_s - 0.3) < 2 * delay.sigma_s


@pytest.mark.parametrize(("sway_deg", "delay_s"), [(4, 0.2), (4, 17.0), (0, 17.0)])
def test_turns_tell_a_long_stall_from_an_aircraft_that_stood_still(sway_deg, delay_s):
    delay = learnt_delay(Course(sway_deg=sway_deg), delay_s, 0, rate_hz=5, stalled_s=17)
    assert delay.delay_s == pytest.approx(delay_s, abs=0.05)


@pytest.mark.parametrize("false_dps", [1.2, 1.5])
@pytest.mark.parametrize("starts_s", [1.0, 2.0])
def test_odometrys_false_turn_low_in_a_climb_is_no_late_video(false_dps, starts_s):
    """The aircraft leans ever more slowly, so later pictures fit the early readings better."""
    delay = Delay(is_stated=False)
    for time_s in np.arange(0, 20, 0.1):
        rates_rps = np.radians([0, 0.3 + 0.4 * math.exp(-time_s / 5), 0])
        attitude = rotation_from_angles(0, -45, 0)
        delay.add_reading(Reading(time_s, attitude, True, 1, 1, 50, rates_camera_rps=rates_rps))
        false_rps = np.radians([0, false_dps * math.exp(-time_s / 5), 0])
        delay.add_turn(time_s, 0.1 * (rates_rps + false_rps) if time_s > starts_s else None)
        assert delay.delay_s < 0.5


def test_sensors_that_miss_the_rocking_teach_no_delay():
    still = Course(sway_deg=0, turn_dps=0)
    assert learnt_delay(Course(sway_deg=4, turn_dps=0), 0.0, 0, sensed=still).delay_s == 0


@pytest.mark.parametrize("is_stated", [False, True])
def test_late_video_may_still_be_late_after_a_reopening(is_stated):
    delay = learnt_delay(Course(sway_deg=4), 3.0, 0, is_stated=is_stated)
    delay.doubt(0.0)
    delay.catch_up(0.0)
    assert (delay.delay_s, delay.sigma_s) == pytest.approx((0, 1.5), abs=0.05)


@pytest.mark.parametrize(("measured_s", "sigma_s"), [(1.1, 1.0), (0.2, 0.1)])
def test_a_backlog_is_remembered_until_a_reopening_has_cleared_it(measured_s, sigma_s):
    delay = Delay(is_stated=False)
    delay.doubt(2.0)
    delay.delay_s, delay.sigma_s = measured_s, 0.05
    delay.doubt(0.0)
    assert delay.sigma_s == pytest.approx(sigma_s)


def test_a_reading_is_taken_at_the_exposure():
    delay = Delay(is_stated=False)
    for time_s in (0.0, 0.5, 1.0):
        attitude = rotation_from_angles(0, -45, 20 * time_s)
        delay.add_reading(Reading(time_s, attitude, True, 1.0, 1.0, 100 + time_s))
    delay.lengthen(0.3)
    exposed = delay.reading_at(1.0)
    assert exposed.ned_from_camera == pytest.approx(rotation_from_angles(0, -45, 14))
    assert math.isclose(exposed.rel_alt_m, 100.7)
