"""The attitude and the barometer as measurements, with errors that wander or stay."""

import math

import numpy as np

from onloc_edge.geometry.attitude import (
    rotation_about_down,
    rotation_from_vector,
    turn_between_deg,
    vector_between_rad,
    wrap_deg,
)
from onloc_edge.localizer.estimator import state as at
from onloc_edge.localizer.estimator.state import State
from onloc_edge.localizer.estimator.travel import DISTORTION_PER_BEND
from onloc_edge.localizer.odometry.motion import Expectation
from onloc_edge.localizer.sensors import GYRO_MAX_INTERVAL_S, Reading, sensed_rate_dps

# A stated sigma is split into these shares: what stays, what wanders, and what is new each frame.
_TILT_SHARES, _YAW_SHARES = (0.69, 0.69, 0.2), (0.6, 0.7, 0.35)
# An attitude filter's error wanders over about this time, and so does a barometer's in gusts.
_WANDER_S = 10.0
_BAROMETER_SIGMA_M, _BAROMETER_NOISE_M = 2.0, 0.2
# A barometer is zeroed at take-off, so in the first frame its error is at most this share.
_FIRST_HEIGHT_SHARE = 0.2
# The weather moves a barometer's zero by a few metres in an hour.
_DATUM_DRIFT_M_PER_ROOT_S = 0.05
# A sensor that differs from the pictures by more than this has stepped, and the pictures are right.
_STEP_SIGMAS = 3.0
# A gust makes smaller steps than these, which pass. A larger one may be there to stay.
_LASTING_TILT_STEP_RAD, _LASTING_HEIGHT_STEP_M = math.radians(3.0), 8.0
# A gyro has a bias, and misses what happens between two frames.
_GYRO_BIAS_DPS, _GYRO_UNSEEN_DPS2 = 1.0, 20.0
# With no compass and no gyro, one sigma of the rate of turn.
_UNSEEN_TURN_DPS = 15.0
# With no attitude, one sigma of how a gimbal or an airframe tilts from one frame to the next.
_UNSEEN_TILT_DEG, _UNSEEN_TILT_DPS = 0.5, 2.0
# Should a height come after frames with none, its zero may be anywhere.
_FREE_DATUM_SIGMA_M = 300.0


def start(state: State, reading: Reading) -> None:
    """Take the first reading as the truth, less the errors that it may have."""
    tilt_rad, yaw_rad = math.radians(reading.tilt_sigma_deg), math.radians(reading.yaw_sigma_deg)
    state.add_noise(at.MOUNT, (_TILT_SHARES[0] * tilt_rad) ** 2)
    state.add_noise(at.TILT_ERROR, (_TILT_SHARES[1] * tilt_rad) ** 2)
    state.add_noise(at.COMPASS_BIAS, (_YAW_SHARES[0] * yaw_rad) ** 2)
    state.add_noise(at.COMPASS_ERROR, (_YAW_SHARES[1] * yaw_rad) ** 2)
    first_m = min(_BAROMETER_SIGMA_M, _FIRST_HEIGHT_SHARE * abs(reading.rel_alt_m))
    state.add_noise(at.BAROMETER_ERROR, first_m**2)
    if not reading.has_height:
        state.add_noise(at.DATUM, _FREE_DATUM_SIGMA_M**2)


def wander(state: State, reading: Reading, interval_s: float) -> None:
    """Let the sensors' errors move on."""
    kept = math.exp(-interval_s / _WANDER_S)
    state.relax(at.TILT_ERROR, kept, _TILT_SHARES[1] * math.radians(reading.tilt_sigma_deg))
    state.relax(at.COMPASS_ERROR, kept, _YAW_SHARES[1] * math.radians(reading.yaw_sigma_deg))
    state.relax(at.BAROMETER_ERROR, kept, _BAROMETER_SIGMA_M)
    state.add_noise(at.DATUM, _DATUM_DRIFT_M_PER_ROOT_S**2 * interval_s)


def innovations(
    state: State, reading: Reading, convergence_deg: float
) -> tuple[np.ndarray, np.ndarray]:
    """The (4, SIZE) Jacobian and (4,) innovations: two tilts, the height, and the heading."""
    values = state.values
    tilt = rotation_from_vector(np.append(values[at.TILT_ERROR], 0.0))
    tilted = tilt @ state.ned_from_camera @ rotation_from_vector(-values[at.MOUNT])
    turn_deg = turn_between_deg(tilted, reading.ned_from_camera)
    tilt_rad = vector_between_rad(tilted, rotation_about_down(-turn_deg) @ reading.ned_from_camera)
    compass_deg = math.degrees(values[at.COMPASS_ERROR] + values[at.COMPASS_BIAS]) + convergence_deg
    height_m = values[[at.BAROMETER_ERROR, at.BAROMETER_BIAS, at.DOWN, at.DATUM]] @ [1, 1, -1, -1]
    heading_rad = math.radians(wrap_deg(turn_deg - compass_deg))

    jacobian = np.zeros((4, at.SIZE))
    jacobian[[0, 1, 3], at.ATTITUDE] = np.eye(3)
    jacobian[[0, 1, 3], at.MOUNT] = -state.ned_from_camera
    jacobian[:2, at.TILT_ERROR] = np.eye(2)
    jacobian[2, [at.BAROMETER_ERROR, at.BAROMETER_BIAS, at.DOWN, at.DATUM]] = 1, 1, -1, -1
    jacobian[3, [at.COMPASS_ERROR, at.COMPASS_BIAS]] = 1
    return jacobian, np.array([*tilt_rad[:2], reading.rel_alt_m - height_m, heading_rad])


