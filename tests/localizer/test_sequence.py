from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyproj
import pytest

from onloc_edge.localizer.verdict import Gate, Status
from onloc_edge.simulation.sensors import PERFECT_SENSORS, SensorErrors
from tests.hard_cases import HARD_CONDITIONS
from tests.localizer.world import CAMERA, START_NE_M, error_m, fly, locate, town, velocity_error_mps


@pytest.fixture(scope="module")
def cruise():
    return fly(12)


@pytest.fixture(scope="module")
def half_area(area_of):
    """Ends a few seconds ahead of where `leaving` first looks."""
    return area_of(town().cropped(-200, -180, 400))


@pytest.fixture(scope="module")
def leaving():
    return fly(22, speed_mps=15, rate_hz=1, start=(-230, -200))


def statuses(verdicts):
    return [verdict.status for verdict in verdicts]


@pytest.mark.parametrize("changes", [{}, {"yaw_deg": None}], ids=["compass", "no compass"])
def test_after_a_lock_frames_are_tracked_and_carry_a_velocity(localizer_on, cruise, changes):
    verdicts = locate(localizer_on(), cruise, **changes)
    assert set(statuses(verdicts)) == {Status.FIX}
    assert max(map(error_m, verdicts, cruise)) < 5
    assert [verdict.match.candidate_rank is None for verdict in verdicts] == [False] + [True] * 11
    assert max(map(velocity_error_mps, verdicts[1:], cruise[1:])) < 1


def test_a_reversed_compass_never_reverses_the_velocity_of_a_fix(localizer_on):
    shots = fly(4, errors=SensorErrors(yaw_bias_deg=180))
    localizer = localizer_on()
    # Too fast to match, so the first fix finds a motion that was measured by the compass.
    locate(localizer, shots[:1], angular_rate_dps=121)
    verdicts = locate(localizer, shots[1:])
    assert set(statuses(verdicts)) == {Status.FIX}
    assert max(map(velocity_error_mps, verdicts, shots[1:])) < 1.5


def test_distortion_that_the_lens_file_lacks_is_learnt_in_level_flight_at_nadir(localizer_on):
    barrel = replace(CAMERA, distortion=(-0.06, 0, 0, 0, 0))
    shots = fly(36, camera=barrel, off_nadir_deg=0, rate_hz=1, errors=PERFECT_SENSORS)
    verdicts = locate(localizer_on(), shots)
    assert max(map(error_m, verdicts[-10:], shots[-10:])) < 1.0
    assert np.mean(list(map(velocity_error_mps, verdicts[-10:], shots[-10:]))) < 0.15


def test_the_velocitys_sigma_covers_timestamps_that_jitter(localizer_on):
    shots = fly(30, speed_mps=15, rate_hz=5, errors=SensorErrors(jitter_s=0.04))
    pairs = list(zip(locate(localizer_on(), shots), shots, strict=True))[8:]
    in_sigmas = [velocity_error_mps(*pair) / pair[0].velocity.sigma_mps for pair in pairs]
    assert 0.6 < np.sqrt(np.mean(np.square(in_sigmas))) < 1.4


def test_velocity_needs_no_map_and_survives_a_large_step(localizer_on):
    shots = fly(2, scene=town(2), height_m=60, speed_mps=14, rate_hz=1)
    verdict = locate(localizer_on(), shots)[1]
    assert verdict.position is None
    assert velocity_error_mps(verdict, shots[1]) < min(2, 2.45 * verdict.velocity.sigma_mps)


@pytest.mark.parametrize("limited", ["time", "sigma"])
def test_off_the_map_odometry_grows_less_sure_and_then_stops(
    localizer_on, half_area, leaving, limited
):
    limit = {"odometry_max_s": 4}
    if limited == "sigma":
        free = [verdict for verdict in locate(localizer_on(half_area), leaving) if verdict.refusal]
        limit = {"odometry_max_sigma_m": np.mean([each.position.sigma_m for each in free[2:4]])}
    verdicts = locate(localizer_on(half_area, **limit), leaving)
    bridged = [pair for pair in zip(verdicts, leaving, strict=True) if pair[0].refusal]
    sigmas_m = [verdict.position.sigma_m for verdict, _ in bridged]
    assert 2 <= len(bridged) <= 4
    assert all(before < after for before, after in pairwise(sigmas_m))
    assert all(error_m(*pair) < 2.45 * pair[0].position.sigma_m for pair in bridged)
    assert verdicts[-1].position is None
    assert verdicts[-1].test_ratios[Gate.SIGMA if limited == "sigma" else Gate.FIX_AGE] > 1


def test_a_position_is_a_fix_for_half_a_second_after_a_match(localizer_on):
    first, *later = fly(8, rate_hz=7)
    localizer = localizer_on()
    assert locate(localizer, [first])[0].match is not None
    # Too fast to match.
    verdicts = locate(localizer, later, angular_rate_dps=121)
    assert statuses(verdicts) == [Status.FIX] * 3 + [Status.ODOMETRY] * 4
    assert not any(verdict.match for verdict in verdicts)
    assert verdicts[-1].refusal is Status.TURNING_TOO_FAST
    assert verdicts[-1].test_ratios[Gate.TURN_RATE] > 1


