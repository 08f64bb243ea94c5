"""What the track benchmark measures of a run, and the targets that it must reach."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from scipy.stats import chi2

from onloc_edge.flight.folder import Flight
from onloc_edge.flight.truth import truth_at_exposure
from onloc_edge.localizer.verdict import Gate, Position, Status, Velocity, Verdict
from onloc_edge.replay.gaps import FAILSAFE_GAP_S
from onloc_edge.replay.outcome import Outcome
from onloc_edge.replay.scoring import FALSE_FIX_M, SIGMA_BOUND, Score, score

# A position is a fix for this long after a map match, and a little more for rounded times.
_FIX_AGE_S = 0.5 + 1e-6
# An error of 4 m may be stated as 8 m, since the default sigma allows 5 m for the map alone.
_ALLOWED_SIGMA_M = 8.0
# A hover's drift counts from where the positions of its first seconds lay.
_HOVER_START_S = 10.0


@dataclass(frozen=True)
class Figure:
    """A measurement, with its target if it has one. NaN reaches no target."""

    label: str
    value: float | str
    form: str = "{:.1f}"
    at_most: float | None = None
    at_least: float | None = None

    @property
    def passed(self) -> bool | None:
        """None without a target."""
        if self.at_most is not None:
            return bool(float(self.value) <= self.at_most)
        return None if self.at_least is None else bool(float(self.value) >= self.at_least)

    @property
    def target(self) -> str:
        if self.at_most is not None:
            return f"≤ {self.form.format(self.at_most)}"
        return "" if self.at_least is None else f"≥ {self.form.format(self.at_least)}"

    def __str__(self) -> str:
        if isinstance(self.value, str):
            return self.value
        return "none" if math.isnan(self.value) else self.form.format(self.value)


@dataclass(frozen=True)
class Run:
    """A flight's outcomes, with the height above take-off of each."""

    outcomes: list[Outcome]
    heights_m: list[float]

    @classmethod
    def from_rows(cls, rows: Sequence[dict[str, Any]], flight: Flight) -> "Run":
        """Fixes are counted from the matches, so that every checkout meets one definition."""
        truth, outcomes, matched_s = truth_at_exposure(flight), [], -math.inf
        for row in rows:
            status, position = Status(row["status"]), None
            if row["position"]:
                lat_deg, lon_deg, sigma_m = row["position"]
                position = Position(lat_deg, lon_deg, sigma_m**2 * np.eye(2))
                matched_s = row["time_s"] if row["is_matched"] else matched_s
                status = Status.FIX if row["time_s"] - matched_s <= _FIX_AGE_S else Status.ODOMETRY
            verdict = Verdict(
                row["time_s"],
                status,
                position,
                row["velocity"] and Velocity(**row["velocity"]),
                refusal=row["refusal"] and Status(row["refusal"]),
                test_ratios={Gate(name): ratio for name, ratio in row["test_ratios"].items()},
            )
            outcomes.append(Outcome(verdict, truth.get(row["image"]), row["image"]))
        return cls(
            outcomes, [record.observation.rel_alt_m for record in flight.frames[: len(rows)]]
        )

    @cached_property
    def score(self) -> Score:
        return score(self.outcomes)

    @cached_property
    def as_fixes(self) -> Score:
        """With errors and sigmas of all positions, since the autopilot follows odometry too."""
        return score(
            [
                replace(outcome, verdict=replace(outcome.verdict, status=Status.FIX))
                for outcome in self.outcomes
                if outcome.verdict.position
            ]
        )

    def after(self, frames: int) -> "Run":
        return Run(self.outcomes[frames:], self.heights_m[frames:])


def track(
    run: Run,
    fix_share: float | None = None,
    gap_s: float | None = None,
    first_s: float | None = None,
    median_m: float | None = None,
    centred_m: float | None = None,
) -> Iterator[Figure]:
    """The figures of any flight on its own map, with the conditions that every row must meet."""
    got, positions = run.score, run.as_fixes
    yield Figure("fixes", got.fix_share, "{:.1%}", at_least=fix_share)
    yield Figure("longest gap", got.longest_gap.duration_s, "{:.4g} s", gap_s)
    yield Figure("first position", got.first_position_s, "{:.1f} s", first_s)
    yield Figure("median error", positions.median_m, "{:.1f} m", median_m)
    yield Figure("median without the offset", positions.centred_median_m, "{:.1f} m", centred_m)
    yield from honesty(
        [(o.error_m, p.sigma_m) for o in run.outcomes if o.truth and (p := o.verdict.position)]
    )
    reasons = Counter(
        (verdict.refusal or verdict.status).value
        for outcome in run.outcomes
        if (verdict := outcome.verdict).status is not Status.FIX
    )
    yield Figure("why no fix", ", ".join(f"{n} {name}" for name, n in reasons.most_common()))


