"""When a frame was taken, from its stream's own timestamps and its arrival."""

import math
from collections import deque
from typing import Protocol

# No driver holds its first frames longer, so a stamp further back is on some other clock.
_MAX_DRIVER_DELAY_S = 2.0
# A stream's clock runs this much slower than ours at most: 29.97 Hz stamped as 30, and two
# crystals. A delay that grows faster is a backlog.
_MAX_DRIFT = 0.0012
# New stamps must keep pace with our clock for this long: the second after a backlog. With the
# reopening, that leaves a second or two before a Copter's failsafe.
_TRIAL_S, _TRIAL_AFTER_BACKLOG_S = 0.5, 1.5
# The quickest frames of a trial's two halves differ by less than this on a stream that keeps pace.
_PACE_SLACK_S = 0.04
# A rush of old frames is over once this much of the stream has gained less than the second on us.
_CALM_S, _RUSH_GAIN_S = 0.15, 0.015
# A picture or a stamp places a frame in an earlier connection no better than this.
_PLACING_SLACK_S = 0.5


class Clock(Protocol):
    """It outlives a connection, because a backlog may."""

    # The backlog that new stamps left out of account. A source that drops frames can keep it and
    # still keep pace.
    hidden_s: float

    def __call__(self, stamp_s: float, arrival_s: float) -> float:
        """The frame's time, never later than its arrival."""

    def reconnect(self, seen_at_s: float | None) -> None:
        """The next frame is a connection's first. Its view may be known to be of `seen_at_s`."""

    @property
    def is_on_trial(self) -> bool:
        """Whether frames may be older than their times say."""


class DriverClock:
    """Video4Linux stamps its buffers on the monotonic clock; a few drivers do not."""

    is_on_trial, hidden_s = False, 0.0

    def __init__(self) -> None:
        self._is_ours, self._is_first, self._last_stamp_s = False, False, 0.0

    def __call__(self, stamp_s: float, arrival_s: float) -> float:
        """The frame's time, never later than its arrival."""
        # Our clock never goes back, so this is another device.
        if self._is_first and stamp_s < self._last_stamp_s:
            self._is_ours = False
        self._is_first, self._last_stamp_s = False, stamp_s
        self._is_ours |= 0 <= arrival_s - stamp_s < _MAX_DRIVER_DELAY_S
        return min(stamp_s, arrival_s) if self._is_ours else arrival_s

    def reconnect(self, seen_at_s: float | None) -> None:
        """Stamps on our own clock need no help from the picture."""
        self._is_first = True


