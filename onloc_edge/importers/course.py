"""The direction of travel, from a log's positions."""

import math

import numpy as np

from onloc_edge.geometry.attitude import wrap_deg
from onloc_edge.geometry.plane import distance_m
from onloc_edge.importers.telemetry import Track, is_coarse

# Slower than this, the course says little of where the nose points.
_MIN_SPEED_MPS = 5.0
_HALF_SPAN_S = 1.0
# Positions rounded to 11 m give a direction only over a longer half span, and this many metres.
_COARSE_BASE = (4.0, 40.0)
# Survey photos come up to this far apart.
_LONGEST_HALF_SPAN_S = 15.0
# Round a sharper corner, the line from before to after was not flown.
_LARGEST_TURN_DEG = 30.0


def course_deg(position: Track, time_s: float) -> float | None:
    """Clockwise from true north, or None when slow, turning, or at an end of the track."""
    here = position.at(time_s)
    half_span_s, shortest_m = _COARSE_BASE if is_coarse(position) else (_HALF_SPAN_S, 0.0)
    if here is None or np.abs(position.times_s[[0, -1]] - time_s).min() < _HALF_SPAN_S:
        return None
    before = max(int(np.searchsorted(position.times_s, time_s - half_span_s, "right")) - 1, 0)
    after = min(int(np.searchsorted(position.times_s, time_s + half_span_s)), len(position) - 1)
    start_s, end_s = position.times_s[[before, after]]
    start, end = position.values[[before, after]]
    if (
        max(time_s - start_s, end_s - time_s) > _LONGEST_HALF_SPAN_S
        or distance_m(*start, *end) < max((end_s - start_s) * _MIN_SPEED_MPS, shortest_m)
        or abs(wrap_deg(_bearing_deg(here, end) - _bearing_deg(start, here))) > _LARGEST_TURN_DEG
    ):
        return None
    return _bearing_deg(start, end)


def _bearing_deg(start: np.ndarray, end: np.ndarray) -> float:
    north_deg, east_deg = end - start
    return math.degrees(math.atan2(east_deg * math.cos(math.radians(start[0])), north_deg)) % 360
