"""What visual odometry is told of a frame, and what it tells the estimator."""

from dataclasses import dataclass

import numpy as np

from onloc_edge.localizer.odometry.bundle import Step


@dataclass(frozen=True, eq=False)
class Expectation:
    """The last frame as it was estimated, and the change since then as the sensors give it.

    `turn_sigmas_rad`, (3,), is about north, east and down.
    """

    ned_from_last: np.ndarray
    last_height_m: float
    ned_from_camera: np.ndarray
    turn_sigmas_rad: np.ndarray
    climb_m: float


@dataclass(frozen=True, eq=False)
class MeanVelocity:
    """Over the last `interval_s`, on the camera's axes: (3,), with a (3, 3) covariance."""

    per_s: np.ndarray
    covariance: np.ndarray
    interval_s: float


@dataclass(frozen=True)
class Lens:
    """The logarithm of the focal scale and the radial distortion that a frame was solved with.

    The key frame's focal scale and its variance hold each earlier frame's evidence just once.
    """

    log_focal: float
    distortion: float
    key_log_focal: float
    key_focal_variance: float


@dataclass(frozen=True, eq=False)
class Motion:
    """A frame relative to the key frame. Lengths are in the odometry's own unit.

    `covariance` is (6, 6), of the step's travel and turn. `points`, (N, 3), are the corners on the
    camera's axes, and `depth_sigmas`, (N,), the relative errors of their depths.
    """

    step: Step
    covariance: np.ndarray
    velocity: MeanVelocity
    rate_dps: float
    points: np.ndarray
    depth_sigmas: np.ndarray
    lens: Lens
    # The last frame has become the key, which blurred the logarithm of the unit by this variance.
    is_key_new: bool = False
    scale_variance: float = 0.0
    # Set when the unit starts anew: the last frame's corners were taken to lie this far below it.
    unit_height_m: float | None = None

    @property
    def depth(self) -> float:
        """The corners' median distance."""
        return float(np.median(np.linalg.norm(self.points, axis=1)))

    @property
    def parallax(self) -> float:
        """The travel since the key frame, over the distance to the corners."""
        return float(np.linalg.norm(self.step.travel) / self.depth)
