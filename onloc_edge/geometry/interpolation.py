"""Reading a sampled quantity between its samples."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from onloc_edge.geometry.attitude import rotation_from_vector, vector_between_rad


class Blend(NamedTuple):
    """A moment, as the share of the way from the sample at one index to that at another."""

    before: int
    after: int
    share: float

    def linear(self, first: ArrayLike, second: ArrayLike) -> np.ndarray:
        """The values then, from those of the two samples."""
        return np.add(first, self.share * np.subtract(second, first))

    def rotation(self, ned_from_first: np.ndarray, ned_from_second: np.ndarray) -> np.ndarray:
        """The (3, 3) attitude then, along the shortest turn between those of the two samples."""
        turn_rad = vector_between_rad(ned_from_first, ned_from_second)
        return rotation_from_vector(self.share * turn_rad) @ ned_from_first


def blend_at(
    times_s: Sequence[float] | np.ndarray, time_s: float, max_gap_s: float, step: int = 0
) -> Blend | None:
    """Where a moment lies among rising times; None past their ends or in too long a gap.

    A `step` of 1 or -1 extends the interval after or before the one that holds the moment.
    """
    after = bisect.bisect_left(times_s, time_s) + step
    if not 0 < after < len(times_s):
        return None
    gap_s = times_s[after] - times_s[after - 1]
    if not 0 < gap_s <= max_gap_s:
        return None
    return Blend(after - 1, after, (time_s - times_s[after - 1]) / gap_s)
