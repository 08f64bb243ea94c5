"""Corners of a key frame, and where they went in a later frame."""

import math

import cv2
import numpy as np

from onloc_edge.geometry.footprint import MIN_DEPRESSION_DEG
from onloc_edge.localizer.frontend.preview import Preview

_MAX_CORNERS, _CORNER_QUALITY, _CORNER_SPACING_PX = 110, 0.01, 20
_FLOW_WINDOW_PX, _FLOW_LEVELS = 15, 3
_WINDOW_PX = np.indices((_FLOW_WINDOW_PX,) * 2, np.float32).reshape(2, 1, -1) - _FLOW_WINDOW_PX // 2
# Ground more than this many times farther than the nearest adds error and no parallax.
_REACH_OVER_NEAREST = 3.0
# A corner that is tracked back misses its start by more than this when it has slid or is hidden.
_ROUND_TRIP_PX = 0.7
# In a camera's noise, as inside cloud, the flow stays where it was expected and so makes the round
# trip too. Fewer than this share of its windows then correlate this well, as 99 % of real ones do.
_LEAST_ALIKE_SHARE, _LEAST_CORRELATION = 0.25, 0.55
# Between two solved frames, so many corners are watched. This share of them must stay within a
# shallow pyramid's reach, and within the second distance of one motion, which roofs nearly share.
_WATCHED_CORNERS, _WATCHED_SHARE, _NEAR_LEVELS, _NEAR_PX, _TOGETHER_PX = 24, 0.7, 2, 20.0, 2.0
# The features sought for each level of their pyramid, whose steps are 1.2.
_LEVEL_FEATURES, _FEATURE_CONTRAST = 175, 7


def new_corners(preview: Preview, down_camera: np.ndarray, kept_xy: np.ndarray) -> np.ndarray:
    """(M, 2) corners on the ground that fill the gaps between the (N, 2) kept ones."""
    descents = preview.rays @ down_camera.astype(np.float32)
    least = max(math.sin(math.radians(MIN_DEPRESSION_DEG)), descents.max() / _REACH_OVER_NEAREST)
    free = ((descents >= least) & preview.interior).astype(np.uint8)
    for x_px, y_px in np.rint(kept_xy).astype(int).tolist():
        cv2.circle(free, (x_px, y_px), _CORNER_SPACING_PX, 0, -1)
    wanted = _MAX_CORNERS - len(kept_xy)
    if wanted <= 0:
        return np.empty((0, 2))
    corners = cv2.goodFeaturesToTrack(
        preview.detail, wanted, _CORNER_QUALITY, _CORNER_SPACING_PX, mask=free, blockSize=5
    )
    return np.empty((0, 2)) if corners is None else corners.reshape(-1, 2).astype(float)


