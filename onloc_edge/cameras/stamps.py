"""When a frame was taken, from its stream's own timestamps and its arrival."""

import math

# No driver holds its first frames longer, so a stamp further back is on some other clock.
_MAX_DRIVER_DELAY_S = 2.0
# A stream's clock runs this much slower than ours at most: 29.97 Hz stamped as 30, and two
# crystals. A delay that grows faster is a backlog.
_MAX_DRIFT = 0.0012


class DriverClock:
    """Video4Linux stamps its buffers on the monotonic clock; a few drivers do not."""

    def __init__(self) -> None:
        self._is_ours = False

    def __call__(self, stamp_s: float, arrival_s: float) -> float:
        """The frame's time, never later than its arrival."""
        self._is_ours |= 0 <= arrival_s - stamp_s < _MAX_DRIVER_DELAY_S
        return min(stamp_s, arrival_s) if self._is_ours else arrival_s


class StreamClock:
    """Puts a stream's timestamps on our clock by its quickest frame.

    Frames that a network or a slow decoder held back then keep their age, and never pass for new.
    """

    def __init__(self) -> None:
        self._last_stamp_s, self._offset_s, self._age_s = math.nan, math.inf, 0.0
        self._has_stamps = False

    def __call__(self, stamp_s: float, arrival_s: float) -> float:
        """The frame's time, never later than its arrival."""
        step_s, self._last_stamp_s = stamp_s - self._last_stamp_s, stamp_s
        self._has_stamps |= step_s > 0
        if self._has_stamps and step_s >= 0:
            self._offset_s = min(self._offset_s + _MAX_DRIFT * step_s, arrival_s - stamp_s)
        else:
            # Stamps that start again do nothing to a backlog.
            self._offset_s = arrival_s - self._age_s - stamp_s
        self._age_s = arrival_s - stamp_s - self._offset_s
        return stamp_s + self._offset_s
