"""What one frame's matches say of the camera by themselves, free of the aircraft's sensors."""

from dataclasses import dataclass, replace

import numpy as np

from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.terrain import Terrain
from onloc_edge.localizer.measurement import FOCAL, POSE_SIZE, Relief, ground_tracks, land
from onloc_edge.localizer.pose import Pose
from onloc_edge.localizer.verdict import Match

# After the pose come the other things by which the localizer explains a match: the stretch and the
# shear of the map in view, and the distortion that the lens file leaves.
STRETCH, DISTORTION, SIZE = slice(POSE_SIZE, POSE_SIZE + 2), POSE_SIZE + 2, POSE_SIZE + 3
# Twice as many equations as unknowns, so that the scatter can be measured too.
_MIN_POINTS = SIZE
# So wide that thousands of frames together learn nothing from them; they keep matrices invertible.
_VAGUE_SIGMAS = np.array([1e3] * 3 + [10.0] * (SIZE - 3))
# Roofs and trees scatter a point along its ray's ground track by this many matching errors for
# each metre that the ray runs in a metre of descent.
_RELIEF_RATIO = 2.0
_LEAST_SCATTER_M = 0.05
_LENS_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class Sighting:
    """A fix's pose, the settings' focal scale, and the (SIZE,) `step` that the matches ask for.

    `information`, (SIZE, SIZE), is nil along what one view cannot tell: the camera's tilt from the
    ground's, and height from focal length when it looks straight down.
    """

    camera_ned_m: np.ndarray
    ned_from_camera: np.ndarray
    focal_scale: float
    step: np.ndarray
    information: np.ndarray
    view_centre_ne_m: np.ndarray
    height_agl_m: float


def sight(
    match: Match, camera: Camera, focal_scale: float, terrain: Terrain | None
) -> Sighting | None:
    """From a fix made with `camera` at `focal_scale`; None if it has too few points."""
    count = len(match.pixels_xy)
    if count < _MIN_POINTS:
        return None
    # What the localizer has learnt of the lens in flight is left out: the lens is to be measured.
    pose = Pose(match.camera_ned_m, match.ned_from_camera, terrain, match.view_centre_ne_m)
    map_ne_m, rays_camera = match.ground_ned_m[:, :2], _rays(match, camera, focal_scale)
    relief = Relief.under(pose, rays_camera, map_ne_m)
    landed_ne_m, by_pose = land(pose, rays_camera, relief)
    # The setting scales the lens file, which for a fisheye is not what a pose's focal scale does.
    longer = _rays(match, camera, focal_scale * np.exp(_LENS_STEP))
    by_pose[..., FOCAL] = (land(pose, longer, relief)[0] - landed_ne_m) / _LENS_STEP
    distorted = replace(pose, distortion=_LENS_STEP)
    by_distortion = (land(distorted, rays_camera, relief)[0] - landed_ne_m) / _LENS_STEP
    north_m, east_m = (map_ne_m - pose.pivot_ne_m).T
    by_stretch = np.array([[north_m, east_m], [-east_m, north_m]]).transpose(2, 0, 1)
    by_all = np.dstack([by_pose, by_stretch, by_distortion])

    tracks_ne = ground_tracks(pose, rays_camera)
    bearing_rad = np.arctan2(tracks_ne[:, 1], tracks_ne[:, 0])
    spread = np.hypot(1, _RELIEF_RATIO * np.linalg.norm(tracks_ne, axis=1))
    along = np.column_stack([np.cos(bearing_rad), np.sin(bearing_rad)])
    axes = np.stack([along / spread[:, None], along[:, ::-1] * [-1, 1]], axis=1)
    jacobian, residuals = axes @ by_all, (axes @ (landed_ne_m - map_ne_m)[..., None])[..., 0]

    scatter_m = np.ones(2)
    for _ in range(3):
        weighted = (jacobian / scatter_m[:, None]).reshape(2 * count, -1)
        information = weighted.T @ weighted + np.diag(_VAGUE_SIGMAS**-2)
        step = -np.linalg.solve(information, weighted.T @ (residuals / scatter_m).ravel())
        squares = ((residuals + jacobian @ step) ** 2).sum(axis=0)
        scatter_m = np.maximum(np.sqrt(squares / (count - len(step) / 2)), _LEAST_SCATTER_M)
    return Sighting(
        match.camera_ned_m,
        match.ned_from_camera,
        focal_scale,
        step,
        information,
        match.view_centre_ne_m,
        match.height_agl_m,
    )


def _rays(match: Match, camera: Camera, focal_scale: float) -> np.ndarray:
    lens = replace(camera, fx_px=camera.fx_px * focal_scale, fy_px=camera.fy_px * focal_scale)
    return lens.rays_from_pixels(match.pixels_xy.astype(float))
