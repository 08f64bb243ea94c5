"""Each hand-written Jacobian against central differences, at seeded points that are not special."""

from dataclasses import replace

import numpy as np
import pytest

from onloc_edge.geometry.attitude import (
    rotation_from_angles,
    rotation_from_vector,
)
from onloc_edge.localizer import measurement
from onloc_edge.localizer.estimator import ground, telemetry, travel
from onloc_edge.localizer.estimator import state as at
from onloc_edge.localizer.estimator.state import State
from onloc_edge.localizer.odometry import structure
from onloc_edge.localizer.odometry.motion import Lens
from onloc_edge.localizer.sensors import Reading

STEP = 1e-4


@pytest.fixture(params=[-90, -60, -40], ids="pitch {}".format)
def pitch_deg(request):
    return request.param


@pytest.fixture
def rng(pitch_deg):
    return np.random.default_rng(-pitch_deg)


@pytest.fixture
def state(rng, pitch_deg):
    attitude = rotation_from_angles(rng.normal(0, 5), pitch_deg, rng.uniform(0, 360))
    key = rotation_from_vector(rng.normal(0, 0.1, 3)) @ attitude
    values = rng.normal(0, 0.02, at.SIZE)
    values[at.ATTITUDE] = values[at.KEY_ATTITUDE] = 0
    values[at.PLACE] = rng.normal([300, -200, -100], 10)
    values[at.KEY_PLACE] = rng.normal(values[at.PLACE], 4)
    values[[at.SCALE, at.GROUND]] = 0.3, 7
    pivot_ne_m = values[at.POSITION] + 100 * attitude[:2, 0] / attitude[2, 0]
    return State(attitude, key, pivot_ne_m, 93, lens=Lens(0.03, 0.02, 0, 0, 1), values=values)


def numerical(function, size):
    """(..., size) derivatives of a function of a change."""
    columns = [(function(step) - function(-step)) / (2 * STEP) for step in STEP * np.eye(size)]
    return np.stack(columns, axis=-1)


def by_state(function, state):
    def after(change):
        changed = state.copy()
        changed.correct(change)
        return function(changed)

    return numerical(after, at.SIZE)


def close_to(expected):
    return pytest.approx(expected, rel=1e-5, abs=1e-5)


def rays(rng, count=12):
    return np.column_stack([np.ones(count), rng.uniform(-0.4, 0.4, (count, 2))])


def test_land(state, rng):
    pose, rays_camera = ground.true_pose(state), rays(rng)
    relief = measurement.Relief(rng.normal(0, 5, 12), rng.normal(0, 50, (12, 2)))

    def landed_ne_m(change):
        return measurement.land(measurement.changed(pose, change), rays_camera, relief)[0]

    jacobian = measurement.land(pose, rays_camera, relief)[1]
    assert jacobian == close_to(numerical(landed_ne_m, measurement.POSE_SIZE))


def test_a_ray_to_the_ground_lands_where_it_was_aimed(state, rng):
    pose = ground.true_pose(state)
    map_ne_m = rng.normal(pose.pivot_ne_m, 25, (12, 2))
    matches = measurement.Correspondences(pose, pose.rays_to(map_ne_m), map_ne_m, np.eye(2))
    assert np.abs(matches.linearised()[0]).max() < 0.02


def test_the_change_between_two_poses_undoes_a_change(state, rng):
    pose, change = ground.true_pose(state), rng.normal(0, 0.1, measurement.POSE_SIZE)
    assert measurement.change_between(pose, measurement.changed(pose, change)) == close_to(change)


@pytest.mark.parametrize("distortion", [0.0, -0.03])
def test_project(rng, distortion):
    lens, (key_rps, rates_rps) = np.array([0.04, distortion, 0.0]), rng.normal(0, 0.3, (2, 3))
    known = structure.Structure(
        rays(rng)[:, 1:], rng.normal(4.6, 0.1, 12), lens, np.eye(15), key_rps
    )
    step = structure.Step(rng.normal(0, 5, 3), rotation_from_vector(rng.normal(0, 0.05, 3)))

    def projected(change):
        # A corner depends on its own depth alone, so one change of them all gives that column.
        moved = structure.changed(known, step, np.pad(change, (0, 11), "edge"))
        return structure.project(*moved, rates_rps)[0]

    # Three rounds invert the distortion nearly, and the Jacobian is of the exact inverse.
    jacobian = structure.project(known, step, rates_rps)[1]
    assert jacobian == pytest.approx(numerical(projected, 10), abs=1e-4)


