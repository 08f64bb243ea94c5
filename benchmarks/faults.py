"""Whether any single fault gives a misleading position, and how soon it is noticed and got over.

    ONLOC_DATA=... python benchmarks/faults.py model.onnx [PATTERN...] [--cache DIR] [--tuning]

A row is named flight/second/fault, and a pattern such as 'campus/*/loop-*' chooses some. Settings
are the defaults. Exits 1 if a row has a misleading position or does not recover in time.
"""

import argparse
import copy
import math
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
from borrowed import injected
from track_cases import Case, Cases
from track_flights import TWO_TURNS

from onloc_edge import Area, Localizer, Status, open_engine
from onloc_edge.flight.folder import Flight
from onloc_edge.flight.truth import truth_at_exposure
from onloc_edge.replay.outcome import Outcome
from onloc_edge.replay.scoring import FALSE_FIX_M

# Nearer than a false position, one misleads when it is out by both of these.
_MISLEADING_M, _MISLEADING_SIGMAS = 15.0, 4.0
# A fault outlasts odometry's bridging of a usual gap, and the flight goes on past its deadline.
_FAULT_S, _RECOVERY_S, _AFTER_S = 20.0, 15.0, 20.0
# Fixes are back once a stretch this long has this share of the undisturbed flight's.
_STRETCH_S, _RECOVERED_SHARE = 5.0, 0.8

FAULTS = {
    "loop-3": injected.loop(3),
    "loop-12": injected.loop(12),
    "loop-12-exact": injected.loop(12, noise=0),
    "still": injected.loop(1, jitter_share=0.001, black_every=7),
    "still-shaken": injected.loop(1, noise=5, jitter_share=0.003, black_every=3),
    "zoom-1.4": injected.scaled(1.4, 1.4),
    "zoom-2": injected.scaled(2, 2),
    "squeeze-0.75": injected.scaled(1, 0.75),
    "heading-step-45": injected.offset(yaw_deg=45),
    "heading-step-180": injected.offset(yaw_deg=180),
    "heading-drift-3": injected.offset(per_s=True, yaw_deg=3),
    "pitch-step-up-8": injected.offset(pitch_deg=8),
    "pitch-step-down-8": injected.offset(pitch_deg=-8),
    "pitch-drift-0.5": injected.offset(per_s=True, pitch_deg=0.5),
    "attitude-frozen": injected.frozen("roll_deg", "pitch_deg", "yaw_deg"),
    "height-step-40": injected.offset(rel_alt_m=40, alt_m=40),
    "height-drift-2": injected.offset(per_s=True, rel_alt_m=2, alt_m=2),
    "height-frozen": injected.frozen("rel_alt_m", "alt_m"),
    "late-3": injected.late(3),
    "late-growing": injected.late(growth=0.25),
}
# When each flight's faults begin: on a straight leg, and before a turn or a stop.
_STARTS_S = {"campus": (55, 120), "arroio1": (70, 185), "two-turns": (8, 25)}


@dataclass(frozen=True)
class Row:
    """The frames from a fault's start, with it and without it."""

    faulty: list[Outcome]
    clean: list[Outcome]

    @property
    def errors_and_sigmas_m(self) -> np.ndarray:
        placed = [each for each in self.faulty if each.verdict.position]
        return np.array([(each.error_m, each.verdict.position.sigma_m) for each in placed])

    @property
    def misleading(self) -> int:
        return sum(
            error_m > min(FALSE_FIX_M, max(_MISLEADING_M, _MISLEADING_SIGMAS * sigma_m))
            for error_m, sigma_m in self.errors_and_sigmas_m
        )

    @property
    def times_s(self) -> np.ndarray:
        return np.array([each.verdict.time_s for each in self.clean]) - self.clean[0].verdict.time_s

    @property
    def noticed(self) -> str:
        """When and why the first position was withheld that the undisturbed flight gives."""
        for time_s, faulty, clean in zip(self.times_s, self.faulty, self.clean, strict=True):
            if clean.verdict.position and not faulty.verdict.position:
                return f"{time_s:.1f} s, {faulty.verdict.status.value}"
        return "never"

    @property
    def recovery_s(self) -> float:
        faulty, clean = (
            np.array([each.verdict.status is Status.FIX for each in run])
            for run in (self.faulty, self.clean)
        )
        after_s = self.times_s - _FAULT_S
        for start_s in after_s[(after_s >= 0) & (after_s <= _AFTER_S - _STRETCH_S)]:
            stretch = (after_s >= start_s) & (after_s < start_s + _STRETCH_S)
            if faulty[stretch].sum() >= _RECOVERED_SHARE * clean[stretch].sum():
                return float(start_s)
        return math.inf

    def __str__(self) -> str:
        errors_m, sigmas_m = (
            self.errors_and_sigmas_m.T if len(self.errors_and_sigmas_m) else [[0], [1]]
        )
        worst = f"{max(errors_m):.0f} m | {max(np.divide(errors_m, sigmas_m)):.1f}"
        return f"{self.misleading} | {worst} | {self.noticed} | {self.recovery_s:.1f} s"