def test_velocity_and_heading_are_on_true_north_far_from_the_planes_origin(localizer_on, area_of):
    near, east_m = town(), 212_000.0
    moved = replace(near.grid, left_east_m=near.grid.left_east_m + east_m)
    far = replace(near, grid=moved, heights=None)
    start = (START_NE_M[0], START_NE_M[1] + east_m)
    assert far.plane.convergence_deg(*start) == pytest.approx(1.6, abs=0.05)
    shots = fly(12, scene=far, start=start, errors=PERFECT_SENSORS)
    verdicts = locate(localizer_on(area_of(far)), shots)

    first, last = shots[0], shots[-1]
    geodesic = pyproj.Geod(ellps="WGS84")
    course_deg = geodesic.inv(first.lon_deg, first.lat_deg, last.lon_deg, last.lat_deg)[0]
    total_mps = sum(each.velocity.north_mps + 1j * each.velocity.east_mps for each in verdicts[1:])
    assert np.angle(total_mps, deg=True) == pytest.approx(course_deg, abs=0.4)
    assert verdicts[-1].match.yaw_deg == pytest.approx(last.observation.yaw_deg, abs=0.4)
    assert max(map(error_m, verdicts, shots)) < 5


def test_a_hover_is_not_a_frozen_camera(localizer_on):
    shots = fly(4, speed_mps=0, sway_deg=0)
    verdicts = locate(localizer_on(), shots)
    assert set(statuses(verdicts)) == {Status.FIX}
    assert velocity_error_mps(verdicts[-1], shots[-1]) < 0.2


def test_cloud_gives_no_position_and_the_lock_returns_after_it(localizer_on):
    shots = fly(8, rate_hz=1, spell=(3, 6, HARD_CONDITIONS["cloud"]))
    verdicts = locate(localizer_on(), shots)
    assert not any(verdict.position for verdict in verdicts[3:6])
    assert error_m(verdicts[-1], shots[-1]) < 5


@pytest.mark.parametrize("noise", [3, 8])
def test_a_cameras_noise_is_not_taken_for_motion(localizer_on, cruise, noise):
    rng = np.random.default_rng(noise)
    blank = [
        replace(shot, frame_bgr=rng.normal(180, noise, shot.frame_bgr.shape).astype(np.uint8))
        for shot in cruise[3:]
    ]
    verdicts = locate(localizer_on(), cruise[:3] + blank)
    assert verdicts[2].position and not any(verdict.position for verdict in verdicts[3:])
    assert all(verdict.test_ratios.get(Gate.TRACKS, 2) > 1 for verdict in verdicts[3:])


def test_sigma_grows_in_a_turn_whose_steps_are_within_the_compass_noise(localizer_on):
    errors, timed = SensorErrors(yaw_sigma_deg=0), {"calibration": {"delay_s": 0}}
    straight, turning = (
        locate(localizer_on(**timed), fly(4, rate_hz=10, errors=errors, turn_dps=rate))[-1]
        for rate in (0, 35)
    )
    # Across the line of sight, since along it a first fix allows for a wrong lens too.
    straight_m, turning_m = (
        np.sqrt(np.linalg.eigvalsh(each.position.covariance_ne_m2)[0])
        for each in (straight, turning)
    )
    assert turning_m > 1.4 * straight_m


def test_a_jump_is_refused_until_the_aircraft_could_have_flown_it(localizer_on, cruise):
    localizer, (elsewhere, again) = localizer_on(), fly(2, start=(0, 50), speed_mps=0)
    locate(localizer, cruise[:2])
    assert statuses(locate(localizer, [elsewhere], time_s=2.5)) == [Status.IMPLAUSIBLE_MOTION]
    (later,) = locate(localizer, [again], time_s=40.0)
    assert error_m(later, again) < 5


def test_near_the_ground_odometry_goes_on_from_the_anchor_for_its_own_limit(localizer_on):
    errors = SensorErrors(height_sigma_m=0.1)
    shots = fly(8, height_m=15, speed_mps=2, errors=errors, scene=replace(town(), heights=None))
    localizer = localizer_on(odometry_max_s=1, low_odometry_max_s=2.6)
    locate(localizer, shots[:1])
    localizer.anchor(shots[0].lat_deg, shots[0].lon_deg, 0.5, time_s=0)
    verdicts = locate(localizer, shots[1:])
    assert statuses(verdicts) == [Status.ODOMETRY] * 5 + [Status.TOO_LOW] * 2
    assert error_m(verdicts[4], shots[5]) < 1


def test_time_that_runs_backwards_starts_afresh(localizer_on, cruise):
    verdicts = locate(localizer_on(), [cruise[5], cruise[6], cruise[0]])
    assert verdicts[-1].velocity is None
    assert error_m(verdicts[-1], cruise[0]) < 5


def test_an_exact_anchor_gives_a_finite_sigma_that_leaves_out_the_maps(localizer_on):
    shots = fly(3, height_m=15, speed_mps=0, errors=PERFECT_SENSORS)
    localizer = localizer_on(map_sigma_m=5)
    locate(localizer, shots[:1])
    localizer.anchor(shots[1].lat_deg, shots[1].lon_deg, 0.0, time_s=0.5)
    assert all(0 <= verdict.position.sigma_m < 1 for verdict in locate(localizer, shots[1:]))
