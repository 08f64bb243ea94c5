"""The estimator's state and its covariance, which only this module changes."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from onloc_edge.geometry.attitude import rotation_from_vector
from onloc_edge.geometry.terrain import Terrain
from onloc_edge.localizer.estimator.signatures import Signatures
from onloc_edge.localizer.odometry.motion import Lens

# The camera now, and at odometry's key frame: north, east and down, and a turn about those axes.
POSITION, DOWN, ATTITUDE, HEADING = slice(0, 2), 2, slice(3, 6), 5
KEY_POSITION, KEY_DOWN, KEY_ATTITUDE, KEY_HEADING = slice(6, 8), 8, slice(9, 12), 11
PLACE, POSE, KEY_PLACE, KEY_POSE = slice(0, 3), slice(0, 6), slice(6, 9), slice(6, 12)
# Used only to coast through frames that odometry misses. It is never sent.
VELOCITY = slice(12, 14)
# The logarithm of the metres in odometry's unit of length.
SCALE = 14
# The sensors' errors that wander, and those that stay. The barometer's zero is the datum.
TILT_ERROR, COMPASS_ERROR, BAROMETER_ERROR = slice(15, 17), 17, 18
MOUNT, COMPASS_BIAS, DATUM = slice(19, 22), 22, 23
# The logarithm of the focal scale.
FOCAL = 24
# The ground in view: its height over the area's own at the pivot, and its rise north and east.
GROUND, SLOPE = 25, slice(26, 28)
# How the map of the ground in view is out of place: a shift, a turn and a false perspective.
VIEW_SHIFT, VIEW_TURN, VIEW_FOCAL, VIEW_ERRORS = slice(28, 30), 30, 31, slice(28, 32)
# The false turn that odometry sees for each depth of the scene flown, from a lens's distortion.
BEND = 32
# A stretch and a shear of the map in view, which no pose of the camera can stand in for.
VIEW_STRETCH = slice(33, 35)
# Nil, until the barometer steps or drifts.
BAROMETER_BIAS = 35
SIZE = 36

Index = int | slice


@dataclass(eq=False)
class State:
    """An error-state filter. The two attitudes are matrices, and their places in `values` are nil.

    `terrain` is None where the place is unknown or the area has no DEM. The ground's height and
    slope are taken at `pivot_ne_m`, which was the middle of the view from `pivot_height_m` up.
    """

    ned_from_camera: np.ndarray
    ned_from_key: np.ndarray
    pivot_ne_m: np.ndarray
    pivot_height_m: float
    terrain: Terrain | None = None
    # As odometry has it. Its distortion is taken as it is, and its focal scale as evidence.
    lens: Lens | None = None
    # The logarithm of the focal scale, as it was a few seconds ago.
    settled_focal: float = 0.0
    values: np.ndarray = field(default_factory=lambda: np.zeros(SIZE))
    signatures: Signatures = field(default_factory=lambda: Signatures.of(np.zeros((SIZE, 0))))
    _covariance: np.ndarray = field(default_factory=lambda: np.zeros((SIZE, SIZE)))

    def copy(self) -> "State":
        """One that can go its own way."""
        return replace(self, values=self.values.copy(), _covariance=self._covariance.copy())

    def covariance(self, index: Index) -> np.ndarray:
        """Of one part of the state."""
        return self._covariance[index, index]

    def covariance_of(self, jacobian: np.ndarray) -> np.ndarray:
        """Of something that depends on the state by this (M, SIZE) Jacobian."""
        return jacobian @ self._covariance @ jacobian.T

    def transform(self, jacobian: np.ndarray) -> None:
        """Carry the covariance through a change of the state with this (SIZE, SIZE) Jacobian."""
        self._covariance = self.covariance_of(jacobian)
        self.signatures = self.signatures.with_errors(jacobian @ self.signatures.errors)

    def add_noise(self, index: Index, covariance: np.ndarray | float) -> None:
        """To one part; a number is each element's own variance."""
        if isinstance(index, slice) and np.ndim(covariance) == 0:
            covariance = covariance * np.eye(index.stop - index.start)
        self._covariance[index, index] += covariance

    def add_noise_along(self, direction: np.ndarray, sigma: float) -> None:
        """One unknown that moves the whole state by a (SIZE,) direction."""
        self._covariance += sigma**2 * np.outer(direction, direction)

    def relax(self, index: Index, kept: float, sigma: float) -> None:
        """A step of a Gauss-Markov process. With nothing `kept`, the part starts afresh."""
        self.values[index] *= kept
        self._covariance[index] *= kept
        self._covariance[:, index] *= kept
        self.add_noise(index, (1 - kept**2) * sigma**2)
        errors = self.signatures.errors.copy()
        errors[index] *= kept
        self.signatures = self.signatures.with_errors(errors)

    def admit(self, columns: np.ndarray, sigmas: np.ndarray) -> None:
        """Allow for some of the signatures' faults, as if from their beginning."""
        self.signatures, change, covariance = self.signatures.admitting(columns, sigmas)
        self._covariance += covariance
        self.correct(change)

    def shown_step(
        self, index: int, jacobian: np.ndarray, innovations: np.ndarray, sigmas: float
    ) -> float:
        """How far one element must have stepped, if a measurement shows it out by over `sigmas`."""
        spread = self.covariance_of(jacobian) + np.eye(len(jacobian))
        weighted = np.linalg.solve(spread, jacobian[:, index])
        information = float(weighted @ jacobian[:, index])
        shown = float(weighted @ innovations) ** 2
        is_shown = shown > sigmas**2 * information > 0
        return math.sqrt(shown - information) / information if is_shown else 0.0

    def surprise(self, jacobian: np.ndarray, innovations: np.ndarray) -> float:
        """The normalised innovation squared of a measurement."""
        spread = self.covariance_of(jacobian) + np.eye(len(jacobian))
        return float(innovations @ np.linalg.solve(spread, innovations))

    def update(self, jacobian: np.ndarray, innovations: np.ndarray) -> None:
        """Take (M,) innovations, in sigmas of their independent noise, and their Jacobian."""
        shared = jacobian @ self._covariance
        spread = shared @ jacobian.T + np.eye(len(jacobian))
        gain = np.linalg.solve(spread, shared).T
        self.signatures = self.signatures.updated(jacobian, spread, gain, innovations)
        # The Joseph form stays positive whatever the rounding.
        self._covariance = self.covariance_of(np.eye(SIZE) - gain @ jacobian) + gain @ gain.T
        self._covariance = (self._covariance + self._covariance.T) / 2
        self.correct(gain @ innovations)

    def correct(self, change: np.ndarray) -> None:
        """Move the mean by a (SIZE,) change."""
        self.ned_from_camera = rotation_from_vector(change[ATTITUDE]) @ self.ned_from_camera
        self.ned_from_key = rotation_from_vector(change[KEY_ATTITUDE]) @ self.ned_from_key
        self.values = self.values + change
        self.values[ATTITUDE] = self.values[KEY_ATTITUDE] = 0.0
