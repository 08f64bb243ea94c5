"""Knowing a view again: a server that starts its stamps afresh may still send old frames."""

from collections import deque

import cv2
import numpy as np

# So coarse that neighbouring frames look alike, and frames a second apart at cruise do not.
_THUMBNAIL_PX = (24, 16)
# Only this many pixels across are read, so that a large frame costs little.
_SAMPLED_PX = 192
# Ten seconds at the usual rate.
_KEPT_FRAMES = 300
# A reopening takes at least this long, so a live view has moved on by as much.
_APART_S = 1.0
# In mean squared grey levels: a view that changes by less in a second shows only noise.
_LEAST_CHANGE = 4.0
# As shares of what a second changes: how much the frame after the last may differ from it, and how
# much one that is sent again. A swaying hover comes nearly as close to its earlier views.
_NEXT_SHARE, _AGAIN_SHARE = 0.25, 0.01


class RecentViews:
    """The last frames, as thumbnails with their times."""

    def __init__(self) -> None:
        self._views: deque[tuple[float, np.ndarray]] = deque(maxlen=_KEPT_FRAMES)

    def add(self, time_s: float, frame_bgr: np.ndarray) -> None:
        """Remember a frame."""
        self._views.append((time_s, _thumbnail(frame_bgr)))

    def seen_at_s(self, frame_bgr: np.ndarray) -> float | None:
        """When the camera had this view, if only once. A hover or a blank picture cannot tell."""
        if not self._views:
            return None
        times_s, views = (np.array(each) for each in zip(*self._views, strict=True))
        differences = np.mean((views - _thumbnail(frame_bgr)) ** 2, axis=1)
        nearest = differences.argmin()
        others = views[np.abs(times_s - times_s[nearest]) >= _APART_S]
        change = np.mean((others - views[nearest]) ** 2, axis=1).min() if len(others) else 0.0
        share = _NEXT_SHARE if nearest == len(views) - 1 else _AGAIN_SHARE
        is_same = change > _LEAST_CHANGE and differences[nearest] < share * change
        return float(times_s[nearest]) if is_same else None


def _thumbnail(frame_bgr: np.ndarray) -> np.ndarray:
    stride = max(frame_bgr.shape[1] // _SAMPLED_PX, 1)
    green = frame_bgr[::stride, ::stride, 1].astype(np.float32)
    small = cv2.resize(green, _THUMBNAIL_PX, interpolation=cv2.INTER_AREA).ravel()
    return small - small.mean()
