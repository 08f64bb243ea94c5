"""Finding a video's moment in a log, by how the picture moves and how the log says it should.

Both sides give the camera's apparent rates about its three axes: its own turning, and the slide of
the ground beneath it. A camera's clock plays no part, so it may be hours out.
"""

import cv2
import numpy as np
from scipy.signal import correlate
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from onloc_edge.formats.video_file import Video
from onloc_edge.geometry.attitude import vector_between_rad
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.plane import LocalPlane
from onloc_edge.importers.pointing import Pointing
from onloc_edge.importers.telemetry import Track

# Fast enough for an airframe's sway, which takes about a second.
_STEP_S = 0.1
_PICTURE_WIDTH_PX = 240
_MOST_CORNERS, _FEWEST_CORNERS = 120, 15
# A corner followed forwards and back must return this near to where it began.
_ROUND_TRIP_PX = 1.0
# Nearer ground than this blurs, and its height above take-off says little of its distance.
_NEAREST_GROUND_M = 10.0
# A jolt or a lost frame must not outweigh the rest.
_FASTEST_RAD_PER_S = 1.0
# A shorter stretch of sway resembles too many others.
_SHORTEST_OVERLAP_S = 8.0
# Of the shorter of the two, since either may have been started first.
_LEAST_OVERLAP_SHARE = 0.5
_LEAST_CORRELATION = 0.6
# Every start further off than this must leave this many times as much unexplained.
_RIVAL_DISTANCE_S, _RIVAL_MISFIT_RATIO = 0.5, 1.5
# Tracking noise leaves this much even when all is right, so smaller misfits are all alike.
_LEAST_MISFIT = 0.02
# Steadier than this, a stretch shows only noise.
_LEAST_SWAY_RAD_PER_S = 0.005


def measured_start_s(video: Video, camera: Camera, pointing: Pointing) -> float | None:
    """The first frame's time on the log's clock, or None unless one time clearly fits best."""
    seen = _seen_rates(video, camera)
    first_s, last_s = pointing.span_s
    if len(seen) * _STEP_S < _SHORTEST_OVERLAP_S or last_s - first_s < _SHORTEST_OVERLAP_S:
        return None
    in_video = seen.along(np.arange(0, seen.times_s[-1], _STEP_S) + _STEP_S / 2)
    in_log = _logged_rates(pointing, np.arange(first_s, last_s, _STEP_S))
    steps = best_offset(in_log, in_video)
    return None if steps is None else first_s + steps * _STEP_S


def best_offset(in_log: np.ndarray, in_video: np.ndarray) -> float | None:
    """How many rows into (N, 3) `in_log` the (M, 3) `in_video` starts. NaN rows are unknown."""
    scores = _correlations(in_log, in_video)
    best, reach = int(scores.argmax()), round(_RIVAL_DISTANCE_S / _STEP_S)
    rival = np.r_[scores[: max(best - reach + 1, 0)], scores[best + reach :]].max(initial=0.0)
    if (
        scores[best] < _LEAST_CORRELATION
        or 1 - rival < _RIVAL_MISFIT_RATIO * max(1 - scores[best], _LEAST_MISFIT)
        # At the edge of what could be compared, the true peak may lie beyond.
        or not scores[best - 1 : best + 2].all()
    ):
        return None
    before, peak, after = scores[best - 1 : best + 2]
    return float(best - (len(in_video) - 1) + (after - before) / (2 * (2 * peak - before - after)))


