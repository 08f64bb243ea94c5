"""Errors far beyond the stated sigmas: wrong from the start, or drifting since some moment.

Each is tested against all the innovations since it would have begun. When one explains them, it is
let into the estimate along with every other that explains them about as well.
"""

import math

import numpy as np

from onloc_edge.localizer.estimator import state as at
from onloc_edge.localizer.estimator.signatures import Signatures
from onloc_edge.localizer.estimator.state import State

# The kinds, as columns of an onset: the mount's three angles, the focal scale, the barometer and
# the compass. A kind's spare columns have no sigma.
_ELEMENTS = np.r_[at.MOUNT, at.FOCAL, at.BAROMETER_BIAS, at.COMPASS_BIAS]
_KINDS = np.array([[0, 1, 2], *([column] * 3 for column in range(3, 6))])
# Cropped video, or another mode of the camera, changes the focal length by about this share.
_WRONG_FOCAL_SIGMA = 0.15
_SIGMAS = np.array(
    [[math.radians(6)] * 3, *([s, 0, 0] for s in (_WRONG_FOCAL_SIGMA, 30.0, math.radians(45)))]
)
_ONSET_SIZE, _FOCAL_COLUMN = len(_ELEMENTS), 3
# A barometer that has always been wrong is so by a share of each climb, as on a very hot day.
_BAROMETER_COLUMN, _CLIMB_SHARE_SIGMA = 4, 0.1
# A drift may begin this often. Each slot is reused half as often as the one before, so that six
# reach back three minutes.
_ONSET_S, _DRIFTS = 3.0, 6
# The log likelihood ratio that admits a wrong calibration, which is common, and a drift, which is
# rare and is tested again and again.
_STANDING_EVIDENCE, _DRIFT_EVIDENCE = 4.0, 9.0
# Near nadir the focal length hardly moves the position, and a barometer's errors pass for it.
_NADIR_DEG, _NADIR_FOCAL_EVIDENCE = 20.0, 15.0
# Lower, rotor wash upsets the barometer and grass upsets odometry, so neither can judge a sensor.
_MIN_JUDGING_HEIGHT_M = 10.0
# A fault that is e to this times less likely than the best still cannot be ruled out.
_RIVAL_EVIDENCE = 3.0
# From this far short of admission, the move that a fault would make grows to this many sigmas.
_SUSPECT_EVIDENCE, _SUSPECT_SIGMAS = 4.0, 1.5
# Matches favour the lens that they were found with. They draw in an error of focal length up to the
# first, but only half of a larger one. So it may still lack what it has moved in about this time.
_DRAWN_IN_FOCAL, _FOCAL_SETTLING_S = 0.04, 5.0

_COLUMNS = np.vstack([_KINDS + _ONSET_SIZE * slot for slot in range(1 + _DRIFTS)])
_NEEDED = np.repeat([_STANDING_EVIDENCE, *[_DRIFT_EVIDENCE] * _DRIFTS], len(_KINDS))


def is_near_nadir(ned_from_camera: np.ndarray) -> bool:
    """Whether the focal length hardly moves the position."""
    return bool(ned_from_camera[2, 0] > math.cos(math.radians(_NADIR_DEG)))


def start(state: State) -> None:
    """The mount and the lens may be wrong already."""
    errors = np.zeros((at.SIZE, _ONSET_SIZE * (1 + _DRIFTS)))
    errors[_ELEMENTS[:4], range(4)] = 1
    state.signatures = Signatures.of(errors)


