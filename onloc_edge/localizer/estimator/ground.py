"""The ground in view. What is wrong with it changes with the ground covered, not with time."""

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from onloc_edge.localizer import measurement
from onloc_edge.localizer.estimator import state as at
from onloc_edge.localizer.estimator.state import State
from onloc_edge.localizer.estimator.travel import DISTORTION_PER_BEND, in_metres
from onloc_edge.localizer.odometry.bundle import TRIANGULATED_SIGMA
from onloc_edge.localizer.odometry.motion import Motion
from onloc_edge.localizer.pose import Pose

# Ground that the area knows nothing of slopes by a few percent; a DEM leaves much less unknown.
_SLOPE_SIGMA_UNMAPPED, _SLOPE_SIGMA_MAPPED = 0.04, 0.015
# From one view to the next the surface steps by this share of the height: woods, roofs, banks.
_STEP_SHARE_UNMAPPED, _STEP_SHARE_MAPPED = 0.05, 0.04
# After this far the surface has forgotten its height over take-off level, or over the DEM.
_MEMORY_UNMAPPED_M, _MEMORY_MAPPED_M = 2000.0, 300.0
# Leaning roofs, shadows and rebuilding misplace a whole view: by a share of the camera's height,
# by a turn in radians, by a false focal scale, and by a stretch.
_VIEW_SHIFT_SHARE, _VIEW_TURN_RAD, _VIEW_FOCAL, _VIEW_STRETCH = 0.008, 0.004, 0.01, 0.007
# Fewer triangulated corners than this need not include any on the ground.
_MIN_TRIANGULATED = 12
# The ground is the level that the lowest quarter of the corners reach. Those within this share of
# the height of it lie on it.
_GROUND_PERCENTILE, _ON_GROUND_SHARE = 25, 0.025
# Over one whole view, the corners' ground differs from the matched ground by these.
_SURFACE_HEIGHT_SHARE, _SURFACE_SLOPE_SIGMA = 0.025, 0.04
# Among tall buildings, this share of the views that the map does not match show no ground at all.
# Their lowest corners stand up to this high.
_HIDDEN_GROUND_SHARE, _TALLEST_ROOF_M = 0.4, 30.0
# Nothing is flown over that reaches higher than this leaves.
_LEAST_CORNER_SHARE = 0.3
# The ground below a rangefinder differs from the ground in view by this share of the height.
_RANGE_SHARE = 0.1
# A surface that is out by more than this is a roof or a fault, and counts for less.
_OUTLIER_SIGMAS = 3.0


def true_pose(state: State) -> Pose:
    """The camera over the estimated ground, which a pose takes to lie at the area's own height."""
    values = state.values
    return Pose(
        values[at.PLACE] + [0.0, 0.0, values[at.GROUND]],
        state.ned_from_camera,
        state.terrain,
        state.pivot_ne_m,
        tuple(values[at.SLOPE]),
        math.exp(values[at.FOCAL]),
        (state.lens.distortion if state.lens else 0.0) + DISTORTION_PER_BEND * values[at.BEND],
    )


def pose_on_map(state: State) -> tuple[Pose, np.ndarray]:
    """The pose that a match should find, view's errors and all, and its (9, SIZE) Jacobian."""
    pose = true_pose(state)
    from_pivot_m = pose.camera_ned_m - pose.ground_ned_m(pose.pivot_ne_m)
    forward = pose.ned_from_camera[:, 0]
    jacobian = np.zeros((measurement.POSE_SIZE, at.SIZE))
    jacobian[:6, at.POSE] = np.eye(6)
    jacobian[measurement.DOWN, at.GROUND] = jacobian[measurement.FOCAL, at.FOCAL] = 1
    jacobian[measurement.SLOPE, at.SLOPE] = jacobian[measurement.POSITION, at.VIEW_SHIFT] = np.eye(
        2
    )
    # The turn and the perspective both leave the middle of the view where it is.
    jacobian[[0, 1, measurement.HEADING], at.VIEW_TURN] = -from_pivot_m[1], from_pivot_m[0], 1
    jacobian[[0, 1, 2, measurement.FOCAL], at.VIEW_FOCAL] = *forward * (forward @ from_pivot_m), 1
    error = jacobian[:, at.VIEW_ERRORS] @ state.values[at.VIEW_ERRORS]
    return measurement.changed(pose, error), jacobian


