"""Chosen frames, and each one laid over the map where the localizer put it."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from onloc_edge.area.area import Area
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.footprint import MIN_DEPRESSION_DEG
from onloc_edge.geometry.plane import Grid
from onloc_edge.geometry.rectify import shrink
from onloc_edge.localizer.verdict import Match
from onloc_edge.replay.outcome import Outcome

PICTURE_PX = 480
_FIXES_SHOWN = 6
_OUTLINE_BGR = (0, 230, 255)


def chosen_fixes(outcomes: Sequence[Outcome]) -> list[tuple[Outcome, str]]:
    """The fix most in need of a look, the weakest match, and others of ground far from theirs."""
    matches = {o: match for o in outcomes if (match := o.verdict.match)}
    if not matches:
        return []
    fixes = list(matches)
    chosen = {min(fixes, key=lambda fix: matches[fix].score): "weakest match"}
    if scored := [fix for fix in fixes if fix.truth]:
        chosen[max(scored, key=lambda fix: fix.error_m or 0)] = "largest error"
    centres_m = np.array([match.ground_ned_m[:, :2].mean(axis=0) for match in matches.values()])
    for _ in range(_FIXES_SHOWN - len(chosen)):
        apart_m = cdist(centres_m, centres_m[[fixes.index(fix) for fix in chosen]]).min(axis=1)
        chosen.setdefault(fixes[apart_m.argmax()], "")
    return sorted(chosen.items(), key=lambda item: item[0].verdict.time_s)


def thumbnail(frame_bgr: np.ndarray) -> np.ndarray:
    """The frame at the report's size."""
    scale = min(1.0, PICTURE_PX / max(frame_bgr.shape[:2]))
    return cv2.resize(frame_bgr, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def overlay(
    area: Area, frame_bgr: np.ndarray, camera: Camera, match: Match
) -> tuple[np.ndarray, np.ndarray]:
    """The map round the matched ground, north up, and the same with the frame draped on it."""
    matched_m = np.vstack([match.ground_ned_m[:, :2], match.view_centre_ne_m])
    side_m = max(1.4 * np.ptp(matched_m, axis=0).max(), match.height_agl_m)
    north_m, east_m = (matched_m.min(axis=0) + matched_m.max(axis=0)) / 2
    grid = Grid.around(north_m, east_m, side_m / PICTURE_PX, PICTURE_PX, PICTURE_PX)
    map_bgr, _ = area.read_colour(grid)

    ne_m = np.stack(np.broadcast_arrays(*grid.axes_m()), axis=-1)
    down_m = -area.terrain.elevation_m(ne_m) if area.terrain else np.zeros(ne_m.shape[:2])
    rays_ned = np.dstack([ne_m, down_m]) - match.camera_ned_m
    ranges_m = np.linalg.norm(rays_ned, axis=-1)
    factor = int(grid.resolution_m * camera.fx_px / np.median(ranges_m))
    small_bgr, small_camera = shrink(frame_bgr, camera, max(1, factor))
    pixels_xy, seen = small_camera.pixels_from_rays(rays_ned @ match.ned_from_camera)
    seen &= rays_ned[..., 2] > ranges_m * np.sin(np.radians(MIN_DEPRESSION_DEG))
    draped_bgr = cv2.remap(small_bgr, pixels_xy.astype(np.float32), None, cv2.INTER_LINEAR)

    layers = map_bgr.copy(), np.where(seen[..., None], draped_bgr, map_bgr)
    outlines, _ = cv2.findContours(
        seen.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    for layer in layers:
        cv2.drawContours(layer, outlines, -1, _OUTLINE_BGR, 1, cv2.LINE_AA)
        for x_px, y_px in grid.pixels_from_ne(match.ground_ned_m[:, :2]):
            cv2.circle(layer, (round(x_px), round(y_px)), 2, _OUTLINE_BGR, cv2.FILLED, cv2.LINE_AA)
    return layers
