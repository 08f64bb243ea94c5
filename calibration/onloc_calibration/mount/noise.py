"""The errors that calibration must see through: each view's own, and the sensors' slow wander.

A compass that is a degree off for ten seconds is one error, not twenty. Counting frames as
independent would promise ten times the accuracy that a flight holds, so each channel is given a
first-order Gauss-Markov wander, whose size and time are measured from the flight itself.
"""

import math

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.optimize import minimize

from onloc_calibration.mount.sightings import SIZE, Sighting
from onloc_edge.localizer.measurement import FOCAL, HEADING, POSITION

# Each wander's usual sigma, and its span: in seconds, or in metres that the view has moved.
_WANDERS = {
    "position": (1.5, 20.0),  # GNSS
    "tilt": (math.radians(0.4), 10.0),
    "heading": (math.radians(1.5), 10.0),
    "height": (4.0, 200.0),  # the barometer, and ground that the area does not know
    "focal": (0.01, 100.0),  # what buildings do to the perspective
    "slope": (0.02, 100.0),
    "stretch": (0.007, 100.0),  # a map that was taken at a slant, of ground that is not level
    "distortion": (0.005, 100.0),  # a rise or a hollow in view
    "shift": (1.0, 100.0),  # leaning roofs, and the map's warp
    "turn": (0.004, 100.0),
}
_WANDER_OF_CHANNEL = [0, 0, 3, 1, 1, 2, 4, 5, 5, 6, 6, 7, 8, 8, 9]
# One for each part of a sighting, then the shift and the turn of the map in view.
CHANNELS, _SHIFT, _TURN = len(_WANDER_OF_CHANNEL), slice(SIZE, SIZE + 2), SIZE + 2
_GOES_BY_GROUND = np.array(_WANDER_OF_CHANNEL) >= 3
_USUAL = np.array(list(_WANDERS.values())).T
# Overlapping blocks share their errors, so a view is about this much worse than its scatter says.
_USUAL_INFLATION = 1.8
# A tuning holds the logarithms of the sigmas, the spans and the inflation, less the usual ones.
# A flight sees too few separate views to show that a map's errors are much smaller or shorter than
# usual, and one that seems to would promise far too much. These are the least for their sigmas.
_OF_THE_MAP = {"focal": -0.7, "stretch": 0.0, "distortion": 0.0, "shift": 0.0, "turn": 0.0}
_TUNING_BOUNDS = [(_OF_THE_MAP.get(name, -2.5), 3.0) for name in _WANDERS]
_TUNING_BOUNDS += [(0.0 if name in _OF_THE_MAP else -3.0, 3.0) for name in _WANDERS]
_TUNING_BOUNDS += [(-math.log(_USUAL_INFLATION), 2.5)]
USUAL_TUNING = np.zeros(len(_TUNING_BOUNDS))
# Even a hovering view changes a little, as the aircraft sways.
_LEAST_VIEW_SPEED_MPS = 1.0


def channel_steps(times_s: np.ndarray, view_centres_ne_m: np.ndarray) -> np.ndarray:
    """(N, CHANNELS) seconds or metres that each has moved on since the last sighting."""
    steps_s = np.diff(times_s)
    steps_m = np.linalg.norm(np.diff(view_centres_ne_m, axis=0), axis=1)
    steps_m = np.maximum(steps_m, _LEAST_VIEW_SPEED_MPS * steps_s)
    steps = np.where(_GOES_BY_GROUND, steps_m[:, None], steps_s[:, None])
    return np.vstack([np.full(CHANNELS, np.inf), steps])


def channel_effects(sighting: Sighting) -> np.ndarray:
    """(SIZE, CHANNELS) what each channel does to a sighting.

    As in the localizer, a turn and a false perspective leave the middle of the view where it is.
    """
    north_m, east_m = sighting.camera_ned_m[:2] - sighting.view_centre_ne_m
    forward = sighting.ned_from_camera[:, 0]
    effects = np.eye(SIZE, CHANNELS)
    effects[:3, FOCAL] = forward * (forward @ [north_m, east_m, -sighting.height_agl_m])
    effects[POSITION, _SHIFT] = np.eye(2)
    effects[[0, 1, HEADING], _TURN] = -east_m, north_m, 1
    return effects


