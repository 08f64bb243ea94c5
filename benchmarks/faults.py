"""Whether any single fault gives a misleading position, and how soon it is named and got over.

    ONLOC_DATA=... python benchmarks/faults.py model.onnx [PATTERN...] [--cache DIR] [--tuning]

A row is named flight/second/fault, flight/whole/fault or flight/cold-second/fault, and a pattern
such as 'campus/*/loop-*' chooses some. Settings are the defaults. Exits 1 if a row misses a target.
"""

import argparse
import copy
import math
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from fnmatch import fnmatch
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
from borrowed import injected
from faults_rows import AFTER_S, FAULT_S, Passing, Planted, Row, Standing, Undisturbed
from track_cases import Case, Cases
from track_flights import TWO_TURNS

from onloc_edge import Area, Localizer, open_engine
from onloc_edge.embedding import Engine
from onloc_edge.flight.folder import Flight
from onloc_edge.flight.truth import truth_at_exposure
from onloc_edge.replay.outcome import Outcome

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
    "late-3-rewound": injected.late(3, rewinds=True),
    "late-1": injected.late(1),
    "bump-pitch-8": injected.bumped(pitch_deg=8),
    "bump-all-3": injected.bumped(3, -3, 3),
    "gimbal-stuck-25": injected.slewed(-25),
    "water-2": injected.moving_scene((1.6, 1.2)),
    "water-4": injected.moving_scene((-2.4, 3.2)),
    "cloud-8": injected.moving_scene((0, 8), height_share=0.5),
}
# How far the map is shifted beyond a seam, along the course and to the right of it.
SEAMS_M = {"seam-25-along": (25, 0), "seam-25-across": (0, 25), "seam-40": (-28, 28)}
# The seam lies this many seconds of flight beyond the middle of the view.
_SEAM_AHEAD_S = 5.0
# Faults of the whole flight, and what they should teach. A wrong focal length is the lens file's.
STANDING = {
    "pitch-up-8": (injected.offset(pitch_deg=8), Planted(pitch_deg=-8)),
    "pitch-down-8": (injected.offset(pitch_deg=-8), Planted(pitch_deg=8)),
    "focal-long-20": (None, Planted(focal_scale=1 / 1.2)),
    "focal-short-20": (None, Planted(focal_scale=1 / 0.8)),
    "delay-0.3": (injected.late(0.3), Planted(delay_s=0.3)),
    "squeeze-0.75": (injected.scaled(1, 0.75), None),
}
# A first view has nothing to be held against, so those faults and these also meet cold starts.
RESHAPED = {
    "squeeze-0.85": (injected.scaled(1, 0.85), None),
    "stretch-1.33": (injected.scaled(1, 1.33), None),
    "narrow-0.75": (injected.scaled(0.75, 1), None),
}
_COLD_STARTS_S, _COLD_S = {"campus": range(35, 230, 10)}, 25.0
# When each flight's faults begin: on a straight leg, and before a turn or a stop.
_STARTS_S = {"campus": (55, 120), "arroio1": (70, 185), "two-turns": (8, 25)}
_RENDERED = "two-turns"


