"""`onloc-edge replay`: a flight folder becomes fixes.csv, a track and a report."""

from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from onloc_edge.area.area import Area
from onloc_edge.binding import settings_to_replay
from onloc_edge.config import Config
from onloc_edge.embedding import Engine
from onloc_edge.flight.folder import Flight
from onloc_edge.flight.truth import truth_at_exposure
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.replay.outcome import Outcome, write_fixes
from onloc_edge.replay.replay import localize
from onloc_edge.replay.staging import staged_results
from onloc_edge.report.geojson import write_geojson
from onloc_edge.report.html import write_report

FIXES_FILE, GEOJSON_FILE, REPORT_FILE = "fixes.csv", "track.geojson", "report.html"


def replay(
    flight_dir: Path,
    engine: Engine,
    area: Area,
    out_dir: Path,
    settings: LocalizerSettings | Config | None = None,
    cold: bool = False,
    title: str = "",
    note: str = "",
    progress: bool = False,
) -> list[Outcome]:
    """Localize a flight and write its three files, replacing those of an earlier replay.

    Without `settings`, those that the flight was recorded with apply, or else the defaults.
    """
    area.require_model(engine.model)
    flight = Flight.open(flight_dir)
    config = Config(localizer=settings) if isinstance(settings, LocalizerSettings) else settings
    settings = settings_to_replay(flight, area, config)
    flight = flight.with_delay(settings.calibration.delay_s)
    truth = truth_at_exposure(flight)
    with staged_results(out_dir) as draft:
        located = localize(flight, engine, area, settings, cold)
        # None draws the bar only on a terminal.
        hidden = None if progress else True
        outcomes = [
            replace(outcome, truth=truth.get(outcome.image))
            for outcome in tqdm(located, "frames", len(flight.frames), leave=False, disable=hidden)
        ]
        write_fixes(draft / FIXES_FILE, outcomes)
        write_geojson(draft / GEOJSON_FILE, outcomes)
        title = title or f"Replay of {flight_dir.resolve().name}"
        note += " Every frame from a cold start." if cold else " Frames in sequence."
        write_report(draft / REPORT_FILE, title, area, outcomes, flight, settings, note.strip())
    return outcomes
