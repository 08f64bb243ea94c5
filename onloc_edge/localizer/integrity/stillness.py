"""A camera that sticks at a slow pace. The stop is one that an aircraft could make, but a real one
settles and wanders, where a stuck picture only trembles round the last one that was live."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# Over less, a slow turn back also ends where it began.
_SPAN_S, _LEAST_PICTURES = 3.0, 4
# Distances are one less the correlation, and grow as the square of a shift. Within this one,
# pictures are of one place.
_ONE_PLACE = 0.2
# Jitter lies at most as far from its middle as from the picture before. Wander lies much farther.
_JITTER_STEPS = 2.0
# Jitter never strays by this many of its steps, and a loop never leaves the second distance.
_WANDER_STEPS, _LOOP_DISTANCE = 12.0, 0.45
# Slower than this share of the speed before, the aircraft has been seen to brake or to stop.
_BRAKING_SHARE, _STOPPED_SHARE, _BRAKING_S = 0.75, 0.3, 0.65
# Under this speed over this time, odometry cannot tell flight from a hover.
_LEAST_SPEED_MPS, _APPROACH_S = 0.7, 2.0


@dataclass(frozen=True, eq=False)
class Standstill:
    """Pictures that stay round one `thumbnail`. `test_ratio` is over 1 if none has left it."""

    thumbnail: np.ndarray
    step: float
    test_ratio: float

    def holds(self, thumbnail: np.ndarray) -> bool:
        """Whether a new picture is just one more of them."""
        return 1 - thumbnail @ self.thumbnail <= min(_WANDER_STEPS * self.step, _LOOP_DISTANCE)


def unseen_stop(
    thumbnails_of: Callable[[np.ndarray], np.ndarray],
    times_s: np.ndarray,
    speeds_mps: np.ndarray,
    flown_m: np.ndarray,
) -> Standstill | None:
    """The standstill of the last of N pictures, if they stay at one that was taken under way.

    `speeds_mps`, (N,), are as measured, and `flown_m`, (N,), counts a step back as negative.
    """
    first = min(np.searchsorted(times_s, times_s[-1] - _SPAN_S), len(times_s) - _LEAST_PICTURES)
    if first < 1:
        return None
    before_mps = np.interp(times_s[:first] - _BRAKING_S, times_s, speeds_mps)
    pace_mps = (flown_m[-1] - flown_m[first]) / (times_s[-1] - times_s[first])
    approach_m = flown_m[:first] - np.interp(times_s[:first] - _APPROACH_S, times_s, flown_m)
    is_under_way = approach_m / _APPROACH_S >= max(_LEAST_SPEED_MPS, pace_mps / _STOPPED_SHARE)
    is_under_way &= speeds_mps[:first] >= _BRAKING_SHARE * before_mps
    if not is_under_way.any():
        return None
    under_way = thumbnails_of(np.flatnonzero(is_under_way))
    recent = thumbnails_of(np.arange(first, len(times_s)))
    distances = 1 - under_way @ recent.mean(axis=0)
    if distances.min() > _ONE_PLACE:
        return None
    step = float(1 - (recent[1:] * recent[:-1]).sum(axis=1).mean())
    ratio = _JITTER_STEPS * step / max(float(distances.min()), np.finfo(np.float32).eps.item())
    return Standstill(under_way[distances.argmin()], step, ratio)
