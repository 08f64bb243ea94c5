"""The pose that most matches agree on. It sorts them into right and wrong for the estimator."""

from dataclasses import dataclass

import numpy as np

from onloc_edge.localizer.measurement import (
    POSE_SIZE,
    PosePrior,
    Relief,
    change_between,
    changed,
    ground_tracks,
    land,
)
from onloc_edge.localizer.pose import Pose

# Roofs and crowns stand about this far off the surface that most matches lie on.
_SURFACE_SIGMA_M = 3.0
# The robust loss starts wide, to draw in a rough pose, and narrows to about one sigma.
_LOSS_SCALES = (5.0, 4.0, 3.0, 2.0, 2.0, 1.5, 1.5, 1.5)


@dataclass(frozen=True, eq=False)
class Solution:
    """A pose, with where its N rays land, (N, 2), and the (N,) weights of their matches.

    `whiten`, (N, 2, 2), turns a miss into sigmas. `information`, (9, 9), is the matches' alone.
    """

    pose: Pose
    landed_ne_m: np.ndarray
    whiten: np.ndarray
    weights: np.ndarray
    information: np.ndarray


def solve(
    start: Pose,
    rays_camera: np.ndarray,
    map_ne_m: np.ndarray,
    peak_covariance_m2: np.ndarray,
    prior: PosePrior,
    trust: np.ndarray | None = None,
) -> Solution:
    """Fit a pose so that (N, 3) rays land on (N, 2) points, each with a (2, 2) covariance.

    With `trust`, (N,) weights up to one, `start` is taken to be close already.
    """
    pose, relief = start, Relief.under(start, rays_camera, map_ne_m)
    prior_information = np.linalg.inv(prior.covariance)
    # An unknown roof or hill moves a point only along its ray's ground track.
    lean_m = _SURFACE_SIGMA_M * ground_tracks(start, rays_camera)
    covariance_m2 = peak_covariance_m2 + lean_m[:, :, None] * lean_m[:, None, :]
    whiten = np.linalg.inv(np.linalg.cholesky(covariance_m2))

    for loss_scale in _LOSS_SCALES if trust is None else _LOSS_SCALES[-3:]:
        landed_ne_m, jacobian = land(pose, rays_camera, relief)
        misses = (whiten @ (landed_ne_m - map_ne_m)[..., None])[..., 0]
        squares = (misses**2).sum(axis=1)
        weights = (1 if trust is None else trust) / (1 + squares / loss_scale**2 / 2) ** 2
        stacked = (whiten @ jacobian).reshape(-1, POSE_SIZE)
        weighted = stacked.T * np.repeat(weights, 2)
        information = weighted @ stacked
        gradient = weighted @ misses.ravel() + prior_information @ change_between(prior.pose, pose)
        step = -np.linalg.solve(information + prior_information, gradient)
        pose = changed(pose, step)
    return Solution(pose, landed_ne_m + jacobian @ step, whiten, weights, information)