def stretching(state: State, matches: measurement.Correspondences) -> np.ndarray:
    """The (2 N, 2) Jacobian of the matches' misses, in sigmas, by the view's stretch and shear."""
    north_m, east_m = (matches.map_ne_m - state.pivot_ne_m).T
    moves_m = np.array([[north_m, east_m], [-east_m, north_m]]).transpose(2, 0, 1)
    return (matches.whiten @ moves_m).reshape(-1, 2)


def renew(state: State, new_share: float, height_m: float) -> None:
    """This share of a view is new ground, with errors of its own. Infinity starts them afresh."""
    kept = math.exp(-new_share)
    state.relax(at.SLOPE, kept, _SLOPE_SIGMA_MAPPED if state.terrain else _SLOPE_SIGMA_UNMAPPED)
    state.relax(at.VIEW_SHIFT, kept, _VIEW_SHIFT_SHARE * height_m)
    state.relax(at.VIEW_TURN, kept, _VIEW_TURN_RAD)
    state.relax(at.VIEW_FOCAL, kept, _VIEW_FOCAL)
    state.relax(at.VIEW_STRETCH, kept, _VIEW_STRETCH)


def move_pivot(state: State, pivot_ne_m: np.ndarray, new_share: float) -> None:
    """Take the ground's height and slope at a new middle of the view."""
    moved_m, height_m = pivot_ne_m - state.pivot_ne_m, state.pivot_height_m
    memory_m = _MEMORY_MAPPED_M if state.terrain else _MEMORY_UNMAPPED_M
    jacobian = np.eye(at.SIZE)
    jacobian[at.GROUND, at.GROUND] = math.exp(-np.linalg.norm(moved_m) / memory_m)
    # A slope says nothing of the ground beyond the view in which it was seen.
    jacobian[at.GROUND, at.SLOPE] = moved_m / max(new_share, 1.0)
    state.values[at.GROUND] = jacobian[at.GROUND] @ state.values
    jacobian[at.GROUND, at.SCALE] = jacobian[at.GROUND, at.SLOPE] @ state.values[at.SLOPE]
    state.transform(jacobian)
    step_share = _STEP_SHARE_MAPPED if state.terrain else _STEP_SHARE_UNMAPPED
    state.add_noise(at.GROUND, (step_share * height_m) ** 2 * new_share)
    state.pivot_ne_m = pivot_ne_m
    state.pivot_height_m = true_pose(state).height_m
    renew(state, new_share, state.pivot_height_m)


