"""What happened in a simulated flight, measured against the simulator's truth."""

import logging
import math
from dataclasses import dataclass, field

import numpy as np

from onloc_edge.autopilot.link import Message
from onloc_edge.autopilot.place import Place, Report
from onloc_edge.replay.outcome import Outcome
from onloc_edge.runtime.worker import Result
from onloc_edge.simulation.sitl.simulator import Simulator

_log = logging.getLogger(__name__)


@dataclass
class Errors:
    """Distances from the truth, over time."""

    times_s: list[float] = field(default_factory=list)
    errors_m: list[float] = field(default_factory=list)

    def between(self, start_s: float = 0.0, end_s: float = math.inf) -> np.ndarray:
        """The errors of this span."""
        times_s = np.array(self.times_s)
        return np.array(self.errors_m)[(times_s >= start_s) & (times_s <= end_s)]

    def rms_m(self, start_s: float = 0.0, end_s: float = math.inf) -> float:
        """NaN for an empty span, which passes no check."""
        errors_m = self.between(start_s, end_s)
        return math.sqrt(np.mean(errors_m**2)) if len(errors_m) else math.nan

    def worst_m(self, start_s: float = 0.0) -> float:
        """NaN for an empty span."""
        return float(max(self.between(start_s), default=math.nan))

    def first_after(self, time_s: float) -> float:
        """The time of the next sample; infinity if there is none."""
        return next((sample_s for sample_s in self.times_s if sample_s > time_s), math.inf)


class Journal:
    """Times are on the simulator's clock."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self.estimate, self.sent = Errors(), Errors()
        self.outcomes: list[Outcome] = []
        self.events: list[tuple[float, str]] = []
        self.flown_m = 0.0
        self._place: Place | None = None
        self._pending: Message | None = None

    def event(self, text: str) -> None:
        """Note a step of the scenario, or a line on the ground station."""
        self.events.append((self._simulator.now_s, text))
        _log.info("%6.1f s  %s", self._simulator.now_s, text)

    def time_of(self, text: str, after_s: float = 0.0) -> float:
        """When an event first held this text; infinity if none did."""
        times_s = (time_s for time_s, said in self.events if text in said and time_s >= after_s)
        return next(times_s, math.inf)

    def add_message(self, message: Message) -> None:
        """Take a message of the autopilot or of the runtime."""
        if message.get_type() == "STATUSTEXT":
            self.event(message.text)
        elif message.get_type() == "GLOBAL_POSITION_INT" and self._simulator.is_armed:
            # One message behind, so that the truth has passed its time.
            message, self._pending = self._pending, message
            if message and (truth := self._simulator.place_at(message.time_boot_ms / 1e3)):
                self.estimate.times_s.append(message.time_boot_ms / 1e3)
                self.estimate.errors_m.append(
                    truth.distance_m(Place(message.lat / 1e7, message.lon / 1e7))
                )
                self.flown_m += truth.distance_m(self._place or truth)
                self._place = truth

    def add_report(self, report: Report) -> None:
        """Take a position that the runtime sent."""
        if truth := self._simulator.place_at(report.sent_s - report.age_s):
            self.sent.times_s.append(report.sent_s)
            self.sent.errors_m.append(truth.distance_m(report.place))

    def add_result(self, result: Result) -> None:
        """Take a located frame."""
        truth = self._simulator.place_at(result.verdict.time_s)
        where = (truth.lat_deg, truth.lon_deg) if truth else None
        self.outcomes.append(Outcome(result.verdict, where, latency_ms=1000 * result.cpu_s))
