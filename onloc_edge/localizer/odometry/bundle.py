"""Two views of the same corners: the travel and turn, their depths, and the lens's errors."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from onloc_edge.geometry.attitude import rotation_from_vector, skew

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

# The unknowns: travel, turn, the lens's three errors, and then the depths.
LENS_SIZE = 3
_STEP_SIZE, _SHARED_SIZE = 6, 6 + LENS_SIZE
# Beyond any preview's rim.
_WIDEST_TANGENT = 2.0
_SUM = np.ones((2, 1))


@dataclass(frozen=True, eq=False)
class Structure:
    """N corners at (N, 2) `tangents`, right and down, as the stated lens gives them.

    `lens` is the logarithm of the focal scale, a radial distortion, and the seconds that a rolling
    shutter takes for a unit of tangent. `covariance` is of those three and then the N `log_depths`,
    with no part that scales all the depths together. The camera turned at (3,) `rates_rps`.
    """

    tangents: np.ndarray
    log_depths: np.ndarray
    lens: np.ndarray
    covariance: np.ndarray
    rates_rps: np.ndarray = field(default_factory=lambda: np.zeros(3))

    @cached_property
    def points(self) -> np.ndarray:
        """(N, 3) on the camera's axes, in the odometry's own unit of length."""
        in_rows = true_rays(self.tangents, self.lens) * np.exp(self.log_depths)[:, None]
        return in_rows + self.lens[2] * _swept(in_rows, self.rates_rps)

    @property
    def depth_variances(self) -> np.ndarray:
        """(N,) of the log depths."""
        return self.covariance.diagonal()[LENS_SIZE:]

    def chosen(self, which: np.ndarray) -> "Structure":
        """The corners of an (N,) mask."""
        if which.all():
            return self
        kept = np.append([True] * LENS_SIZE, which)
        return replace(
            self,
            tangents=self.tangents[which],
            log_depths=self.log_depths[which],
            covariance=self.covariance[kept][:, kept],
        )


@dataclass(frozen=True, eq=False)
class Step:
    """A camera relative to the key frame: its (3,) place on the key's axes, and its attitude."""

    travel: np.ndarray
    key_from_camera: np.ndarray

    def seen(self, points_key: np.ndarray) -> np.ndarray:
        """(N, 3) points on this camera's axes."""
        return (points_key - self.travel) @ self.key_from_camera

    def then(self, later: "Step") -> "Step":
        """This step and another that starts where it ends."""
        turn = self.key_from_camera
        return Step(self.travel + turn @ later.travel, turn @ later.key_from_camera)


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


def median(values: np.ndarray) -> float:
    """Of (N,) values. NumPy's own takes five times as long over so few."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def true_rays(tangents: np.ndarray, lens: np.ndarray) -> np.ndarray:
    """(N, 3) rays. The focal scale is their forward part, so that it leaves a map's scale alone."""
    rays = np.full((len(tangents), 3), math.exp(lens[0]))
    rays[:, 1:] = tangents * (1 + lens[1] * _squared(tangents))
    return rays


def _squared(vectors: np.ndarray) -> np.ndarray:
    """(N, 1) squared lengths of (N, 2) vectors."""
    return (vectors * vectors) @ _SUM


def _within_lens(tangents: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(tangents, -_WIDEST_TANGENT), _WIDEST_TANGENT)


def _swept(points: np.ndarray, rates_rps: np.ndarray) -> np.ndarray:
    """How far the camera's turn moves (N, 3) points by their own row's time, for a unit readout."""
    rows = _within_lens(points[:, 2:] / np.maximum(points[:, :1], 1e-9))
    return rows * (points @ skew(rates_rps).T)


def project(known: Structure, step: Step, rates_rps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each corner's log depth and stated tangents in the new frame, (N, 3), with the Jacobian.

    That is (N, 3, 10), by the travel, the turn, the lens and the corner's own log depth.
    """
    points_key, focal_scale, distortion = known.points, math.exp(known.lens[0]), known.lens[1]
    points = step.seen(points_key)
    swept = _swept(points, rates_rps)
    points -= known.lens[2] * swept
    # A point behind the camera is an outlier, and needs only to stay finite.
    forward = np.maximum(points[:, :1], 1e-2 * points_key[:, :1])
    tangents = ideal = _within_lens(focal_scale * points[:, 1:] / forward)
    for _ in range(3):
        tangents = ideal / (1 + distortion * _squared(tangents))

    # With the corners along the last axis, where NumPy's loops are long and quick.
    camera_from_key, jacobian = step.key_from_camera.T, np.empty((3, _SHARED_SIZE + 1, len(points)))
    jacobian[:, :3], jacobian[:, 3:6] = -camera_from_key[..., None], skew(points).transpose(1, 2, 0)
    jacobian[:, 6] = camera_from_key[:, :1] * points_key[:, 0]
    bulge = known.tangents * _squared(known.tangents) * np.exp(known.log_depths)[:, None]
    jacobian[:, 7] = camera_from_key[:, 1:] @ bulge.T
    jacobian[:, 8] = camera_from_key @ _swept(points_key, known.rates_rps).T - swept.T
    jacobian[:, 9] = camera_from_key @ points_key.T
    jacobian /= forward.T
    jacobian[0, 6] -= 1
    across, squares = tangents.T[:, None].copy(), _squared(tangents)[:, 0]
    by_ideal = focal_scale * jacobian[1:] - ideal.T[:, None].copy() * jacobian[0]
    by_ideal[:, 7] -= across[:, 0] * squares
    # The inverse of the distortion's own Jacobian.
    radial = across[0] * by_ideal[0] + across[1] * by_ideal[1]
    by_ideal -= across * radial * (2 * distortion / (1 + 3 * distortion * squares))
    jacobian[1:] = by_ideal / (1 + distortion * squares)
    return np.hstack([np.log(forward / focal_scale), tangents]), jacobian.transpose(2, 0, 1).copy()


def changed(known: Structure, step: Step, change: np.ndarray) -> tuple[Structure, Step]:
    """After a change of the unknowns."""
    lens = known.lens + change[_STEP_SIZE:_SHARED_SIZE]
    log_depths = known.log_depths + change[_SHARED_SIZE:]
    turned = step.key_from_camera @ rotation_from_vector(change[3:6])
    return replace(known, lens=lens, log_depths=log_depths), Step(step.travel + change[:3], turned)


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
    count, shared = len(tangents), _SHARED_SIZE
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
        jacobian[..., _STEP_SIZE:shared] *= (is_revealed := _reveals_lens(step, depth))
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
    jacobian[..., _STEP_SIZE:shared] *= _reveals_lens(step, depth)
    by_depth = np.column_stack([jacobian[:, 0, :-1], np.diag(jacobian[:, 0, -1])])[inliers]
    carry = np.vstack([np.eye(shared + count)[_STEP_SIZE:shared], by_depth])
    carried = carry @ covariance @ carry.T
    seen = Structure(tangents[inliers], expected[inliers, 0], solved.lens, carried, rates_rps)
    return Bundle(
        step, covariance[:_STEP_SIZE, :_STEP_SIZE], seen, int(voters[1].sum()), trust == 1
    )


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
    explained = np.square((at_prior * parallax) @ _SUM) / (
        _squared(parallax) + 1 / variances[:, None]
    )
    return (_squared(at_prior) - explained)[:, 0]
