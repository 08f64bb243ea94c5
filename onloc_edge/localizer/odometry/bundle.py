"""Two views of the same corners: the travel and turn, their depths, and the lens's errors."""

import math
from dataclasses import dataclass

import numpy as np

from onloc_edge.localizer.odometry.structure import (
    SHARED_SIZE,
    STEP_SIZE,
    Step,
    Structure,
    changed,
    median,
    project,
    squared,
)

# Twice the equations that a motion and a lens need, after each corner's own depth.
MIN_TRACKS = 15
# The tracker's error on sharp frames, and the most that walls and roofs close below ever give.
_LEAST_NOISE_PX, _MAX_NOISE_PX = 0.12, 1.6
# The noise is taken from the residuals, and may shrink by this factor in each round.
_ANNEALING = 0.35
_MAX_ROUNDS = 12
# A round that changes the noise and the unknowns by less than these leaves only one more to do.
_SETTLED_NOISE_SHARE, _SETTLED_SIGMAS = 0.03, 2.0
_LOSS_SIGMAS, _INLIER_SIGMAS = 2.0, 3.5
# Sensors that are further than this from the pictures may be faulty, and lose their say.
_SENSOR_SIGMAS = 5.0
# Noise, water and cloud give flow that no single motion explains.
_MIN_INLIER_SHARE = 0.4
# A corner whose depth is known to this share counts as triangulated.
TRIANGULATED_SIGMA = 0.04
# The linearisation holds for steps of log depth up to about this.
_MAX_DEPTH_STEP = 0.4
# Travel has a prior only to keep the equations solvable; this is in depths of the scene.
_FREE_TRAVEL_SIGMA = 1.0
# The lens shows in a pan of this much, or in this much travel at these angles to its axis.
_REVEALING_PAN_RAD, _REVEALING_PARALLAX, _REVEALING_TRAVEL_DEG = math.radians(5), 0.02, (20, 60)


@dataclass(frozen=True, eq=False)
class Bundle:
    """A solved step. `covariance` is (6, 6): travel, then a turn about the camera's own axes.

    `structure` holds the corners that agree with it, as the new frame sees them.
    `triangulated` of them had a known depth before, and so have handed the scale on.
    """

    step: Step
    covariance: np.ndarray
    structure: Structure
    triangulated: int
    fits_sensors: bool


