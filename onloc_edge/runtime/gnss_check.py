"""Vision against GNSS. It cannot tell which of them is wrong, so it only reports."""

import math

from onloc_edge.autopilot.place import Place

# Honest errors pass three sigmas once in a hundred frames, and seldom for seconds on end.
_SIGMAS, _LASTING_S = 3.0, 2.0
# Whatever the sigmas say, timing alone explains this much at speed.
_MIN_GAP_M = 10.0


def are_apart(one: Place, other: Place) -> bool:
    """Whether two places are further apart than their sigmas allow."""
    allowed_m = max(_MIN_GAP_M, _SIGMAS * math.hypot(one.sigma_m, other.sigma_m))
    return one.distance_m(other) > allowed_m


class GnssCheck:
    """Compares each position with the receiver's, and keeps the totals for a summary."""

    def __init__(self) -> None:
        self.gap_m = 0.0
        self._apart_since_s = math.inf
        self._count, self._sum_m2, self._worst_m = 0, 0.0, 0.0

    def disagrees(self, time_s: float, vision: Place, gnss: Place) -> bool:
        """Whether the two have been further apart than their sigmas allow for some time."""
        self.gap_m = vision.distance_m(gnss)
        self._count, self._sum_m2 = self._count + 1, self._sum_m2 + self.gap_m**2
        self._worst_m = max(self._worst_m, self.gap_m)
        is_apart = are_apart(vision, gnss)
        self._apart_since_s = min(self._apart_since_s, time_s) if is_apart else math.inf
        return time_s - self._apart_since_s >= _LASTING_S

    def summary(self) -> str | None:
        """One line, if anything was compared."""
        if not self._count:
            return None
        return (
            f"{self._count} positions were {math.sqrt(self._sum_m2 / self._count):.1f} m RMS"
            f" from GNSS, and {self._worst_m:.1f} m at worst"
        )