def test_in_metres(state, rng):
    vectors = rng.normal(0, 10, (5, 3))
    expected = by_state(lambda s: travel.in_metres(s, s.ned_from_camera, vectors)[0], state)
    jacobian = np.zeros_like(expected)
    jacobian[..., np.r_[at.ATTITUDE, at.SCALE, at.FOCAL]] = travel.in_metres(
        state, state.ned_from_camera, vectors
    )[1]
    assert jacobian == close_to(expected)


def test_step_from_key(state, rng):
    step = structure.Step(rng.normal(0, 5, 3), rotation_from_vector(rng.normal(0, 0.05, 3)))
    stepped = state.copy()
    jacobian = travel.step_from_key(stepped, step, depth=80)

    def values_after(changed):
        travel.step_from_key(changed, step, depth=80)
        values = changed.values.copy()
        values[at.ATTITUDE] = small_turn(stepped.ned_from_camera, changed.ned_from_camera)
        values[at.KEY_ATTITUDE] = small_turn(stepped.ned_from_key, changed.ned_from_key)
        return values

    assert jacobian == close_to(by_state(values_after, state))


def small_turn(before, after):
    """OpenCV rounds a turn of under 1e-5 radians to none."""
    change = after @ before.T
    return (change - change.T)[[2, 0, 1], [1, 2, 0]] / 2


@pytest.mark.parametrize(("error_deg", "tolerance"), [(0, 1e-5), (1, 0.04)])
def test_telemetry(state, error_deg, tolerance):
    """It is taken at no error of tilt or mount, so is out by about their size in radians."""
    state.values[at.TILT_ERROR] = state.values[at.MOUNT] = np.radians(error_deg)
    compass_deg = np.degrees(state.values[at.COMPASS_ERROR] + state.values[at.COMPASS_BIAS]) + 1.5
    stated = rotation_from_angles(0, 0, compass_deg) @ state.ned_from_camera
    # A little off level, clear of the rounding of small turns.
    stated = rotation_from_vector(np.array([1e-3, 0, 0]) * bool(error_deg)) @ stated
    reading = Reading(0, stated, True, 1, 1, 100)
    expected = -by_state(lambda s: telemetry.innovations(s, reading, 1.5)[1], state)
    jacobian = telemetry.innovations(state, reading, 1.5)[0]
    assert jacobian == pytest.approx(expected, abs=tolerance)


def test_pose_on_map(state):
    """It leaves out that the view's errors, half a percent or so, scale with the pose itself."""
    state.values[at.VIEW_ERRORS] = 0
    pose, jacobian = ground.pose_on_map(state)
    expected = by_state(lambda s: measurement.change_between(pose, ground.pose_on_map(s)[0]), state)
    assert jacobian == close_to(expected)


@pytest.mark.parametrize("error", [at.VIEW_TURN, at.VIEW_FOCAL], ids=["turn", "focal"])
def test_a_views_turn_and_perspective_leave_its_middle_in_place(state, error):
    state.values[at.VIEW_ERRORS] = 0
    pose, jacobian = ground.pose_on_map(state)
    middle_ne_m = pose.pivot_ne_m[None]
    relief = measurement.Relief(np.zeros(1), np.zeros((1, 2)))
    by_pose = measurement.land(pose, pose.rays_to(middle_ne_m), relief)[1]
    assert np.abs(by_pose @ jacobian[:, error]).max() < 0.01


def test_heights_over_ground(state, rng):
    """It leaves out that a point which moves sideways is over another part of a slope."""
    points = 70 * rays(rng)
    level = replace(state, values=state.values.copy())
    level.values[at.SLOPE] = 0
    expected = by_state(lambda s: ground.heights_over_ground(s, points)[0], level)
    assert ground.heights_over_ground(level, points)[1] == close_to(expected)

    left_out = ground.heights_over_ground(state, points)[1] - by_state(
        lambda s: ground.heights_over_ground(s, points)[0], state
    )
    slope = np.linalg.norm(state.values[at.SLOPE])
    assert np.abs(left_out).max() < slope * np.abs(expected).max() * 2
