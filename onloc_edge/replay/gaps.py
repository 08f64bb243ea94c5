"""The times in which an autopilot would have had no position from us."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from onloc_edge.replay.outcome import Outcome

# ArduPilot gives up its position after this long without one, and a Copter then lands.
FAILSAFE_GAP_S = 7.0


class Gap(NamedTuple):
    """`start_s` counts from the flight's first frame."""

    start_s: float
    duration_s: float

    @property
    def causes_failsafe(self) -> bool:
        """Whether a Copter with no other position would have landed."""
        return self.duration_s > FAILSAFE_GAP_S


def gaps(outcomes: Sequence[Outcome]) -> list[Gap]:
    """From each position to the next, and from the last to the end of the flight."""
    times_s = [outcome.verdict.time_s for outcome in outcomes if outcome.verdict.position]
    if not times_s:
        return []
    first_s, end_s = outcomes[0].verdict.time_s, outcomes[-1].verdict.time_s
    return [Gap(start_s - first_s, to_s - start_s) for start_s, to_s in pairwise([*times_s, end_s])]