def track_corners(
    key: Preview,
    key_xy: np.ndarray,
    preview: Preview,
    pixel_from_key_pixel: np.ndarray,
    expected_xy: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The (N, 2) places of the key's corners in `preview`, and (N,) which of them were found.

    The key is first warped by the ground's (3, 3) homography, which leaves only shifts to find.
    """
    size = (preview.camera.width_px, preview.camera.height_px)
    warped = cv2.warpPerspective(key.detail, pixel_from_key_pixel, size, borderValue=128)
    warped_xy = cv2.perspectiveTransform(key_xy[None], pixel_from_key_pixel)[0]
    found = _is_inside(preview, warped_xy) & _is_inside(preview, expected_xy)
    seen_xy = expected_xy.copy()
    if not found.any():
        return seen_xy, found
    start_xy, lead_xy = warped_xy[found], (expected_xy - warped_xy)[found]
    there_xy, went = _flow(warped, preview.detail, start_xy, start_xy + lead_xy)
    back_xy, returned = _flow(preview.detail, warped, there_xy, there_xy - lead_xy)
    closed = np.linalg.norm(back_xy - start_xy, axis=1) < _ROUND_TRIP_PX
    kept = went & returned & closed & _is_inside(preview, there_xy)
    seen_xy[found] = there_xy
    found[found] = kept
    if kept.any():
        correlations = _correlations(warped, start_xy[kept], preview.detail, there_xy[kept])
        found &= np.mean(correlations > _LEAST_CORRELATION) >= _LEAST_ALIKE_SHARE
    return seen_xy, found


def has_hardly_moved(before: Preview, corners_xy: np.ndarray, after: Preview) -> bool:
    """Whether the (N, 2) corners are found again close by, all moving much as one."""
    start_xy = corners_xy[:: max(len(corners_xy) // _WATCHED_CORNERS, 1)]
    moved_xy, found = _flow(before.detail, after.detail, start_xy, start_xy, _NEAR_LEVELS)
    shifts_px = np.linalg.norm(moved_xy - start_xy, axis=1)
    is_near = found & (shifts_px < _NEAR_PX)
    if np.count_nonzero(is_near) < _WATCHED_SHARE * len(start_xy):
        return False
    agree = cv2.estimateAffine2D(
        start_xy[is_near], moved_xy[is_near], ransacReprojThreshold=_TOGETHER_PX
    )[1]
    return bool(np.count_nonzero(agree) >= _WATCHED_SHARE * len(start_xy))


def match_features(before: Preview, after: Preview, levels: int) -> tuple[np.ndarray, np.ndarray]:
    """Two (N, 2) sets of pixels that look alike, many wrongly, however far the view has moved."""
    orb = cv2.ORB.create(
        levels * _LEVEL_FEATURES, nlevels=levels, edgeThreshold=16, fastThreshold=_FEATURE_CONTRAST
    )
    (points_a, looks_a), (points_b, looks_b) = (
        orb.detectAndCompute(each.grey, each.interior.view(np.uint8)) for each in (before, after)
    )
    if looks_a is None or looks_b is None:
        return np.empty((0, 2)), np.empty((0, 2))
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(looks_a, looks_b)
    return (
        np.array([points_a[pair.queryIdx].pt for pair in pairs]),
        np.array([points_b[pair.trainIdx].pt for pair in pairs]),
    )


def _flow(
    before: np.ndarray,
    after: np.ndarray,
    start_xy: np.ndarray,
    guess_xy: np.ndarray,
    levels: int = _FLOW_LEVELS,
) -> tuple[np.ndarray, np.ndarray]:
    moved_xy, found, _ = cv2.calcOpticalFlowPyrLK(
        before,
        after,
        start_xy.astype(np.float32),
        guess_xy.astype(np.float32),
        winSize=(_FLOW_WINDOW_PX,) * 2,
        maxLevel=levels,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return moved_xy.astype(float), found.ravel().astype(bool)


def _correlations(
    before: np.ndarray, before_xy: np.ndarray, after: np.ndarray, after_xy: np.ndarray
) -> np.ndarray:
    """(N,) between the flow's windows round two (N, 2) sets of pixels."""
    first, second = _windows(before, before_xy), _windows(after, after_xy)
    energy = np.square(first).sum(axis=1) * np.square(second).sum(axis=1)
    return (first * second).sum(axis=1) / np.sqrt(energy + 1)


def _windows(picture: np.ndarray, centres_xy: np.ndarray) -> np.ndarray:
    """A row for each, less its mean."""
    x_px, y_px = centres_xy.T.astype(np.float32, order="C")[..., None] + _WINDOW_PX
    windows = cv2.remap(picture, x_px, y_px, cv2.INTER_LINEAR).astype(np.float32)
    return windows - windows.mean(axis=1, keepdims=True)


def _is_inside(preview: Preview, pixels_xy: np.ndarray) -> np.ndarray:
    rows, cols = preview.interior.shape
    # The rim is never interior, so a pixel that is clipped onto it counts as outside.
    x_px, y_px = np.clip(np.nan_to_num(pixels_xy), 0, [cols - 1, rows - 1]).astype(int).T
    return preview.interior[y_px, x_px]