def update(state: State, reading: Reading, convergence_deg: float, late_deg: np.ndarray) -> float:
    """Take a reading whose timing may have turned it by (3,) `late_deg`. Returns the mean NIS."""
    tilts_rad = np.radians(np.hypot(_TILT_SHARES[2] * reading.tilt_sigma_deg, late_deg[:2]))
    yaw_rad = math.radians(math.hypot(_YAW_SHARES[2] * reading.yaw_sigma_deg, late_deg[2]))
    rows = np.flatnonzero([*[reading.has_tilt] * 2, reading.has_height, reading.has_heading])
    if not rows.size:
        return 0.0
    sigmas = np.array([*tilts_rad, _BAROMETER_NOISE_M, yaw_rad])[rows]
    jacobian, seen = innovations(state, reading, convergence_deg)
    jacobian, seen = jacobian[rows] / sigmas[:, None], seen[rows] / sigmas
    surprise = state.surprise(jacobian, seen) / rows.size
    if surprise * rows.size > _STEP_SIGMAS**2:
        _allow_steps(state, jacobian, seen)
    state.update(jacobian, seen)
    return surprise


def _allow_steps(state: State, jacobian: np.ndarray, seen: np.ndarray) -> None:
    for error, lasting, least in (
        (at.COMPASS_BIAS, None, math.inf),
        (at.BAROMETER_ERROR, at.BAROMETER_BIAS, _LASTING_HEIGHT_STEP_M),
        (at.TILT_ERROR.start, at.MOUNT, _LASTING_TILT_STEP_RAD),
        (at.TILT_ERROR.start + 1, at.MOUNT, _LASTING_TILT_STEP_RAD),
    ):
        step = state.shown_step(error, jacobian, seen, _STEP_SIGMAS)
        state.add_noise(error if lasting is None or step < least else lasting, step**2)


def expect(
    state: State, height_m: float, last: Reading, now: Reading, timing_sigma_s: float
) -> Expectation:
    """The change since the last frame: by the gyro where it can tell, or else by the attitudes."""
    interval_s = now.time_s - last.time_s
    mount = rotation_from_vector(state.values[at.MOUNT])
    sensed = last.ned_from_camera @ mount, now.ned_from_camera @ mount
    has_tilts = last.has_tilt and now.has_tilt
    if not has_tilts:
        about_down = rotation_about_down(turn_between_deg(*sensed))
        sensed = state.ned_from_camera, about_down @ state.ned_from_camera
    rates_rps = [
        None if each.rates_camera_rps is None else each.rates_camera_rps @ mount
        for each in (last, now)
    ]
    turn = sensed[0].T @ sensed[1]
    attitude, yaw_sigma_deg = state.ned_from_camera @ turn, 2 * now.yaw_sigma_deg
    if rates_rps[0] is not None and rates_rps[1] is not None and interval_s <= GYRO_MAX_INTERVAL_S:
        turn_rad = (rates_rps[0] + rates_rps[1]) / 2 * interval_s
        attitude = state.ned_from_camera @ rotation_from_vector(turn_rad)
        yaw_sigma_deg = (
            _GYRO_BIAS_DPS + _GYRO_UNSEEN_DPS2 * interval_s
        ) * interval_s + now.tilt_sigma_deg
    elif not (last.has_heading and now.has_heading):
        attitude = rotation_about_down(turn_between_deg(attitude, state.ned_from_camera)) @ attitude
        yaw_sigma_deg = min(_UNSEEN_TURN_DPS * interval_s + now.yaw_sigma_deg, 180.0)
    tilt_dps = math.degrees(np.linalg.norm(sensed[1][2] - sensed[0][2])) / interval_s
    delay_deg = max(tilt_dps * now.delay_sigma_s, math.hypot(*now.delay_sigmas_deg[:2]))
    late_deg = math.hypot(sensed_rate_dps(last, now) * timing_sigma_s, delay_deg)
    noise_deg = _TILT_SHARES[2] * now.tilt_sigma_deg
    if not has_tilts:
        noise_deg = _UNSEEN_TILT_DEG + _UNSEEN_TILT_DPS * interval_s
    return Expectation(
        state.ned_from_camera,
        height_m,
        attitude,
        math.radians(yaw_sigma_deg),
        now.rel_alt_m - last.rel_alt_m if last.has_height and now.has_height else math.nan,
        np.array([sensed[0][2], sensed[1][2]]),
        math.radians(_TILT_SHARES[1] * now.tilt_sigma_deg),
        _WANDER_S,
        math.radians(math.hypot(noise_deg, late_deg)),
        np.array([np.zeros(3) if each is None else each for each in rates_rps]),
        DISTORTION_PER_BEND * state.values[at.BEND],
    )