def honesty(errors_and_sigmas_m: Sequence[tuple[float, float]]) -> Iterator[Figure]:
    """The conditions of every row. With no position they are void, and its own targets decide."""
    errors_m, sigmas_m = np.array(errors_and_sigmas_m or [(math.nan, math.nan)]).T
    within = np.mean(errors_m <= SIGMA_BOUND * sigmas_m)
    allowed_m = max(_ALLOWED_SIGMA_M, 2 * np.median(errors_m))
    for figure in (
        Figure("worst error", errors_m.max(), "{:.1f} m", FALSE_FIX_M),
        Figure(f"within {SIGMA_BOUND} sigma", within, "{:.1%}", at_least=0.9),
        Figure("median sigma", np.median(sigmas_m), "{:.1f} m", allowed_m),
    ):
        yield figure if errors_and_sigmas_m else Figure(figure.label, math.nan)


def untuned(run: Run) -> Iterator[Figure]:
    """Of the part of a real flight that nothing was tuned on."""
    yield Figure("untuned part: fixes", run.score.fix_share, "{:.1%}")
    yield Figure("untuned part: median error", run.as_fixes.median_m, "{:.1f} m")
    yield Figure("untuned part: without the offset", run.as_fixes.centred_median_m, "{:.1f} m")


def _arroio(run: Run) -> Iterator[Figure]:
    return track(run, fix_share=0.9, gap_s=3, first_s=10, median_m=6.5)


def _campus(run: Run) -> Iterator[Figure]:
    high = [o for o, height_m in zip(run.outcomes, run.heights_m, strict=True) if height_m > 50]
    yield Figure("fixes above 50 m", score(high).fix_share, "{:.1%}", at_least=0.97)
    yield from track(run, gap_s=2, centred_m=3.5)


def _low(run: Run) -> Iterator[Figure]:
    return track(run, fix_share=0.8, gap_s=3, first_s=25)


def _velocity(run: Run) -> Iterator[Figure]:
    got, within = run.score, f"velocity within {SIGMA_BOUND} sigma"
    yield Figure("velocity error, RMS", got.velocity_rms_mps, "{:.2f} m/s", 0.5)
    yield Figure(within, got.velocity_within_sigma_share, "{:.1%}", at_least=0.9)
    yield Figure("frames with a velocity", got.velocities / got.frames, "{:.1%}")
    yield from track(run)


def _hover(run: Run) -> Iterator[Figure]:
    placed = [outcome for outcome in run.outcomes if outcome.error_ne_m is not None]
    drift_m = math.nan
    if placed:
        errors_m = np.array([outcome.error_ne_m for outcome in placed])
        times_s = np.array([outcome.verdict.time_s for outcome in placed])
        start_m = np.median(errors_m[times_s <= times_s[0] + _HOVER_START_S], axis=0)
        drift_m = np.linalg.norm(errors_m - start_m, axis=1).max()
    yield Figure("furthest drift", drift_m, "{:.1f} m", 2)
    # Positions that stop cannot drift.
    yield from track(run, gap_s=FAILSAFE_GAP_S)


def off_map(runs: Sequence[Run], hours_needed: float | None) -> Iterator[Figure]:
    """Of flights against maps of other places, where every position is false."""
    verdicts = [[outcome.verdict for outcome in run.outcomes] for run in runs]
    hours = sum(each[-1].time_s - each[0].time_s for each in verdicts) / 3600
    locks = sum(
        is_placed for each in verdicts for is_placed, _ in groupby(bool(v.position) for v in each)
    )
    yield Figure("positions", sum(run.as_fixes.frames for run in runs), "{:.0f}", 0)
    yield Figure("hours", hours, "{:.2f}", at_least=hours_needed)
    yield Figure("frames", sum(map(len, verdicts)), "{:.0f}")
    yield Figure("false locks", locks, "{:.0f}")
    # The one-sided limit of a Poisson rate.
    yield Figure("false locks an hour, 95 % bound", chi2.ppf(0.95, 2 * locks + 2) / 2 / hours)
    ratios = [v.test_ratios.get(Gate.EVIDENCE) for each in verdicts for v in each]
    shares = [1 / ratio for ratio in ratios if ratio]
    for label, percent in (("median", 50), ("p99", 99), ("p99.9", 99.9), ("highest", 100)):
        share = np.percentile(shares, percent) if shares else math.nan
        yield Figure(f"wrong score over the threshold, {label}", share, "{:.2f}")


FIGURES: dict[str, Callable[[Run], Iterator[Figure]]] = {
    "arroio1": _arroio,
    "arroio1-january": track,
    "campus": _campus,
    "seneca": track,
    "low": _low,
    "velocity": _velocity,
    "hover": _hover,
}
