"""How often the localizer gives a fix across its envelope, how good it is, and whether it is false.

    ONLOC_DATA=... python benchmarks/envelope.py model.onnx CACHE [ROW...] [--tuning] [--jobs N]

Inputs and areas are kept in CACHE. Exits 1 if a target is missed. The whole takes about an hour of
CPU time, most of it spent refusing the frames that are not on the map.
"""

import argparse
import math
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from envelope_baselines import Retrieval, RetrievalSiftPnp
from envelope_cases import ROWS, Case, Cases
from scipy.stats import binom

from onloc_edge.area.area import Area
from onloc_edge.engines import open_engine
from onloc_edge.flight.folder import Flight
from onloc_edge.flight.truth import truth_at_exposure
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.replay.outcome import Outcome
from onloc_edge.replay.replay import localize
from onloc_edge.replay.scoring import Score, score

_BASELINES = {"retrieval": Retrieval, "retrieval + SIFT + PnP": RetrievalSiftPnp}
_MIN_WITHIN_SIGMA_SHARE, _MAX_SIGMA_OVER_ERROR = 0.9, 2.0
# A case has few positions, so it misses only with more outside than chance explains this often.
_BY_CHANCE = 0.05
# The second is the most that ArduPilot accepts of a GPS. It is for rows whose truth is consumer
# GNSS, whose timestamps jitter by 30 ms, or whose pictures are spoilt.
_GOOD_MPS, _USABLE_MPS = 0.5, 1.0
_TUNED_UNTIL_S = 100.0


@dataclass(frozen=True)
class Target:
    """What a row must reach besides having no false position."""

    fix_share: float = 0.0
    median_m: float = math.inf
    p95_m: float = math.inf
    velocity_rms_mps: float = math.inf
    # The baselines take every so many frames of a row, or none.
    baseline_step: int | None = 1

    def case_misses(self, got: Score) -> Iterator[str]:
        """What each case must reach alone, or the easy ones would hide it."""
        outside = round(got.scored * (1 - got.within_sigma_share)) if got.scored else 0
        if binom.sf(outside - 1, got.scored, 1 - _MIN_WITHIN_SIGMA_SHARE) < _BY_CHANCE:
            yield "sigma too small"
        if got.velocity_rms_mps > self.velocity_rms_mps:
            yield f"velocity error over {self.velocity_rms_mps} m/s"

    def misses(self, got: Score) -> Iterator[str]:
        """What the row must reach as a whole."""
        if got.false_fixes:
            yield f"{got.false_fixes} false positions"
        if got.within_sigma_share < _MIN_WITHIN_SIGMA_SHARE:
            yield "sigma too small"
        if self.velocity_rms_mps < math.inf and not got.velocities:
            yield "no velocity"
        if got.velocity_within_sigma_share < _MIN_WITHIN_SIGMA_SHARE:
            yield "velocity's sigma too small"
        if not self.fix_share:
            return
        if got.fix_share < self.fix_share:
            yield f"fixes under {self.fix_share:.0%}"
        if not (got.median_m <= self.median_m and got.p95_m <= self.p95_m):
            yield f"error over a median of {self.median_m} m or a p95 of {self.p95_m} m"
        if not got.median_sigma_m < _MAX_SIGMA_OVER_ERROR * got.median_m:
            yield "sigma too large"


_TARGETS = {
    "campus-cold": Target(0.90, 10, 16, baseline_step=3),
    "campus-sequence": Target(0.95, 10, 16, _USABLE_MPS, baseline_step=3),
    **{f"steep-{angle}": Target(0.85, 6) for angle in (70, 80, 85)},
    "low": Target(0.80, 3, velocity_rms_mps=_GOOD_MPS, baseline_step=3),
    "relief": Target(0.85, 6),
    "turning": Target(0.80, 6, velocity_rms_mps=_USABLE_MPS, baseline_step=3),
    "velocity": Target(velocity_rms_mps=_GOOD_MPS, baseline_step=None),
    "extremes": Target(baseline_step=None),
    "hard": Target(velocity_rms_mps=_USABLE_MPS, baseline_step=None),
    "off-map": Target(baseline_step=20),
}


