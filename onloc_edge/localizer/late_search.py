"""A search that runs beside tracking. Its places are of its own frame, and are carried on."""

from collections.abc import Callable
from concurrent.futures import Executor, Future

from onloc_edge.localizer.integrity.hypothesis import Hypothesis
from onloc_edge.localizer.matching.register import Registration
from onloc_edge.localizer.odometry.motion import Motion
from onloc_edge.localizer.sensors import Reading
from onloc_edge.localizer.tracker import Tracked

# A step of a search is done by then on a small computer. The result is taken then and no sooner, so
# that a flight takes the same course on any computer, and in its replay.
_DUE_S = 0.8
# A result that nobody has asked for by then, as on the way down to land, is dropped.
_STALE_S = 3.0


class LateSearch:
    """Give it each frame after the one that it searches for. With no `executor` it runs at once."""

    def __init__(
        self, search: Callable[[], list[Registration]], start: Tracked, executor: Executor | None
    ) -> None:
        self._contest, self._known = start.contest, start.contest.believed.estimator.copy()
        self._steps: list[tuple[Reading, Motion, float]] = []
        self._found: Future[list[Registration]] = executor.submit(search) if executor else Future()
        if executor is None:
            self._found.set_result(search())

    def follow(self, tracked: Tracked) -> bool:
        """Whether odometry still leads from that frame to this one."""
        if tracked.motion is None or tracked.contest is not self._contest or self._age_s > _STALE_S:
            self._found.cancel()
            return False
        reading = tracked.contest.believed.estimator.reading
        self._steps.append((reading, tracked.motion, tracked.rate_dps))
        return True

    @property
    def is_due(self) -> bool:
        """Whether `places` is to be taken now."""
        return self._age_s >= _DUE_S

    @property
    def _age_s(self) -> float:
        return self._steps[-1][0].time_s - self._known.reading.time_s if self._steps else 0.0

    def places(self) -> list[Hypothesis]:
        """At the newest frame. Waits for the search, should it still run."""
        places = [Hypothesis.tentative(self._known, each) for each in self._found.result()]
        for place in places:
            place.match = None
            for step in self._steps:
                place.estimator.advance(*step)
        return places