def adjust(
    known: Structure,
    tangents: np.ndarray,
    guess: Step,
    turn_covariance: np.ndarray,
    focal_px: float,
    sensed_turn_rad: np.ndarray,
    rates_rps: np.ndarray,
) -> Bundle | None:
    """Fit a step, the lens and the depths to the (N, 2) tangents that now show the `known` corners.

    The attitude's prior lies `sensed_turn_rad` from the guess, with a (3, 3) covariance, both on
    the camera's axes, as are its (3,) `rates_rps`.
    """
    count, shared = len(tangents), SHARED_SIZE
    if count < MIN_TRACKS:
        return None
    depth = math.exp(median(known.log_depths))
    prior = np.zeros((shared + count, shared + count))
    prior[:3, :3] = np.eye(3) / (_FREE_TRAVEL_SIGMA * depth) ** 2
    turn_information, prior[6:, 6:] = (
        np.linalg.inv(turn_covariance),
        np.linalg.inv(known.covariance),
    )
    change, noise_px, depths = np.zeros(shared + count), 0.0, np.arange(shared, shared + count)

    is_last = False
    for _ in range(_MAX_ROUNDS):
        solved, step = changed(known, guess, change)
        expected, jacobian = project(solved, step, rates_rps)
        jacobian[..., STEP_SIZE:shared] *= (is_revealed := _reveals_lens(step, depth))
        if is_last and not is_revealed[0]:
            # At the prior depths: at the fitted ones, a longer travel would excuse their changes.
            jacobian[..., :3] *= np.exp(change[shared:, None, None])
        misses_px, by_px = (expected[:, 1:] - tangents) * focal_px, jacobian[:, 1:] * focal_px
        last_noise_px = noise_px
        noise_px = max(_noise_px(misses_px, by_px[..., -1]), _ANNEALING * noise_px)
        squares = _squares(
            misses_px / noise_px, by_px[..., -1] / noise_px, change[shared:], known.depth_variances
        )
        weighted = (
            by_px.transpose(0, 2, 1)
            / ((1 + squares / _LOSS_SIGMAS**2 / 2) * noise_px)[:, None, None] ** 2
        )
        normal, pull = weighted @ by_px, (weighted @ misses_px[..., None])[..., 0]
        off_rad = change[3:6] - sensed_turn_rad
        trust = _SENSOR_SIGMAS**2 / max(off_rad @ turn_information @ off_rad, _SENSOR_SIGMAS**2)
        prior[3:6, 3:6] = trust**2 * turn_information
        information = prior.copy()
        information[:shared, :shared] += normal[:, :-1, :-1].sum(axis=0)
        information[shared:, :shared] += normal[:, -1, :-1]
        information[:shared, shared:] += normal[:, -1, :-1].T
        information[depths, depths] += normal[:, -1, -1]
        gradient = np.append(pull[:, :-1].sum(axis=0), pull[:, -1]) + prior @ change
        gradient[3:6] -= (prior[3:6, 3:6] * sensed_turn_rad).sum(axis=1)
        move = -np.linalg.solve(information, gradient)
        change[:shared] += move[:shared]
        change[shared:] += np.clip(move[shared:], -_MAX_DEPTH_STEP, _MAX_DEPTH_STEP)
        if is_last:
            break
        is_settled = abs(noise_px - last_noise_px) < _SETTLED_NOISE_SHARE * noise_px
        is_last = is_settled and bool(move @ information @ move < _SETTLED_SIGMAS**2)

    inliers = squares <= _INLIER_SIGMAS**2
    # The triangulated corners hold the scale, so the others must not outvote them.
    voters = inliers, inliers[known.depth_variances < TRIANGULATED_SIGMA**2]
    is_agreed = all(each.sum() >= _MIN_INLIER_SHARE * len(each) for each in voters)
    if noise_px > _MAX_NOISE_PX or inliers.sum() < MIN_TRACKS or not is_agreed:
        return None
    solved, step = changed(known, guess, change)
    covariance, (expected, jacobian) = np.linalg.inv(information), project(solved, step, rates_rps)
    jacobian[..., STEP_SIZE:shared] *= _reveals_lens(step, depth)
    by_depth = np.column_stack([jacobian[:, 0, :-1], np.diag(jacobian[:, 0, -1])])[inliers]
    carry = np.vstack([np.eye(shared + count)[STEP_SIZE:shared], by_depth])
    carried = carry @ covariance @ carry.T
    seen = Structure(tangents[inliers], expected[inliers, 0], solved.lens, carried, rates_rps)
    return Bundle(step, covariance[:STEP_SIZE, :STEP_SIZE], seen, int(voters[1].sum()), trust == 1)


def _reveals_lens(step: Step, depth: float) -> list[bool]:
    """Whether a step tells of each of the lens's errors. What it cannot tell is held still.

    Travel never shows the focal scale. Along or across the axis, it trades distortion for hills.
    """
    has_panned = math.acos(min(step.key_from_camera[0, 0], 1.0)) > _REVEALING_PAN_RAD
    is_oblique = _REVEALING_TRAVEL_DEG[0] < _off_axis_deg(step, depth) < _REVEALING_TRAVEL_DEG[1]
    return [has_panned, has_panned or is_oblique, has_panned]


def hides_distortion(bundle: Bundle) -> bool:
    """Whether the travel lay across the camera's axis, where distortion passes for hills."""
    step, depth = bundle.step, math.exp(median(bundle.structure.log_depths))
    return _off_axis_deg(step, depth) > _REVEALING_TRAVEL_DEG[1]


def _off_axis_deg(step: Step, depth: float) -> float:
    """The angle between the travel and the camera's axis; nil for too little travel."""
    if math.hypot(*step.travel) <= _REVEALING_PARALLAX * depth:
        return 0.0
    return math.degrees(math.atan2(math.hypot(*step.travel[1:]), abs(step.travel[0])))


def _noise_px(misses_px: np.ndarray, parallax_px: np.ndarray) -> float:
    """From the misses across each corner's parallax, which no error of depth explains."""
    bearings_rad = np.arctan2(parallax_px[:, 1], parallax_px[:, 0])
    across_px = misses_px[:, 1] * np.cos(bearings_rad) - misses_px[:, 0] * np.sin(bearings_rad)
    # The median of a normal variable's size is 0.675 sigma.
    return max(median(np.abs(across_px)) / 0.675, _LEAST_NOISE_PX)


def _squares(
    misses: np.ndarray, parallax: np.ndarray, changes: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """(N,) squared sigmas of each corner's miss, were its depth to take its likeliest value."""
    at_prior = misses - parallax * changes[:, None]
    explained = (at_prior * parallax).sum(axis=1, keepdims=True) ** 2 / (
        squared(parallax) + 1 / variances[:, None]
    )
    return (squared(at_prior) - explained)[:, 0]
