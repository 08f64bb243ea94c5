"""Moving the state on to the next frame: by odometry, or by coasting when there is none."""

import math

import numpy as np

from onloc_edge.geometry.attitude import rotation_from_vector, skew, vector_between_rad
from onloc_edge.localizer.estimator import state as at
from onloc_edge.localizer.estimator.state import State
from onloc_edge.localizer.odometry.motion import MeanVelocity, Motion
from onloc_edge.localizer.odometry.structure import Step
from onloc_edge.localizer.unseen import MANOEUVRE_S, UNSEEN_ACCELERATION_MPS2

# A lens is not quite its file, and tracks are not quite independent, so the solver's own sigmas are
# too small by about this factor.
_SOLVER_SIGMA_FACTOR = 1.5
# What a lens's errors add, as shares: of the travel, of the turn, and as a false turn in radians
# and a change of scale for each depth of the scene flown.
_TRAVEL_SHARE, _TURN_SHARE, _BEND_RAD, _SCALE_DRIFT = 0.01, 0.01, 0.004, 0.02
# On real frames, a velocity is no better than this share of the speed, nor than this.
_SPEED_SHARE, _LEAST_SIGMA_MPS = 0.02, 0.1
# A distortion of 2.5 % bends the course by this, and a lens keeps it for this many depths flown.
BEND_SIGMA_RAD, _BEND_MEMORY = 0.05, 100.0
# Odometry's false turn is twice the distortion that it has not learnt.
DISTORTION_PER_BEND = 0.5
# Before they are triangulated, the corners stand this far above the ground on the whole: crowns
# and roofs. Lower down there are no woods, and it is a share of the height.
_CANOPY_SIGMA_M, _CANOPY_SIGMA_SHARES = 9.0, (0.03, 0.25)
# Odometry loses its corners most often where something tall passes close, so then they are higher.
_LOST_CANOPY_FACTOR = 1.5
# While coasting, the sensors alone give the height and the tilt.
_FREE_CLIMB_MPS, _FREE_TILT_RAD = 10.0, 0.5
# With no sensor to give the tilt back, it is doubted only as fast as a gimbal is usually moved.
_GIMBAL_RPS = 0.15


def take_key(state: State, motion: Motion, interval_s: float) -> None:
    """Clone the present pose, which odometry has made its key frame.

    As far as the unit may have slipped on the way, a change of speed is put down to that.
    """
    flown_m = np.linalg.norm(state.values[at.PLACE] - state.values[at.KEY_PLACE])
    parallax = float(flown_m) / (math.exp(state.values[at.SCALE]) * motion.depth)
    state.relax(at.BEND, math.exp(-parallax / _BEND_MEMORY), BEND_SIGMA_RAD)
    jacobian = np.eye(at.SIZE)
    jacobian[at.KEY_POSE] = jacobian[at.POSE]
    state.transform(jacobian)
    state.values[at.KEY_POSE], state.ned_from_key = state.values[at.POSE], state.ned_from_camera
    change, weight = _speed_keeping(state, motion, interval_s)
    slip_variance = motion.scale_variance / (1 + motion.scale_variance * weight**2)
    state.values[at.SCALE] += slip_variance * weight**2 * change
    state.add_noise(at.SCALE, slip_variance + _SCALE_DRIFT**2 * parallax)


def start_unit(
    state: State, height_m: float, corner_share: float, unit_height_m: float, was_lost: bool
) -> None:
    """Odometry's corners lie this share of the height below, so its scale shares that error."""
    jacobian = np.eye(at.SIZE)
    jacobian[at.SCALE, [at.SCALE, at.DOWN, at.GROUND]] = 0.0, -1 / height_m, -1 / height_m
    state.transform(jacobian)
    state.values[at.SCALE] = math.log(corner_share * height_m / unit_height_m)
    canopy_share = float(np.clip(_CANOPY_SIGMA_M / height_m, *_CANOPY_SIGMA_SHARES))
    canopy_share *= _LOST_CANOPY_FACTOR if was_lost else 1.0
    state.add_noise(at.SCALE, max(canopy_share, -math.log(corner_share) / 2) ** 2)


def keep_speed(state: State, motion: Motion, interval_s: float) -> None:
    """A new unit of length must give much the speed that the aircraft had before it."""
    change, weight = _speed_keeping(state, motion, interval_s)
    state.update(weight * np.eye(at.SIZE)[[at.SCALE]], np.array([weight * change]))