class Campaign:
    """The rows of one flight."""

    def __init__(self, name: str, case: Case, area: Area, engine: Engine) -> None:
        self._name, self._area, self._engine = name, area, engine
        flight = Flight.open(case.flight())
        self._flight = flight = replace(flight, frames=flight.frames[: case.frames])
        self._truth = truth_at_exposure(flight)
        self._seen = [record.observation for record in flight.frames]
        self._times_s = np.array([each.time_s for each in self._seen])
        places = [self._truth[record.image] for record in flight.frames]
        self._track_ne_m = np.array([area.plane.ne_from_geodetic(*each) for each in places])
        self._picture_at = lru_cache(400)(lambda n: flight.read_frame(flight.frames[n]))

    def whole(self, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, Row]]:
        """The flight undisturbed, and with each standing fault."""
        if is_wanted(label := f"{self._name}/whole/none"):
            yield label, Undisturbed(self._fly(self._localizer(), 0, math.inf))
        for name, (fault, planted) in STANDING.items():
            if is_wanted(label := f"{self._name}/whole/{name}"):
                outcomes = self._fly(self._localizer(planted), 0, math.inf, fault, math.inf)
                yield label, Standing(outcomes, planted if self._name == _RENDERED else None)

    def cold(self, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, Row]]:
        """Each standing fault from a start in the middle of the flight."""
        for name, (fault, planted) in (STANDING | RESHAPED).items():
            for start_s in _COLD_STARTS_S.get(self._name, ()):
                if is_wanted(label := f"{self._name}/cold-{start_s}/{name}"):
                    span_s = start_s, start_s + _COLD_S
                    yield label, Row(self._fly(self._localizer(planted), *span_s, fault, math.inf))

    def passing(self, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, Row]]:
        """Each fault branches off one undisturbed flight, which is flown only as far as needed."""
        trunk, flown_s = self._localizer(), 0.0
        for start_s in _STARTS_S[self._name]:
            span_s = start_s, start_s + FAULT_S + AFTER_S
            labels = {name: f"{self._name}/{start_s}/{name}" for name in (*FAULTS, *SEAMS_M)}
            names = [name for name, label in labels.items() if is_wanted(label)]
            if not names or span_s[1] > self._times_s[-1]:
                continue
            self._fly(trunk, flown_s, start_s)
            flown_s, clean = start_s, self._fly(self._branch(trunk, self._area), *span_s)
            for name in names:
                area = self._seamed(start_s, SEAMS_M[name]) if name in SEAMS_M else self._area
                faulty = self._fly(self._branch(trunk, area), *span_s, FAULTS.get(name))
                yield labels[name], Passing(faulty, clean)

    def _localizer(self, planted: Planted | None = None) -> Localizer:
        lens, focal_scale = self._flight.camera, 1 / planted.focal_scale if planted else 1.0
        lens = replace(lens, fx_px=lens.fx_px * focal_scale, fy_px=lens.fy_px * focal_scale)
        return Localizer(self._area, self._engine, lens, None, self._flight.takeoff_elevation_m)

    def _branch(self, trunk: Localizer, area: object) -> Localizer:
        return copy.deepcopy(trunk, {id(self._area): area, id(self._engine): self._engine})

    def _seamed(self, start_s: float, shift_m: tuple[float, float]) -> injected.Seamed:
        first, later = np.searchsorted(self._times_s, [start_s, start_s + _SEAM_AHEAD_S])
        course = self._track_ne_m[later] - self._track_ne_m[first]
        course, seen = course / np.linalg.norm(course), self._seen[first]
        ahead_m = seen.rel_alt_m / math.tan(math.radians(-seen.pitch_deg))
        shift_ne_m = shift_m @ np.array([course, [-course[1], course[0]]])
        line_ne_m = self._track_ne_m[later] + ahead_m * course
        return injected.Seamed(self._area, line_ne_m, course, shift_ne_m)

    def _fly(
        self,
        localizer: Localizer,
        start_s: float,
        end_s: float,
        fault: injected.Fault | None = None,
        fault_s: float = FAULT_S,
    ) -> list[Outcome]:
        outcomes, (first, end) = [], np.searchsorted(self._times_s, [start_s, end_s])
        for now in range(first, end):
            at = injected.Moment(
                self._picture_at, self._seen, first, now, self._flight.camera, self._track_ne_m
            )
            is_faulty = fault and self._times_s[now] - self._times_s[first] < fault_s - 1e-3
            verdict = localizer.locate(*(fault(at) if is_faulty else (at.picture, at.seen)))
            image = self._flight.frames[now].image
            outcomes.append(Outcome(verdict, self._truth[image], image))
        return outcomes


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
    flights[_RENDERED] = cases.rendered(_RENDERED, TWO_TURNS)

    def is_wanted(label: str) -> bool:
        return any(fnmatch(label, pattern) for pattern in options.patterns)

    print("| row | misleading | worst error | over sigma | positions | named | | misses |")
    print("|---" * 8 + "|")
    engine, short = open_engine(options.model), []
    for name, case in flights.items():
        with Area.open(case.site().area(options.model, cases.folder)) as area:
            campaign = Campaign(name, case, area, engine)
            kinds = campaign.whole, campaign.cold, campaign.passing
            for label, row in chain.from_iterable(kind(is_wanted) for kind in kinds):
                misses = ", ".join(row.misses())
                print(f"| {label} | {row} | {misses.upper()} |", flush=True)
                short += [label] * bool(misses)
    sys.exit("Short: " + "; ".join(short) if short else 0)


if __name__ == "__main__":
    main()