def rows(
    name: str, case: Case, model: Path, folder: Path, patterns: list[str]
) -> Iterator[tuple[str, Row]]:
    """Each fault branches off one undisturbed flight, which is flown only as far as needed."""
    wanted = {
        start_s: [f for f in FAULTS if any(fnmatch(f"{name}/{start_s}/{f}", p) for p in patterns)]
        for start_s in _STARTS_S[name]
    }
    if not any(wanted.values()):
        return
    flight, engine = Flight.open(case.flight()), open_engine(model)
    truth, seen = truth_at_exposure(flight), [record.observation for record in flight.frames]
    times_s = [each.time_s for each in seen]

    def fly(
        localizer: Localizer, first: int, end: int, fault: injected.Fault | None
    ) -> list[Outcome]:
        outcomes, at = (
            [],
            injected.Moment(lambda n: flight.read_frame(flight.frames[n]), seen, first, first),
        )
        for now in range(first, end):
            at, image = replace(at, now=now), flight.frames[now].image
            is_faulty = fault and times_s[now] - times_s[first] < _FAULT_S
            verdict = localizer.locate(*(fault(at) if is_faulty else (at.picture, at.seen)))
            outcomes.append(Outcome(verdict, truth[image], image))
        return outcomes

    with Area.open(case.site().area(model, folder)) as area:
        trunk, flown = Localizer(area, engine, flight.camera, None, flight.takeoff_elevation_m), 0

        def branch() -> Localizer:
            return copy.deepcopy(trunk, {id(area): area, id(engine): engine})

        for start_s, faults in filter(lambda pair: pair[1], wanted.items()):
            first, end = np.searchsorted(times_s, [start_s, start_s + _FAULT_S + _AFTER_S])
            fly(trunk, flown, first, None)
            flown, clean = first, fly(branch(), first, end, None)
            for fault in faults:
                yield (
                    f"{name}/{start_s}/{fault}",
                    Row(fly(branch(), first, end, FAULTS[fault]), clean),
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--cache", type=Path, default=Path("runs"), help="for flights and areas")
    parser.add_argument("--tuning", action="store_true", help="use the maps that may be tuned on")
    options = parser.parse_intermixed_args()
    if "ONLOC_DATA" not in os.environ:
        parser.error("ONLOC_DATA must name the folder of real data")
    cases = Cases(Path(os.environ["ONLOC_DATA"]), options.cache, options.tuning)
    flights = {name: cases.rows[name][0] for name in ("campus", "arroio1")}
    flights["two-turns"] = cases.rendered("two-turns", TWO_TURNS)

    print(
        "| row | misleading | worst error | over sigma | noticed | recovered |"
        + "\n"
        + "|---" * 6
        + "|"
    )
    short = []
    for name, case in flights.items():
        for label, row in rows(name, case, options.model, cases.folder, options.patterns):
            print(f"| {label} | {row} |", flush=True)
            if row.misleading or row.recovery_s > _RECOVERY_S:
                short.append(label)
    sys.exit("Short: " + "; ".join(short) if short else 0)


if __name__ == "__main__":
    main()