def heights_over_ground(
    state: State, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For odometry's (N, 3) points: heights, their Jacobian, and their places from the pivot."""
    pose = true_pose(state)
    offsets_m, by = in_metres(state, state.ned_from_camera, points)
    ned_m = pose.camera_ned_m + offsets_m
    from_pivot_m = ned_m[:, :2] - pose.pivot_ne_m
    jacobian = np.zeros((len(points), at.SIZE))
    jacobian[:, [at.DOWN, at.GROUND]], jacobian[:, at.SLOPE] = -1, -from_pivot_m
    jacobian[:, at.ATTITUDE], jacobian[:, [at.SCALE, at.FOCAL]] = -by[:, 2, :3], -by[:, 2, 3:]
    return -ned_m[:, 2] - pose.elevation_m(ned_m[:, :2]), jacobian, from_pivot_m


def corner_share(state: State, motion: Motion) -> float:
    """How far down the corners lie on the whole, as a share of the height over the ground."""
    drops_m = in_metres(state, state.ned_from_camera, motion.points)[0][:, 2]
    share = np.exp(np.log(np.maximum(drops_m, 0.1)).mean()) / true_pose(state).height_m
    return float(np.clip(share, _LEAST_CORNER_SHARE, 1.0))


def see_surface(state: State, motion: Motion, new_share: float) -> None:
    """The lowest corners mostly lie on the ground, which ties odometry's scale to the height."""
    points = motion.points[motion.depth_sigmas < TRIANGULATED_SIGMA]
    if len(points) < _MIN_TRIANGULATED:
        return
    heights_m, _, from_pivot_m = heights_over_ground(state, points)
    # Linearised on the estimated ground, or a view of roofs would seem to reveal the scale.
    drops_m = np.maximum(in_metres(state, state.ned_from_camera, points)[0][:, 2], 0.1)
    jacobian = heights_over_ground(state, points * (1 + heights_m / drops_m)[:, None])[1]
    basis = np.column_stack([np.ones(len(points)), from_pivot_m])
    plane = np.array([np.percentile(heights_m, _GROUND_PERCENTILE), 0.0, 0.0])
    height_m = state.pivot_height_m
    # Corners that all lie in one part of the view must not tilt the plane freely.
    stiffness = (
        np.diag([1e-9, 1.0, 1.0]) * (_ON_GROUND_SHARE * height_m / _SURFACE_SLOPE_SIGMA) ** 2
    )
    for _ in range(4):
        off = (heights_m - basis @ plane) / (_ON_GROUND_SHARE * height_m)
        weighted = basis.T / (1 + np.where(off > 0, off, off / 2) ** 2) ** 2
        fit = np.linalg.solve(weighted @ basis + stiffness, weighted)
        plane = fit @ heights_m
    # Among corners of many heights even the lowest may be on walls, but none is under the ground.
    spread_m = float(np.ptp(np.percentile(heights_m - basis @ plane, [25, 75])))
    level_m = _SURFACE_HEIGHT_SHARE * height_m
    doubt = max(1.0, spread_m / level_m / 2)
    by_state, before_m = fit @ jacobian, state.values[at.GROUND]
    level_weight = _level_weight(
        plane[0], level_m * (doubt if plane[0] > 0 else 1), state.covariance_of(by_state)[0, 0]
    )
    weights = np.array([level_weight, *[1 / (doubt * _SURFACE_SLOPE_SIGMA)] * 2])
    _update_once_a_view(state, weights[:, None] * by_state, -weights * plane, new_share)
    # The rise was measured in odometry's unit, so it is as wrong as that is.
    carried = np.eye(at.SIZE)
    carried[at.GROUND, at.SCALE] = state.values[at.GROUND] - before_m
    state.transform(carried)


def see_range(state: State, agl_m: float, new_share: float) -> None:
    """A rangefinder's height over the ground below."""
    pose = true_pose(state)
    below = replace(pose, pivot_ne_m=pose.camera_ned_m[:2])
    jacobian, sigma_m = np.zeros((1, at.SIZE)), _RANGE_SHARE * below.height_m
    jacobian[0, [at.DOWN, at.GROUND]] = -1 / sigma_m
    _update_once_a_view(state, jacobian, np.array([agl_m - below.height_m]) / sigma_m, new_share)


def _level_weight(above_m: float, sigma_m: float, prior_m2: float) -> float:
    """One over the sigma of a level that may be a roof's, by probabilistic data association.

    Nil where ground and roof are both likely, and disagree: no picture can tell which it is.
    """
    spread = NormalDist(0, math.sqrt(prior_m2 + sigma_m**2))
    # Far under the ground, both chances would round to nil.
    nearer_m = max(above_m, -_OUTLIER_SIGMAS * spread.stdev)
    as_ground = (1 - _HIDDEN_GROUND_SHARE) * spread.pdf(nearer_m)
    as_roof = _HIDDEN_GROUND_SHARE * spread.cdf(nearer_m) / _TALLEST_ROOF_M
    chance, gain = as_ground / (as_ground + as_roof), prior_m2 / spread.variance
    after_m2 = prior_m2 * (1 - chance * gain) + chance * (1 - chance) * (gain * nearer_m) ** 2
    return math.sqrt(max(1 / after_m2 - 1 / prior_m2, 0.0))


def _update_once_a_view(
    state: State, jacobian: np.ndarray, innovations: np.ndarray, new_share: float
) -> None:
    """Overlapping views repeat one error, so together they count as one measurement."""
    surprise = state.surprise(jacobian, innovations)
    weight = math.sqrt(min(new_share, 1.0)) / max(surprise / _OUTLIER_SIGMAS**2, 1.0)
    state.update(weight * jacobian, weight * innovations)
