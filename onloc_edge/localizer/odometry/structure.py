"""Corners with their depths, and where a step of the camera puts them in the next picture."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from onloc_edge.geometry.attitude import rotation_from_vector, skew

# The unknowns: travel, turn, the lens's three errors, and then the depths.
LENS_SIZE = 3
STEP_SIZE, SHARED_SIZE = 6, 6 + LENS_SIZE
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


def median(values: np.ndarray) -> float:
    """Of (N,) values. NumPy's own takes five times as long over so few."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def true_rays(tangents: np.ndarray, lens: np.ndarray) -> np.ndarray:
    """(N, 3) rays. The focal scale is their forward part, so that it leaves a map's scale alone."""
    rays = np.full((len(tangents), 3), math.exp(lens[0]))
    rays[:, 1:] = tangents * (1 + lens[1] * squared(tangents))
    return rays


def squared(vectors: np.ndarray) -> np.ndarray:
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
        tangents = ideal / (1 + distortion * squared(tangents))

    # With the corners along the last axis, where NumPy's loops are long and quick.
    camera_from_key, jacobian = step.key_from_camera.T, np.empty((3, SHARED_SIZE + 1, len(points)))
    jacobian[:, :3], jacobian[:, 3:6] = -camera_from_key[..., None], skew(points).transpose(1, 2, 0)
    jacobian[:, 6] = camera_from_key[:, :1] * points_key[:, 0]
    bulge = known.tangents * squared(known.tangents) * np.exp(known.log_depths)[:, None]
    jacobian[:, 7] = camera_from_key[:, 1:] @ bulge.T
    jacobian[:, 8] = camera_from_key @ _swept(points_key, known.rates_rps).T - swept.T
    jacobian[:, 9] = camera_from_key @ points_key.T
    jacobian /= forward.T
    jacobian[0, 6] -= 1
    across, squares = tangents.T[:, None].copy(), squared(tangents)[:, 0]
    by_ideal = focal_scale * jacobian[1:] - ideal.T[:, None].copy() * jacobian[0]
    by_ideal[:, 7] -= across[:, 0] * squares
    # The inverse of the distortion's own Jacobian.
    radial = across[0] * by_ideal[0] + across[1] * by_ideal[1]
    by_ideal -= across * radial * (2 * distortion / (1 + 3 * distortion * squares))
    jacobian[1:] = by_ideal / (1 + distortion * squares)
    return np.hstack([np.log(forward / focal_scale), tangents]), jacobian.transpose(2, 0, 1).copy()


def changed(known: Structure, step: Step, change: np.ndarray) -> tuple[Structure, Step]:
    """After a change of the unknowns."""
    lens = known.lens + change[STEP_SIZE:SHARED_SIZE]
    log_depths = known.log_depths + change[SHARED_SIZE:]
    turned = step.key_from_camera @ rotation_from_vector(change[3:6])
    return replace(known, lens=lens, log_depths=log_depths), Step(step.travel + change[:3], turned)