def _correlations(in_log: np.ndarray, in_video: np.ndarray) -> np.ndarray:
    """For each overlap, the correlation over the rows that both know; 0 where they are too few."""
    known_a, known_b = (np.isfinite(rates).all(axis=1) * 1.0 for rates in (in_log, in_video))
    count = np.maximum(correlate(known_a, known_b).round(), 1)
    covariance, spread_a, spread_b = np.zeros((3, len(count)))
    for axis in range(3):
        a, b = (
            np.nan_to_num(rates[:, axis]).clip(-_FASTEST_RAD_PER_S, _FASTEST_RAD_PER_S)
            for rates in (in_log, in_video)
        )
        sum_a, sum_b = correlate(a, known_b), correlate(known_a, b)
        covariance += correlate(a, b) - sum_a * sum_b / count
        spread_a += correlate(a * a, known_b) - sum_a**2 / count
        spread_b += correlate(known_a, b * b) - sum_b**2 / count
    fewest = max(
        _SHORTEST_OVERLAP_S / _STEP_S, _LEAST_OVERLAP_SHARE * min(known_a.sum(), known_b.sum())
    )
    usable = (count >= fewest) & (np.minimum(spread_a, spread_b) > count * _LEAST_SWAY_RAD_PER_S**2)
    return np.where(usable, covariance / np.sqrt(np.where(usable, spread_a * spread_b, 1)), 0)


def _seen_rates(video: Video, camera: Camera) -> Track:
    shrink = max(video.width_px // _PICTURE_WIDTH_PX, 1)
    small = camera.resized(video.width_px // shrink, video.height_px // shrink)
    rows, before_s, before = [], 0.0, None
    frames = video.frames(1 / _STEP_S, shrink)
    for time_s, frame_bgr in tqdm(frames, "motion", leave=False, disable=None):
        grey = cv2.cvtColor(frame_bgr, cv2.COLOR_BGR2GRAY)
        if before is not None:
            turn_rad = _turn_rad(before, grey, small)
            rows.append([(before_s + time_s) / 2, *turn_rad / (time_s - before_s)])
        before_s, before = time_s, grey
    track = Track.of(rows)
    return Track(track.times_s, track.values, max_gap_s=3 * _STEP_S)


def _turn_rad(before: np.ndarray, after: np.ndarray, camera: Camera) -> np.ndarray:
    """The (3,) turn of the camera that best explains how corners moved, or NaN."""
    corners = cv2.goodFeaturesToTrack(before, _MOST_CORNERS, qualityLevel=0.01, minDistance=8)
    if corners is None:
        return np.full(3, np.nan)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, None)
    back, found_again, _ = cv2.calcOpticalFlowPyrLK(after, before, moved, None)
    kept = (found & found_again > 0) & (np.linalg.norm(back - corners, axis=-1) < _ROUND_TRIP_PX)
    if kept.sum() < _FEWEST_CORNERS:
        return np.full(3, np.nan)
    rays = (camera.rays_from_pixels(points[kept].astype(float)) for points in (corners, moved))
    return Rotation.align_vectors(*rays)[0].as_rotvec()


def _logged_rates(pointing: Pointing, times_s: np.ndarray) -> np.ndarray:
    """(N - 1, 3) apparent rates between the times, over level ground."""
    attitudes = [pointing.ned_from_camera(time_s) for time_s in times_s]
    heights_m = [pointing.height_m(time_s) for time_s in times_s]
    moves_ne_m = _moves_ne_m([pointing.truth(time_s) for time_s in times_s])
    rates = np.full((len(times_s) - 1, 3), np.nan)
    for step, move_ne_m in enumerate(moves_ne_m):
        before, after, height_m = attitudes[step], attitudes[step + 1], heights_m[step]
        if before is None or after is None or height_m is None:
            continue
        lens_ned = before[:, 0]
        nearness_per_m = max(lens_ned[2], 0) / max(height_m, _NEAREST_GROUND_M)
        slide_rad = np.cross(lens_ned, [*move_ne_m, 0]) * nearness_per_m
        rates[step] = before.T @ (vector_between_rad(before, after) + slide_rad) / _STEP_S
    return rates


def _moves_ne_m(places: list[tuple[float, float] | None]) -> np.ndarray:
    """(N - 1, 2) steps between places; none where a place is unknown."""
    plane = LocalPlane(*next(filter(None, places), (0.0, 0.0)))
    lat_deg, lon_deg = np.array([place or (np.nan, np.nan) for place in places]).T
    ne_m = plane.ne_from_geodetic(lat_deg, lon_deg)
    return np.nan_to_num(np.diff(np.where(np.isfinite(ne_m), ne_m, np.nan), axis=0))