def run_case(
    model: Path, baseline_step: int | None, case: Case, path: Path
) -> dict[str, list[Outcome]]:
    """Each method's outcomes on one flight."""
    engine, flight = open_engine(model), Flight.open(case.flight)
    settings = LocalizerSettings(map_sigma_m=case.site.map_sigma_m)
    with Area.open(path) as area:
        outcomes = {"onloc-edge": list(localize(flight, engine, area, settings, case.cold))}
        for name, method in _BASELINES.items() if baseline_step else ():
            locate = method(area, engine, flight.camera, flight.takeoff_elevation_m).locate
            outcomes[name] = [
                Outcome(locate(flight.read_frame(frame), frame.observation), None, frame.image)
                for frame in flight.frames[::baseline_step]
            ]
    truth = truth_at_exposure(flight)
    return {
        name: [replace(outcome, truth=truth.get(outcome.image)) for outcome in each]
        for name, each in outcomes.items()
    }


def scored(row: str, outcomes: Sequence[Outcome]) -> Score:
    """Off the map, every position is false, with or without a truth."""
    got = score(outcomes)
    return replace(got, false_fixes=got.fixes + got.odometry) if row == "off-map" else got


def show(label: str, method: str, got: Score) -> None:
    """One line of the table."""
    figures = [got.median_m, got.p95_m, got.worst_m, got.centred_median_m]
    cells = [label, method, got.frames, f"{got.fix_share:.1%}", got.odometry]
    cells += [f"{figure:.1f}" for figure in figures] + [got.false_fixes]
    if method not in _BASELINES:
        cells += [f"{got.median_sigma_m:.2f}", f"{got.within_sigma_share:.1%}"]
        cells += [f"{got.velocity_rms_mps:.2f} on {got.velocities}", got.refusals]
    print("|", " | ".join(str(cell) for cell in cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    parser.add_argument("--tuning", action="store_true", help="use the training maps")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_intermixed_args()
    if "ONLOC_DATA" not in os.environ or set(options.rows) - set(ROWS):
        parser.error("set ONLOC_DATA to the folder of real data, and name only known rows")
    cases = Cases(Path(os.environ["ONLOC_DATA"]), options.cache, options.tuning)
    areas = options.cache / ("tuning" if options.tuning else "report")

    print(
        "| case | method | frames | fixes | odometry | median m | p95 m | worst m"
        " | median without offset | false | sigma m | within 2.45 σ | velocity m/s | refusals |"
    )
    missed = []
    with ProcessPoolExecutor(options.jobs) as pool:
        for row in options.rows or ROWS:
            members, target = cases.row(row), _TARGETS[row]
            paths = [case.site.area(options.model, areas) for case in members]
            work = partial(run_case, options.model, target.baseline_step)
            results = []
            for case, result in zip(members, pool.map(work, members, paths), strict=True):
                results.append(result)
                got = scored(row, result["onloc-edge"])
                missed += [f"{case.name}: {miss}" for miss in target.case_misses(got)]
                if len(members) > 1:
                    show(f"· {case.name}", "onloc-edge", got)
            pooled = {name: list(chain(*(each[name] for each in results))) for name in results[0]}
            for name, outcomes in pooled.items():
                show(row, name, scored(row, outcomes))
            ours = pooled["onloc-edge"]
            if row.startswith("campus"):
                untuned = [each for each in ours if each.verdict.time_s > _TUNED_UNTIL_S]
                show(f"· after {_TUNED_UNTIL_S:.0f} s", "onloc-edge", score(untuned))
            missed += [f"{row}: {miss}" for miss in target.misses(scored(row, ours))]
    sys.exit("Missed: " + "; ".join(missed) if missed else 0)


if __name__ == "__main__":
    main()
