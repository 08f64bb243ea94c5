"""The one model of a match with the map: where a camera ray lands, and how that changes."""

from dataclasses import dataclass, replace

import numpy as np

from onloc_edge.geometry.attitude import rotation_from_vector, skew, vector_between_rad
from onloc_edge.localizer.pose import Pose

# A change of pose: north, east and down in metres, a turn about each of those axes in radians, the
# logarithm of the focal scale, and the ground's rise to the north and the east.
POSE_SIZE = 9
POSITION, DOWN, TURN, HEADING, FOCAL, SLOPE = slice(0, 2), 2, slice(3, 6), 5, 6, slice(7, 9)

# Rays flatter than this (3°) come only from a diverging solve.
_MIN_DESCENT = 0.05


@dataclass(frozen=True, eq=False)
class PosePrior:
    """A pose and the (9, 9) covariance of its error."""

    pose: Pose
    covariance: np.ndarray


@dataclass(frozen=True, eq=False)
class Correspondences:
    """(N, 3) camera rays and the (N, 2) map points that they show, from a camera near `pose`.

    `whiten`, (N, 2, 2), turns a ray's miss into independent sigmas. It is nil for an outlier.
    """

    pose: Pose
    rays_camera: np.ndarray
    map_ne_m: np.ndarray
    whiten: np.ndarray

    def linearised(self) -> tuple[np.ndarray, np.ndarray]:
        """The (2 N,) misses at `pose`, in sigmas, and their (2 N, 9) Jacobian."""
        relief = Relief.under(self.pose, self.rays_camera, self.map_ne_m)
        landed_ne_m, jacobian = land(self.pose, self.rays_camera, relief)
        misses = self.whiten @ (landed_ne_m - self.map_ne_m)[..., None]
        return misses.ravel(), (self.whiten @ jacobian).reshape(-1, POSE_SIZE)


@dataclass(frozen=True, eq=False)
class Relief:
    """For N rays: (N,) mapped heights where they land, and (N, 2) places from the pivot."""

    mapped_m: np.ndarray
    from_pivot_m: np.ndarray

    @classmethod
    def under(cls, pose: Pose, rays_camera: np.ndarray, map_ne_m: np.ndarray) -> "Relief":
        """The slope acts where the rays land: at the map points it would absorb their noise."""
        from_pivot_m = pose.meet_ground(ground_tracks(pose, rays_camera)) - pose.pivot_ne_m
        return cls(pose.mapped_elevation_m(map_ne_m), from_pivot_m)


def ground_tracks(pose: Pose, rays_camera: np.ndarray) -> np.ndarray:
    """(N, 2) metres north and east that each ray runs in a metre of descent."""
    rays_ned = pose.directions_ned(rays_camera)
    least = _MIN_DESCENT * np.linalg.norm(rays_ned, axis=1, keepdims=True)
    return rays_ned[:, :2] / np.maximum(rays_ned[:, 2:], least)


def land(pose: Pose, rays_camera: np.ndarray, relief: Relief) -> tuple[np.ndarray, np.ndarray]:
    """Where (N, 3) rays land, (N, 2), and the (N, 2, 9) Jacobian for a change of pose."""
    unit_ne = ground_tracks(pose, rays_camera)
    drop_m = -pose.camera_ned_m[2] - relief.mapped_m - relief.from_pivot_m @ pose.slope_ne
    offsets_ned_m = np.column_stack([unit_ne * drop_m[:, None], drop_m])
    onto_ground = np.zeros((len(unit_ne), 2, 3))
    onto_ground[:, 0, 0] = onto_ground[:, 1, 1] = 1
    onto_ground[:, :, 2] = -unit_ne
    forward = pose.ned_from_camera[:, 0]
    by_focal = onto_ground @ forward * (offsets_ned_m @ forward)[:, None]
    by_slope = -unit_ne[:, :, None] * relief.from_pivot_m[:, None, :]
    jacobian = np.concatenate(
        [onto_ground, -onto_ground @ skew(offsets_ned_m), by_focal[..., None], by_slope], axis=2
    )
    return pose.camera_ned_m[:2] + offsets_ned_m[:, :2], jacobian


def changed(pose: Pose, change: np.ndarray) -> Pose:
    """The pose after a (9,) change."""
    return replace(
        pose,
        camera_ned_m=pose.camera_ned_m + change[:3],
        ned_from_camera=rotation_from_vector(change[TURN]) @ pose.ned_from_camera,
        focal_scale=pose.focal_scale * np.exp(change[FOCAL]),
        slope_ne=tuple(pose.slope_ne + change[SLOPE]),
    )


def change_between(before: Pose, after: Pose) -> np.ndarray:
    """The (9,) change that takes one pose to another with the same pivot."""
    return np.concatenate(
        [
            after.camera_ned_m - before.camera_ned_m,
            vector_between_rad(before.ned_from_camera, after.ned_from_camera),
            [np.log(after.focal_scale / before.focal_scale)],
            np.subtract(after.slope_ne, before.slope_ne),
        ]
    )
