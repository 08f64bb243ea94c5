"""What the localizer is compared with. Both use its model and its area, one frame at a time."""

import cv2
import numpy as np

from onloc_edge.area.area import Area
from onloc_edge.embedding import Engine
from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.footprint import ground_windows
from onloc_edge.geometry.plane import Grid
from onloc_edge.geometry.rectify import GroundWindow, rectify
from onloc_edge.localizer.verdict import Position, Status, Verdict
from onloc_edge.observation import Observation

_CANDIDATES = 5
# The view at 0.5 m, and each patch with half a stride more on every side.
_VIEW_PX, _MAP_PX, _MAP_RESOLUTION_M = 400, 600, 0.5
# Lowe's ratio, and the usual RANSAC settings of visual localization.
_RATIO, _REPROJECTION_PX, _MIN_INLIERS = 0.8, 8.0, 12


class Retrieval:
    """Takes the middle of the rectified view to be the middle of the best patch."""

    def __init__(
        self, area: Area, engine: Engine, camera: Camera, takeoff_elevation_m: float | None = None
    ) -> None:
        self._area, self._engine, self._camera = area, engine, camera
        self._rise_m = 0.0
        if area.terrain is not None and takeoff_elevation_m is not None:
            self._rise_m = takeoff_elevation_m - float(np.median(area.terrain.elevations_m))

    def locate(self, frame_bgr: np.ndarray, seen: Observation) -> Verdict:
        """A position with no covariance, or a refusal. An unknown heading is taken as north."""
        attitude = rotation_from_angles(seen.roll_deg, seen.pitch_deg, seen.yaw_deg or 0.0)
        windows = ground_windows(self._camera, attitude, max(seen.rel_alt_m + self._rise_m, 10.0))
        if not windows:
            return Verdict(seen.time_s, Status.NO_GROUND_IN_VIEW)
        (embedding,) = self._engine.embed_views(frame_bgr, self._camera, windows)
        patches, _ = self._area.nearest_patches(embedding.descriptor, _CANDIDATES)
        ne_m = self._place(frame_bgr, windows[0], self._area.patch_centres_ne_m[patches])
        if ne_m is None:
            return Verdict(seen.time_s, Status.NO_MATCH)
        position = Position(*self._area.plane.geodetic_from_ne(*ne_m), np.zeros((2, 2)))
        return Verdict(seen.time_s, Status.FIX, position)

    def _place(
        self, frame_bgr: np.ndarray, window: GroundWindow, centres_ne_m: np.ndarray
    ) -> np.ndarray | None:
        return centres_ne_m[0] - [window.centre_north_m, window.centre_east_m]


class RetrievalSiftPnp(Retrieval):
    """Matches SIFT between the rectified view and the five best patches, and solves PnP."""

    def _place(
        self, frame_bgr: np.ndarray, window: GroundWindow, centres_ne_m: np.ndarray
    ) -> np.ndarray | None:
        sift = cv2.SIFT.create()
        points, features = sift.detectAndCompute(
            rectify(frame_bgr, self._camera, window, _VIEW_PX), None
        )
        if len(points) < _MIN_INLIERS:
            return None
        rays = np.array([(*point.pt, 1) for point in points]) @ window.camera_from_pixel(_VIEW_PX).T
        image_xy = rays[:, 1:] / rays[:, :1] * self._camera.fx_px
        best_count, best_ne_m = _MIN_INLIERS - 1, None
        for centre_ne_m in centres_ne_m:
            grid = Grid.around(*centre_ne_m, _MAP_RESOLUTION_M, _MAP_PX, _MAP_PX)
            map_points, map_features = sift.detectAndCompute(self._area.read_grey(grid)[0], None)
            if len(map_points) < _MIN_INLIERS:
                continue
            pairs = cv2.BFMatcher().knnMatch(features, map_features, k=2)
            kept = [first for first, second in pairs if first.distance < _RATIO * second.distance]
            if len(kept) <= best_count:
                continue
            ne_m = grid.ne_from_pixels(np.array([map_points[match.trainIdx].pt for match in kept]))
            count, camera_ne_m = self._solve(ne_m, image_xy[[match.queryIdx for match in kept]])
            if count > best_count:
                best_count, best_ne_m = count, camera_ne_m
        return best_ne_m

    def _solve(self, ne_m: np.ndarray, image_xy: np.ndarray) -> tuple[int, np.ndarray | None]:
        terrain, origin_m = self._area.terrain, ne_m.mean(axis=0)
        up_m = np.zeros(len(ne_m)) if terrain is None else terrain.elevation_m(ne_m)
        ground_ned_m = np.column_stack([ne_m - origin_m, up_m.mean() - up_m])
        lens = np.diag([self._camera.fx_px, self._camera.fx_px, 1.0])
        solved, _, _, inliers = cv2.solvePnPRansac(
            ground_ned_m,
            image_xy,
            lens,
            None,
            iterationsCount=1000,
            reprojectionError=_REPROJECTION_PX,
            flags=cv2.SOLVEPNP_AP3P,
        )
        if not solved or len(np.unique(ne_m[inliers[:, 0]], axis=0)) < _MIN_INLIERS:
            return 0, None
        # OpenCV ends its RANSAC with EPnP, which goes wrong on level ground.
        solved, turn, shift = cv2.solvePnP(
            ground_ned_m[inliers], image_xy[inliers], lens, None, flags=cv2.SOLVEPNP_SQPNP
        )
        if not solved:
            return 0, None
        camera_ned_m = (-cv2.Rodrigues(turn)[0].T @ shift).ravel()
        above_ground = np.isfinite(camera_ned_m).all() and camera_ned_m[2] < 0
        return (len(inliers), origin_m + camera_ned_m[:2]) if above_ground else (0, None)