def in_metres(
    state: State, ned_from_axes: np.ndarray, vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Odometry's (..., 3) vectors in north-east-down metres, and their (..., 3, 5) Jacobian.

    Its columns are a turn of the axes, the scale and the focal scale.
    """
    scale = math.exp(state.values[at.SCALE])
    if state.lens is not None:
        vectors = vectors * [math.exp(state.values[at.FOCAL] - state.lens.log_focal), 1.0, 1.0]
    ned_m = scale * vectors @ ned_from_axes.T
    by_focal = scale * vectors[..., :1] * ned_from_axes[:, 0]
    return ned_m, np.concatenate([-skew(ned_m), ned_m[..., None], by_focal[..., None]], axis=-1)


def step_from_key(state: State, step: Step, depth: float) -> np.ndarray:
    """Put the camera at a step from the key frame. Returns the (SIZE, SIZE) Jacobian."""
    travel_ned_m, by = in_metres(state, state.ned_from_key, step.travel)
    state.values[at.PLACE] = state.values[at.KEY_PLACE] + travel_ned_m
    bend_rad = state.ned_from_key @ [0.0, -step.travel[2], step.travel[1]] / depth
    straightened = rotation_from_vector(state.values[at.BEND] * bend_rad)
    state.ned_from_camera = straightened @ state.ned_from_key @ step.key_from_camera
    jacobian = np.eye(at.SIZE)
    jacobian[at.POSE] = jacobian[at.KEY_POSE]
    jacobian[at.PLACE, at.KEY_ATTITUDE] = by[:, :3]
    jacobian[at.PLACE, [at.SCALE, at.FOCAL]] = by[:, 3:]
    jacobian[at.ATTITUDE, at.BEND] = bend_rad
    return jacobian


def follow(state: State, motion: Motion) -> None:
    """Each frame is placed from the key frame anew, so the frames between two keys add no drift."""
    step, scale = motion.step, math.exp(state.values[at.SCALE])
    state.transform(step_from_key(state, step, motion.depth))
    axes = np.zeros((6, 6))
    axes[:3, :3], axes[3:, 3:] = scale * state.ned_from_key, state.ned_from_camera
    state.add_noise(at.POSE, _SOLVER_SIGMA_FACTOR**2 * axes @ motion.covariance @ axes.T)
    travel = float(np.linalg.norm(step.travel))
    turn_rad = float(np.linalg.norm(vector_between_rad(np.eye(3), step.key_from_camera)))
    state.add_noise(at.PLACE, (_TRAVEL_SHARE * scale * travel) ** 2)
    state.add_noise(at.ATTITUDE, (_TURN_SHARE * turn_rad) ** 2 + _BEND_RAD**2 * motion.parallax)


def velocity_ne(state: State, measured: MeanVelocity) -> tuple[np.ndarray, np.ndarray]:
    """Odometry's velocity at the estimated scale and attitude: (2,) m/s, and its covariance."""
    ned_mps, by = in_metres(state, state.ned_from_camera, measured.per_s)
    jacobian = np.zeros((2, at.SIZE))
    jacobian[:, at.ATTITUDE], jacobian[:, [at.SCALE, at.FOCAL]] = by[:2, :3], by[:2, 3:]
    axes = _SOLVER_SIGMA_FACTOR * math.exp(state.values[at.SCALE]) * state.ned_from_camera[:2]
    lens_mps = math.hypot(_SPEED_SHARE * np.linalg.norm(ned_mps), _LEAST_SIGMA_MPS)
    noise = axes @ measured.covariance @ axes.T + lens_mps**2 * np.eye(2)
    return ned_mps[:2], state.covariance_of(jacobian) + noise


def keep_velocity(state: State, velocity_ne_mps: np.ndarray, covariance: np.ndarray) -> None:
    """For coasting, should the next frame need it."""
    state.relax(at.VELOCITY, 0.0, 0.0)
    state.values[at.VELOCITY] = velocity_ne_mps
    state.add_noise(at.VELOCITY, covariance)


def coast(
    state: State,
    interval_s: float,
    ned_from_camera: np.ndarray,
    turn_sigma_rad: float,
    has_tilt: bool = True,
) -> None:
    """Carry on at the last velocity, and take the attitude that the sensors lead to."""
    jacobian = np.eye(at.SIZE)
    jacobian[at.POSITION, at.VELOCITY] = interval_s * np.eye(2)
    state.values, state.ned_from_camera = jacobian @ state.values, ned_from_camera
    state.transform(jacobian)
    sigma_mps2 = _acceleration_sigma_mps2(interval_s)
    for axis in range(2):
        push = np.zeros(at.SIZE)
        push[[at.POSITION.start + axis, at.VELOCITY.start + axis]] = interval_s**2 / 2, interval_s
        state.add_noise_along(push, sigma_mps2)
    state.add_noise(at.DOWN, (_FREE_CLIMB_MPS * interval_s) ** 2)
    tilt_rad = _FREE_TILT_RAD if has_tilt else min(_GIMBAL_RPS * interval_s, _FREE_TILT_RAD)
    state.add_noise(at.ATTITUDE, np.diag(np.square([tilt_rad] * 2 + [turn_sigma_rad])))


def _speed_keeping(state: State, motion: Motion, interval_s: float) -> tuple[float, float]:
    """The change of the scale's logarithm that would keep the speed, and one over its sigma."""
    measured, scale = motion.velocity, math.exp(state.values[at.SCALE])
    ned_from_camera = state.ned_from_key @ motion.step.key_from_camera
    now_mps = math.hypot(*in_metres(state, ned_from_camera, measured.per_s)[0][:2])
    before_mps = math.hypot(*state.values[at.VELOCITY])
    # Of the slower one, so that a start or a stop says nothing of the scale.
    speed_mps = min(before_mps, now_mps)
    if speed_mps < _LEAST_SIGMA_MPS:
        return 0.0, 0.0
    variance = (
        state.covariance(at.VELOCITY).diagonal().max()
        + (_acceleration_sigma_mps2(interval_s) * interval_s) ** 2
        + (_SOLVER_SIGMA_FACTOR * scale) ** 2 * measured.covariance.diagonal().max()
    )
    return math.log(before_mps / now_mps), speed_mps / math.sqrt(variance)


def _acceleration_sigma_mps2(interval_s: float) -> float:
    """Short steps must add up to what one step of a manoeuvre's length would give."""
    return UNSEEN_ACCELERATION_MPS2 * math.sqrt(max(MANOEUVRE_S / interval_s, 1.0))
