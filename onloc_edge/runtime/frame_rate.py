"""How many frames were located, which tells whether the computer keeps up with the camera."""

from onloc_edge.runtime.worker import Result


class FrameRate:
    """Counts from the first position on, since a cold start is slow on any computer."""

    def __init__(self) -> None:
        self._count, self._first_s, self._last_s = 0, 0.0, 0.0

    def add(self, result: Result) -> None:
        """Take the next frame's result."""
        if self._count or result.verdict.position:
            self._count, self._last_s = self._count + 1, result.verdict.time_s
        if self._count == 1:
            self._first_s = self._last_s

    def summary(self) -> str | None:
        """One line, if there has been a position."""
        span_s = self._last_s - self._first_s
        return f"located {self._count - 1} frames in {span_s:.2f} s" if span_s > 0 else None
