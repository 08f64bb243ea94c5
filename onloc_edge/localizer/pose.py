"""A camera over the ground: the thing that registration refines."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from onloc_edge.geometry.attitude import rotation_about_down, turn_between_deg
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.footprint import usable_ground
from onloc_edge.geometry.terrain import Terrain

# Each round cuts the error by the ratio of the slope to the ray's, so three reach a metre or so.
_INTERSECTION_ROUNDS = 3
# A few percent of distortion is undone to a tenth of a pixel in two rounds.
_DISTORTION_ROUNDS = 2
# Distortion is learnt within 55° of the axis, and taken to grow no more beyond.
_WIDEST_TANGENT = 1.4
# Keeps geometry finite when a hypothesis puts the camera at or under the ground.
_LEAST_CLEARANCE_M = 0.5


@dataclass(frozen=True, eq=False)
class Pose:
    """A camera on the area's plane, and the ground as seen from it.

    The ground is `terrain`, or level at zero without one, tilted by `slope_ne` (metres of rise a
    metre) about `pivot_ne_m`, the middle of the view. The true focal length is `focal_scale`
    times the stated one, and down the picture `aspect` times that. Camera rays are always those
    that the stated lens gives for a pixel.
    """

    camera_ned_m: np.ndarray
    ned_from_camera: np.ndarray
    terrain: Terrain | None
    pivot_ne_m: np.ndarray
    slope_ne: tuple[float, float] = (0.0, 0.0)
    focal_scale: float = 1.0
    distortion: float = 0.0
    aspect: float = 1.0

    def directions_ned(self, rays_camera: np.ndarray) -> np.ndarray:
        """The (..., 3) directions that camera rays really have."""
        true_rays = rays_camera.copy()
        true_rays[..., 0] *= self.focal_scale / self._gains(rays_camera)
        true_rays[..., 2] /= self.aspect
        return true_rays @ self.ned_from_camera.T

    def mapped_elevation_m(self, ne_m: np.ndarray) -> np.ndarray:
        """(...) heights that the area gives at (..., 2) positions."""
        return np.zeros(ne_m.shape[:-1]) if self.terrain is None else self.terrain.elevation_m(ne_m)

    def elevation_m(self, ne_m: np.ndarray) -> np.ndarray:
        """(...) heights of the tilted ground."""
        return self.mapped_elevation_m(ne_m) + (ne_m - self.pivot_ne_m) @ self.slope_ne

    @property
    def height_m(self) -> float:
        """The camera's height over the middle of the view."""
        height_m = -self.camera_ned_m[2] - self.mapped_elevation_m(self.pivot_ne_m)
        return max(float(height_m), _LEAST_CLEARANCE_M)

    @property
    def sight_ned_m(self) -> np.ndarray:
        """(3,) along the camera's axis, as deep as the middle of the view."""
        return self.rays_to(self.pivot_ne_m)[0] * self.ned_from_camera[:, 0]

    def ground_ned_m(self, ne_m: np.ndarray) -> np.ndarray:
        """(..., 3) points on the ground."""
        return np.concatenate([ne_m, -self.elevation_m(ne_m)[..., None]], axis=-1)

    def rays_to(self, ne_m: np.ndarray) -> np.ndarray:
        """(..., 3) camera rays that end on the ground at (..., 2) positions."""
        return self.rays_along(self.ground_ned_m(ne_m) - self.camera_ned_m)

    def rays_along(self, directions_ned: np.ndarray) -> np.ndarray:
        """(..., 3) camera rays that really have these directions."""
        rays = directions_ned @ self.ned_from_camera
        rays[..., 2] *= self.aspect
        forward = rays[..., 0] = rays[..., 0] / self.focal_scale
        for _ in range(_DISTORTION_ROUNDS if self.distortion else 0):
            rays[..., 0] = forward * self._gains(rays)
        return rays

    def meet_ground(self, unit_ne: np.ndarray) -> np.ndarray:
        """Where rays that travel (N, 2) `unit_ne` for each metre of descent reach the ground."""
        drop_m = np.full(len(unit_ne), self.height_m)
        for _ in range(_INTERSECTION_ROUNDS):
            ne_m = self.camera_ned_m[:2] + unit_ne * drop_m[:, None]
            clearance_m = -self.camera_ned_m[2] - self.elevation_m(ne_m)
            # Grazing rays on slopes would otherwise run away.
            drop_m = np.clip(clearance_m, self.height_m / 2, self.height_m * 2)
        return self.camera_ned_m[:2] + unit_ne * drop_m[:, None]

    def moved(self, shift_ne_m: np.ndarray, scale: float = 1.0, turn_deg: float = 0.0) -> "Pose":
        """The pose whose view is this one's, scaled and turned about the pivot, then shifted."""
        turn = rotation_about_down(turn_deg)
        pivot_ne_m = self.pivot_ne_m + shift_ne_m
        from_pivot_m = self.camera_ned_m - self.ground_ned_m(self.pivot_ne_m)
        pivot_ned_m = np.append(pivot_ne_m, -self.mapped_elevation_m(pivot_ne_m))
        return replace(
            self,
            camera_ned_m=pivot_ned_m + scale * turn @ from_pivot_m,
            ned_from_camera=turn @ self.ned_from_camera,
            pivot_ne_m=pivot_ne_m,
        )

    def reframed(self, tilted_as: np.ndarray, focal_scale: float) -> "Pose":
        """One with that attitude's tilt and another lens, whose same pixel shows the pivot."""
        turn = rotation_about_down(turn_between_deg(tilted_as, self.ned_from_camera))
        plain = Pose(
            self.camera_ned_m, turn @ tilted_as, self.terrain, self.pivot_ne_m, (0, 0), focal_scale
        )
        sight_ned_m = plain.directions_ned(self.rays_to(self.pivot_ne_m))
        return replace(plain, camera_ned_m=self.ground_ned_m(self.pivot_ne_m) - sight_ned_m)

    def _gains(self, rays_camera: np.ndarray) -> np.ndarray:
        """(...) how much farther off the axis the rays are than the stated lens says."""
        squares = rays_camera**2
        tangents2 = (squares[..., 1] + squares[..., 2]) / (squares[..., 0] + 1e-12)
        return 1 + self.distortion * np.minimum(tangents2, _WIDEST_TANGENT**2)


def view_centre_ne_m(camera: Camera, pose: Pose) -> np.ndarray:
    """The middle of the ground worth matching, or the point below when there is none."""
    unit_ne, _ = usable_ground(camera, pose.ned_from_camera)
    if len(unit_ne) == 0:
        return pose.camera_ned_m[:2]
    return pose.meet_ground(unit_ne.mean(axis=0, keepdims=True))[0]


def footprint_side_m(camera: Camera, pose: Pose) -> float:
    """The side of a square as large as the ground worth matching."""
    unit_ne, _ = usable_ground(camera, pose.ned_from_camera)
    if len(unit_ne) < 3:
        return 0.0
    return pose.height_m * math.sqrt(cv2.contourArea(cv2.convexHull(unit_ne.astype(np.float32))))
