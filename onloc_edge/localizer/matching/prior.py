"""What a search starts from: the camera's attitude and height, and nothing of its position."""

import math
from dataclasses import dataclass, replace

import numpy as np

from onloc_edge.geometry.attitude import rotation_about_down, turn_between_deg
from onloc_edge.geometry.terrain import Terrain
from onloc_edge.localizer.measurement import PosePrior
from onloc_edge.localizer.pose import Pose

# Alignment leaves the position and the heading this good, and the matches then fix them far better.
_ALIGNED_SIGMA_M, _ALIGNED_YAW_SIGMA_DEG = 100.0, 5.0
# Barometers drift and datums differ by tens of metres: the offset is solved for, not trusted.
_ALTITUDE_SIGMA_M = 20.0
# Without a DEM, the ground in view may be 30 % nearer or farther than take-off level.
_UNMAPPED_HEIGHT_SHARE = 0.3
# Ground that the area knows nothing of slopes by a few percent; a DEM leaves much less unknown.
_SLOPE_SIGMA_UNMAPPED, _SLOPE_SIGMA_MAPPED = 0.04, 0.01
# Loose enough that the right blocks are chosen with a data sheet's focal length.
_FOCAL_SIGMA = 0.02


@dataclass(frozen=True, eq=False)
class AttitudeHeightPrior:
    """`altitude_m` is on the terrain's datum, or over the ground when `follows_ground`."""

    ned_from_camera: np.ndarray
    tilt_sigma_deg: float
    yaw_sigma_deg: float
    altitude_m: float
    terrain: Terrain | None
    follows_ground: bool
    focal_scale: float = 1.0
    distortion: float = 0.0

    def turned(self, turn_deg: float) -> "AttitudeHeightPrior":
        """The same, with the heading turned to the right."""
        return replace(self, ned_from_camera=rotation_about_down(turn_deg) @ self.ned_from_camera)

    def height_over_m(self, ne_m: np.ndarray) -> np.ndarray:
        """(...) heights that the camera would have over the ground at (..., 2) places."""
        if self.terrain is None or self.follows_ground:
            return np.full(ne_m.shape[:-1], self.altitude_m)
        return self.altitude_m - self.terrain.elevation_m(ne_m)

    def pose_looking_at(self, ground_ne_m: np.ndarray, from_camera_ned_m: np.ndarray) -> Pose:
        """The pose that sees this ground point at this (3,) offset from itself."""
        pose = Pose(np.zeros(3), self.ned_from_camera, self.terrain, ground_ne_m)
        camera_ned_m = pose.ground_ned_m(ground_ne_m) - from_camera_ned_m
        return replace(
            pose,
            camera_ned_m=camera_ned_m,
            focal_scale=self.focal_scale,
            distortion=self.distortion,
        )

    def at(self, aligned: Pose) -> PosePrior:
        """This tilt and height, at the place and heading that alignment found."""
        camera_ne_m, altitude_m = aligned.camera_ned_m[:2], self.altitude_m
        if self.follows_ground:
            altitude_m += float(aligned.mapped_elevation_m(camera_ne_m))
        turn_deg = turn_between_deg(self.ned_from_camera, aligned.ned_from_camera)
        pose = Pose(
            np.append(camera_ne_m, -altitude_m),
            self.turned(turn_deg).ned_from_camera,
            self.terrain,
            aligned.pivot_ne_m,
            focal_scale=self.focal_scale,
            distortion=self.distortion,
            aspect=aligned.aspect,
        )
        down_sigma_m, slope_sigma = _ALTITUDE_SIGMA_M, _SLOPE_SIGMA_MAPPED
        if self.terrain is None:
            down_sigma_m = math.hypot(down_sigma_m, _UNMAPPED_HEIGHT_SHARE * altitude_m)
            slope_sigma = _SLOPE_SIGMA_UNMAPPED
        turn_sigmas_rad = np.radians([self.tilt_sigma_deg] * 2 + [_ALIGNED_YAW_SIGMA_DEG])
        sigmas = [*[_ALIGNED_SIGMA_M] * 2, down_sigma_m, *turn_sigmas_rad, _FOCAL_SIGMA]
        return PosePrior(pose, np.diag(np.square([*sigmas, slope_sigma, slope_sigma])))