def drift(
    state: State, age_s: float, interval_s: float, climb_m: float, sight_ned_m: np.ndarray
) -> None:
    """Let each drift go on until the estimate is `age_s` old. The view lies at `sight_ned_m`."""
    signatures, onset = state.signatures, int(age_s / _ONSET_S)
    if onset > int((age_s - interval_s) / _ONSET_S):
        slot = min((onset & -onset).bit_length(), _DRIFTS)
        signatures = signatures.restarted(slice(slot * _ONSET_SIZE, (slot + 1) * _ONSET_SIZE))
    rates = np.eye(at.SIZE)[:, _ELEMENTS]
    # Odometry takes a zoom for travel towards the ground.
    rates[at.PLACE, _FOCAL_COLUMN] = rates[at.KEY_PLACE, _FOCAL_COLUMN] = -sight_ned_m
    errors = signatures.errors.copy()
    errors[:, _ONSET_SIZE:] += np.tile(rates * interval_s, _DRIFTS)
    errors[at.BAROMETER_BIAS, _BAROMETER_COLUMN] += climb_m
    state.signatures = signatures.with_errors(errors)


def settle(state: State, interval_s: float) -> None:
    """Let time pass since the focal length last moved."""
    moved = state.values[at.FOCAL] - state.settled_focal
    state.settled_focal -= math.expm1(-interval_s / _FOCAL_SETTLING_S) * moved


def unsettled_focal(state: State) -> float:
    """One sigma of what a focal length that is still being learnt may lack, as a share."""
    moved = abs(float(state.values[at.FOCAL]) - state.settled_focal)
    return moved if moved > _DRAWN_IN_FOCAL else 0.0


def unproven_focal_m2(state: State) -> np.ndarray:
    """The (2, 2) mean square of the position's error, should the lens file be wrong.

    Matches favour the lens that they were found with, so the first views cannot be trusted to
    raise a suspicion. This falls to nothing as the flight shows the focal length.
    """
    sigmas = np.array([_WRONG_FOCAL_SIGMA])
    _, change, covariance = state.signatures.admitting(np.array([_FOCAL_COLUMN]), sigmas)
    return covariance[at.POSITION, at.POSITION] + np.outer(change[at.POSITION], change[at.POSITION])


def monitor(state: State, age_s: float, height_m: float) -> np.ndarray:
    """Admit the faults that the innovations show. The rest add this (2, 2) position covariance."""
    if height_m < _MIN_JUDGING_HEIGHT_M:
        state.signatures = state.signatures.without_evidence()
        return np.zeros((2, 2))
    # A drift's sigma is that of all it has added, so it is spread over the slot's usual age.
    spans_s = np.append(1.0, np.minimum(_ONSET_S * 2.0 ** np.arange(_DRIFTS), age_s + _ONSET_S))
    sigmas = np.vstack([_SIGMAS / span_s for span_s in spans_s])
    sigmas[_COLUMNS[:, 0] == _BAROMETER_COLUMN, 0] = _CLIMB_SHARE_SIGMA
    evidence = state.signatures.log_likelihood_ratios(_COLUMNS, sigmas)
    margins = evidence - _NEEDED
    if is_near_nadir(state.ned_from_camera):
        margins[_COLUMNS[:, 0] % _ONSET_SIZE == _FOCAL_COLUMN] -= _NADIR_FOCAL_EVIDENCE
    suspected_m2 = np.zeros((2, 2))
    if margins.max() > 0:
        # Of each kind, only the likeliest onset.
        best = margins.reshape(-1, len(_KINDS)).argmax(axis=0) * len(_KINDS) + range(len(_KINDS))
        chosen = best[(margins[best] > margins.max() - _RIVAL_EVIDENCE) & (evidence[best] > 0)]
        used = sigmas[chosen] > 0
        state.admit(_COLUMNS[chosen][used], sigmas[chosen][used])
        return suspected_m2
    for each in np.flatnonzero((margins > -_SUSPECT_EVIDENCE) & (evidence > 0)):
        used = sigmas[each] > 0
        change = state.signatures.admitting(_COLUMNS[each][used], sigmas[each][used])[1]
        moved_m = change[at.POSITION] / _SUSPECT_SIGMAS
        suspected_m2 += (1 + margins[each] / _SUSPECT_EVIDENCE) * np.outer(moved_m, moved_m)
    return suspected_m2