class Noise:
    """The covariance of N sightings' residuals: their own, plus the wander, all by channel."""

    def __init__(self, steps: np.ndarray, own_information: np.ndarray, tuning: np.ndarray) -> None:
        sigmas, spans = (np.exp(tuning[:-1]).reshape(2, -1) * _USUAL)[:, _WANDER_OF_CHANNEL]
        self._own = own_information / (math.exp(tuning[-1]) * _USUAL_INFLATION) ** 2
        kept = np.exp(-steps / spans)
        fresh = 1 / (sigmas**2 * (1 - kept**2))

        # The wander's information links only neighbours in time, so the sum is a banded matrix.
        bands = np.zeros((CHANNELS + 1, len(steps), CHANNELS))
        for offset in range(CHANNELS):
            bands[offset, :, : CHANNELS - offset] = np.diagonal(self._own, -offset, 1, 2)
        bands[0] += fresh
        bands[0, :-1] += (fresh * kept**2)[1:]
        bands[CHANNELS, :-1] = -(fresh * kept)[1:]
        self._factor = cholesky_banded(bands.reshape(CHANNELS + 1, -1), lower=True)
        # Less a constant that no tuning changes.
        self.log_determinant = float(
            2 * np.log(self._factor[0]).sum() - np.log(fresh).sum() + 2 * fresh.size * tuning[-1]
        )

    def unexplained(self, columns: np.ndarray) -> np.ndarray:
        """(N, CHANNELS, K) residuals less the wander that best explains them."""
        pull = (self._own @ columns).reshape(-1, columns.shape[2])
        return columns - cho_solve_banded((self._factor, True), pull).reshape(columns.shape)

    def products(self, columns: np.ndarray) -> np.ndarray:
        """The (K, K) products of (N, CHANNELS, K) columns, weighted by the inverse covariance."""
        weighted = self._own @ self.unexplained(columns)
        return columns.reshape(-1, columns.shape[2]).T @ weighted.reshape(-1, columns.shape[2])

    def surprises(self, residuals: np.ndarray) -> np.ndarray:
        """(N,) squared sigmas by which each sighting's residuals stand out from its neighbours'."""
        own = self.unexplained(residuals[..., None])
        return (own * (self._own @ own)).sum(axis=(1, 2))


def tune(
    steps: np.ndarray, own_information: np.ndarray, jacobian: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """The likeliest tuning, whatever the unknowns, which have unit priors."""
    columns = np.concatenate([jacobian, residuals[..., None]], axis=2)

    def cost(tried: np.ndarray) -> float:
        tuning = _with_relief(tried)
        noise = Noise(steps, own_information, tuning)
        products = noise.products(columns)
        information, pull = products[:-1, :-1] + np.eye(jacobian.shape[2]), products[:-1, -1]
        misfit = products[-1, -1] - pull @ np.linalg.solve(information, pull)
        volume = noise.log_determinant + np.linalg.slogdet(information)[1]
        # A short flight cannot measure them all, so each is expected within e times the usual.
        return float(misfit + volume + tuning @ tuning)

    options = {"eps": 1e-4, "ftol": 1e-5, "maxiter": 40}
    best = minimize(cost, USUAL_TUNING, method="L-BFGS-B", bounds=_TUNING_BOUNDS, options=options)
    return _with_relief(best.x)


def _with_relief(tuning: np.ndarray) -> np.ndarray:
    """Ground whose slope changes also falsifies the perspective, by about as much.

    The matches understate that, since they lean towards the localizer's focal length.
    """
    focal, slope = (list(_WANDERS).index(name) for name in ("focal", "slope"))
    tied = tuning.copy()
    tied[focal] = max(tuning[focal], tuning[slope] + math.log(_USUAL[0, slope] / _USUAL[0, focal]))
    return tied
