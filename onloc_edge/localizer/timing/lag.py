"""Video that stalls and then goes on from where it stopped, so that it stays late."""

import math

from onloc_edge.localizer.unseen import STOPPING_MPS2

# An interval this many times the last one has room for a lost or a repeated picture.
_STALL_STEPS = 1.5
# A stream that repeats more often than this always has: it comes from a slower camera.
_STEADY_S = 2.0
# A picture passes for the last one until the aircraft has flown this share of its height.
_SAME_VIEW_SHARE = 0.05
# A skip over this share of the lag is taken for all of it.
_SKIPPED_SHARE = 0.6
# An aircraft that braked in the skipped time shows less. But a spurt of this share of the most that
# any aircraft can do, some 6 m/s², is far likelier the end of a lag than flight.
_SPURT_RATIO = 0.7


class Lag:
    """The pictures' own clock, which is `behind_s` behind their timestamps."""

    def __init__(self) -> None:
        self.behind_s, self.step_s = 0.0, math.inf
        self._stamp_s = self._steady_since_s = math.nan
        self._has_repeated = False

    def note_repeat(self) -> None:
        """A picture was not new."""
        self._has_repeated = True

    def note_picture(self, stamp_s: float) -> None:
        """A picture was new."""
        if self._has_repeated or math.isnan(self._stamp_s):
            self._steady_since_s = stamp_s
        else:
            self.step_s = min(stamp_s - self._stamp_s, _STALL_STEPS * self.step_s)
        self._stamp_s, self._has_repeated = stamp_s, False

    def has_skipped(self, shown_s: float, stamp_s: float, jump_ratio: float) -> bool:
        """Whether a picture that has moved on by `shown_s` of flight has made up the lag."""
        least_s = 0.0 if jump_ratio > _SPURT_RATIO else _SKIPPED_SHARE * self.behind_s
        return self.behind_s > 0 and shown_s - (stamp_s - self._stamp_s) > least_s

    def may_have_stalled(self, stamp_s: float, speed_mps: float) -> bool:
        """With no repeat to show it, only an aircraft too fast to have stopped can tell."""
        is_fast = speed_mps / (2 * STOPPING_MPS2) > _STALL_STEPS * self.step_s
        was_steady = self.behind_s > 0 or self._stamp_s - self._steady_since_s >= _STEADY_S
        is_long = stamp_s - self._stamp_s > _STALL_STEPS * self.step_s
        return is_long and was_steady and (self._has_repeated or is_fast)

    def stall(self, stamp_s: float, shown_s: float, crossing_s: float) -> float:
        """Returns the time lost, for a picture that has moved on by `shown_s` of flight.

        The aircraft flies its own height in `crossing_s`.
        """
        most_s = _STALL_STEPS * self.step_s + self._has_repeated * _SAME_VIEW_SHARE * crossing_s
        if not self.step_s / 2 < shown_s < most_s:
            return 0.0
        interval_s = stamp_s - self._stamp_s
        steps = max(round((interval_s - shown_s) / self.step_s), 0)
        lost_s = min(steps * self.step_s, interval_s - self.step_s / 2)
        self.behind_s += lost_s
        return lost_s
