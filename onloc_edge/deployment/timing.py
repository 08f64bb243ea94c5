"""How long the localizer takes on a flight's frames, by kind of frame and by stage."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from onloc_edge.area.area import Area
from onloc_edge.embedding import Engine
from onloc_edge.flight.folder import Flight, FrameRecord, with_focal_sigma
from onloc_edge.localizer.localizer import Localizer
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.localizer.verdict import Status
from onloc_edge.observation import Observation

Clock = Callable[[], float]


@dataclass
class Timing:
    """One frame, from decoded to verdict."""

    status: Status
    total_ms: float
    stages_ms: dict[str, float] = field(default_factory=dict)
    # A fix may rest on an earlier frame's match, and then costs far less.
    has_match: bool = False

    @property
    def is_tracked(self) -> bool:
        """Whether it matched the map with no search."""
        return self.has_match and "embed" not in self.stages_ms

    @property
    def is_between_matches(self) -> bool:
        """Whether it is a fix between two matches, by odometry alone."""
        return self.status is Status.FIX and "register" not in self.stages_ms


class TimedLocalizer:
    """Runs a flight's frames as each kind of frame that the aircraft meets."""

    def __init__(
        self, area: Area, engine: Engine, flight: Flight, clock: Clock = time.perf_counter
    ) -> None:
        self._flight, self._clock = flight, clock
        self._stages_ms: dict[str, float] = defaultdict(float)
        settings = with_focal_sigma(flight.settings or LocalizerSettings(), flight.focal_sigma)
        self._localizer = Localizer(
            area, engine, flight.camera, settings, flight.takeoff_elevation_m, self._stage
        )

    def in_sequence(self, records: Sequence[FrameRecord]) -> Iterator[Timing]:
        """Each frame after the one before it, as in flight."""
        self._localizer.reset()
        for record in records:
            yield self._time(self._flight.read_frame(record), record.observation)

    def cold(self, record: FrameRecord, heading: bool = True, mirrored: bool = False) -> Timing:
        """With nothing remembered. A `mirrored` frame is on no map, so the whole search runs."""
        frame_bgr, observation = self._flight.read_frame(record), record.observation
        self._localizer.reset()
        return self._time(
            cv2.flip(frame_bgr, 1) if mirrored else frame_bgr,
            observation if heading else replace(observation, yaw_deg=None),
        )

    def _time(self, frame_bgr: np.ndarray, observation: Observation) -> Timing:
        self._stages_ms.clear()
        started_s = self._clock()
        verdict = self._localizer.locate(frame_bgr, observation)
        total_ms = 1000 * (self._clock() - started_s)
        return Timing(verdict.status, total_ms, dict(self._stages_ms), verdict.match is not None)

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        started_s = self._clock()
        try:
            yield
        finally:
            self._stages_ms[name] += 1000 * (self._clock() - started_s)


def stage_table(timings_by_kind: dict[str, list[Timing]]) -> str:
    """A column for each kind of frame, with the median and the 99th percentile of each stage."""
    kinds = {kind: timings for kind, timings in timings_by_kind.items() if timings}
    stages = dict.fromkeys(s for timings in kinds.values() for t in timings for s in t.stages_ms)

    def spread(values_ms: list[float]) -> str:
        median_ms, p99_ms = np.percentile(values_ms, [50, 99])
        return f"{median_ms:.1f} / {p99_ms:.1f}" if p99_ms else "-"

    def fixes(timings: list[Timing]) -> str:
        return f"{sum(t.status is Status.FIX for t in timings)} of {len(timings)}"

    columns = kinds.values()
    rows = [["ms, median / p99", *kinds]]
    rows += [[s, *(spread([t.stages_ms.get(s, 0.0) for t in c]) for c in columns)] for s in stages]
    rows += [["whole frame", *(spread([t.total_ms for t in column]) for column in columns)]]
    rows += [["fixes", *map(fixes, columns)]]
    widths = [max(map(len, column)) + 3 for column in zip(*rows, strict=True)]
    return "\n".join(
        row[0].ljust(widths[0] - 3) + "".join(map(str.rjust, row[1:], widths[1:])) for row in rows
    )
