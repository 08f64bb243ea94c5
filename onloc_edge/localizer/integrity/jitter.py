"""Timestamp jitter, as the unevenness of the travel from one frame to the next."""

import math

# Over longer steps than this, the aircraft's own acceleration is most of the unevenness.
_MAX_STEP_S = 0.25
# Long enough to hold a dozen steps at 5 Hz, and short enough to follow the speed.
_MEMORY_S = 3.0


class Jitter:
    """How far along the course each frame lies from where its timestamp puts it."""

    def __init__(self) -> None:
        self._time_s, self._step_s, self._travel_m = -math.inf, math.inf, 0.0
        self._sum_m2 = self._weight = 0.0

    @property
    def sigma_m(self) -> float:
        """Nil until three frames in a row have shown it."""
        return math.sqrt(self._sum_m2 / self._weight) if self._weight else 0.0

    def add(self, time_s: float, travel_m: float) -> None:
        """Take a frame whose travel since the one before was measured."""
        step_s = time_s - self._time_s
        if max(step_s, self._step_s) <= _MAX_STEP_S:
            ratio, kept = step_s / self._step_s, math.exp(-step_s / _MEMORY_S)
            # Three frames' errors make up the difference from the last step's pace.
            variance_m2 = (travel_m - ratio * self._travel_m) ** 2 / (
                1 + (1 + ratio) ** 2 + ratio**2
            )
            self._sum_m2, self._weight = kept * self._sum_m2 + variance_m2, kept * self._weight + 1
        self._time_s, self._step_s, self._travel_m = time_s, step_s, travel_m