class StreamClock:
    """Puts a stream's timestamps on our clock by its quickest frame.

    Frames that a network or a slow decoder held back then keep their age, and never pass for new.
    After a reconnection, stamps that go on keep it too. New ones are on trial until they keep pace.
    A stream may start with a rush, of `settling_s` at most, in which no time is trusted.
    """

    def __init__(self, settling_s: float = 0.0) -> None:
        self._settling_s, self._settled_at_s = settling_s, math.inf
        # The stamp and the offset when the first rush was last seen to go on.
        self._rush = math.inf, math.inf
        self._stamp_s = self._arrival_s = math.nan
        self._offset_s, self._age_s, self.hidden_s = math.inf, 0.0, 0.0
        self._has_stamps = self._is_first = False
        # Whether the offset was carried over a break in the stamps, and so was never measured.
        self._is_carried = False
        self._seen_at_s: float | None = None
        self._trial: _Trial | None = None
        # How far the stamps have run ahead of our clock, and in how long: some always run fast.
        self._gained_s, self._ran_s = 0.0, _TRIAL_S

    @property
    def is_on_trial(self) -> bool:
        """Whether frames may be older than their times say."""
        return self._trial is not None or self._arrival_s < self._settled_at_s

    def reconnect(self, seen_at_s: float | None) -> None:
        """The next frame is a connection's first. Its view may be known to be of `seen_at_s`."""
        self._is_first, self._seen_at_s = True, seen_at_s
        if not self.is_on_trial:
            self.hidden_s = 0.0

    def __call__(self, stamp_s: float, arrival_s: float) -> float:
        """The frame's time, never later than its arrival."""
        self._settled_at_s = min(self._settled_at_s, arrival_s + self._settling_s)
        step_s, waited_s = stamp_s - self._stamp_s, arrival_s - self._arrival_s
        # A stream that drops its backlog leaps as far as the present, and no farther.
        goes_on = 0 <= step_s <= self._age_s + waited_s + _PLACING_SLACK_S
        if self._is_first and self._has_stamps:
            # A stamp no larger than the outage may count from the connection, or from a reboot.
            if not goes_on or stamp_s <= waited_s or self._is_carried:
                self._start_trial(stamp_s, arrival_s)
            else:
                self._follow(stamp_s, arrival_s)
        elif step_s > 0 and (goes_on or self._age_s < _PLACING_SLACK_S):
            self._has_stamps = True
            self._follow(stamp_s, arrival_s)
        elif self._has_stamps and step_s == 0:
            self._follow(stamp_s, arrival_s)
        else:
            # Stamps that start again do nothing to a backlog.
            self._offset_s = arrival_s - self._age_s - stamp_s
            self._is_carried |= self._age_s > _PLACING_SLACK_S
        self._stamp_s, self._arrival_s, self._is_first = stamp_s, arrival_s, False
        if self._trial and self._trial.is_passed(stamp_s, arrival_s):
            self._end_trial(self._trial)
        self._age_s = arrival_s - stamp_s - self._offset_s
        self._watch_rush(stamp_s, arrival_s)
        return stamp_s + self._offset_s

    def _watch_rush(self, stamp_s: float, arrival_s: float) -> None:
        rush_stamp_s, rush_offset_s = self._rush
        if self._offset_s < rush_offset_s - _RUSH_GAIN_S:
            self._rush = stamp_s, self._offset_s
        elif stamp_s - rush_stamp_s >= _CALM_S:
            self._settled_at_s = min(self._settled_at_s, arrival_s)

    def _follow(self, stamp_s: float, arrival_s: float) -> None:
        drifted_s = self._offset_s + _MAX_DRIFT * (stamp_s - self._stamp_s)
        self._offset_s = min(drifted_s, arrival_s - stamp_s)
        if not self.is_on_trial:
            self._gained_s += drifted_s - self._offset_s
            self._ran_s += arrival_s - self._arrival_s

    def _start_trial(self, stamp_s: float, arrival_s: float) -> None:
        was_behind = self._age_s > _PLACING_SLACK_S or self.is_on_trial
        length_s = _TRIAL_AFTER_BACKLOG_S if was_behind else _TRIAL_S
        self._trial = _Trial(length_s, self._gained_s / self._ran_s)
        self._is_carried = self._seen_at_s is not None
        if not self._is_carried:
            self.hidden_s = max(self.hidden_s, self._age_s)
        self._offset_s = (arrival_s if self._seen_at_s is None else self._seen_at_s) - stamp_s

    def _end_trial(self, trial: "_Trial") -> None:
        if self._is_carried and trial.least_lag_s - self._offset_s < _PLACING_SLACK_S:
            self._offset_s, self._is_carried = trial.least_lag_s, False
        self._trial = None


class _Trial:
    """A server with old frames sends them faster than they were taken, or is still too slow."""

    def __init__(self, length_s: float, usual_gain: float) -> None:
        self._length_s, self._usual_gain = length_s, usual_gain
        # Each frame's arrival, and that less its stamp.
        self._frames: deque[tuple[float, float]] = deque()
        self.least_lag_s = math.inf

    def is_passed(self, stamp_s: float, arrival_s: float) -> bool:
        frames = self._frames
        frames.append((arrival_s, arrival_s - stamp_s))
        while len(frames) > 1 and arrival_s - frames[1][0] >= self._length_s:
            frames.popleft()
        if (half_s := (arrival_s - frames[0][0]) / 2) < self._length_s / 2:
            return False
        early_s = min(lag_s for at_s, lag_s in frames if at_s < arrival_s - half_s)
        late_s = min(lag_s for at_s, lag_s in frames if at_s >= arrival_s - half_s)
        self.least_lag_s = min(early_s, late_s)
        return -_PACE_SLACK_S <= early_s - late_s <= _PACE_SLACK_S + self._usual_gain * half_s
