"""A flight with GNSS and its area in; measured settings out."""

import math
import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import ValidationError
from tqdm import tqdm

from onloc_calibration.mount.config_file import writing_calibration
from onloc_calibration.mount.estimate import estimate
from onloc_calibration.mount.motion import Reports
from onloc_calibration.mount.sightings import Sighting, sight
from onloc_calibration.mount.unknowns import Estimate, Unknown
from onloc_edge.area.area import Area
from onloc_edge.area.layout import MapOffset
from onloc_edge.area.offset import require_editable, store_offset
from onloc_edge.binding import (
    CORRECTIONS,
    flight_rig,
    mount_name,
    warn_of_stray_offset,
    without_stale,
)
from onloc_edge.config import load_config
from onloc_edge.embedding import Engine
from onloc_edge.errors import InputError
from onloc_edge.flight.folder import Flight, FrameRecord, with_focal_sigma
from onloc_edge.flight.layout import TRUTH_FILE
from onloc_edge.flight.truth import truth_at_exposure
from onloc_edge.localizer.settings import Calibration, LocalizerSettings, Rig
from onloc_edge.replay.replay import localize

# Fewer cannot show how the sensors' errors behave, so no uncertainty could be stated.
_MIN_FIXES = 15
# Frames closer than this repeat each other's errors and only add time.
_MIN_INTERVAL_S = 0.4
# Until the mount is measured, the localizer is told to expect it this far off.
_UNMEASURED_TILT_SIGMA_DEG, _UNMEASURED_YAW_SIGMA_DEG = 3.0, 6.0
# Matches lean towards a focal length that the localizer trusts, and would then confirm it.
_UNMEASURED_FOCAL_SIGMA = 0.06
# Rendered flights settle in two passes, and a real one with a guessed lens in three or four.
_MAX_PASSES, _SETTLED_SIGMAS = 4, 1.5
# No mount or map explains a fix this far from GNSS: one of the two is false.
_MAX_MISS_M = 150.0
# No camera matches a map from farther outside it than this.
_MAX_SIGHT_M = 3000.0


@dataclass(frozen=True)
class MountReport:
    """The estimate, with how many of the frames tried gave a fix that it could use."""

    estimate: Estimate
    fix_count: int
    frame_count: int

    @property
    def is_empty(self) -> bool:
        """Whether the flight determined nothing."""
        return not any(measured.is_determined for measured in self.estimate.measurements)

    def __str__(self) -> str:
        lines = [f"From {self.fix_count} fixes in {self.frame_count} frames, ± one sigma:"]
        for measured in self.estimate.measurements:
            unknown = measured.unknown
            digits = 0 if unknown.unit == "ms" else 2
            sigma = f"± {measured.sigma:.{digits}f} {unknown.unit}"
            result = f"{measured.value:+7.{digits}f} {sigma}"
            if not measured.is_determined:
                result = f"not determined ({sigma}), so left as it was: {unknown.advice}"
            lines.append(f"  {unknown.name:<17}{result}")
        return "\n".join(lines)


def calibrate_mount(flight_dir: Path, engine: Engine, area: Area, config: Path) -> MountReport:
    """Measure a flight and store the result in `config` and `area`, whose values are the start."""
    if config.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(config, "is not the name of a YAML file", "Give --out onloc.yaml")
    flight = Flight.open(flight_dir)
    stored = load_config(config if config.exists() else None)
    settings = stored.localizer if config.exists() else flight.settings or LocalizerSettings()
    folder = next(parent for parent in config.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(config, "cannot be written", "Choose a writable folder")
    require_editable(area)
    rig = flight_rig(flight)
    # Only a recording names its mount. Other flights are taken to have had the config's.
    rig = rig.model_copy(update={"mount": rig.mount or mount_name(stored.mount)})
    start = settings.model_copy(update={"calibration": without_stale(settings.calibration, rig)})
    report = measure_mount(flight, engine, area, start)
    if report.is_empty:
        raise InputError(
            flight_dir,
            f"its {report.fix_count} fixes determine nothing",
            "Fly a figure of eight for a few minutes, with changes of speed and height",
        )
    calibration = _bound(report.estimate, rig, settings.calibration)
    with writing_calibration(settings.model_copy(update={"calibration": calibration}), config):
        if report.estimate.determines("map"):
            store_offset(area, report.estimate.map_offset)
    warn_of_stray_offset(stored.stray_offset, area)
    return report


def _bound(found: Estimate, rig: Rig, stored: Calibration) -> Calibration:
    """What was measured, bound to this rig. The rest keeps its value and its binding."""
    parts = [part for part in CORRECTIONS if found.determines(part)]
    values = {key: getattr(found.calibration, key) for part in parts for key in CORRECTIONS[part]}
    bound = {part: getattr(rig, part) for part in parts}
    measured_with = (stored.measured_with or Rig()).model_copy(update=bound)
    return stored.model_copy(update={**values, "measured_with": measured_with})


def measure_mount(
    flight: Flight, engine: Engine, area: Area, settings: LocalizerSettings
) -> MountReport:
    """Locate the flight until the estimate settles: matches lean to the calibration in use."""
    area.require_model(engine.model)
    flight, reports = _with_reports(flight, area)
    rows = _spaced_rows(reports.times_s)
    trial, results = settings, list[Estimate]()
    offset = area.header.map_offset or MapOffset()
    while len(results) < _MAX_PASSES:
        sightings = _sight_frames(flight, rows, engine, area, trial, f"pass {len(results) + 1}")
        near = {
            row: sighting
            for row, sighting in sightings.items()
            if math.dist(sighting.camera_ned_m[:2], reports.ned_m[row, :2]) <= _MAX_MISS_M
        }
        if len(near) < _MIN_FIXES:
            raise _too_few_fixes(flight.path, len(near), len(sightings), len(rows))
        results.append(_estimate(flight, reports, near, settings.calibration, offset))
        trial = settings.model_copy(update={"calibration": results[-1].calibration})
        if len(results) > 1 and _has_settled(*results[-2:]):
            break
    found = _with_drift(*results[-2:])
    if held := [each.unknown for each in found.measurements if each.is_too_vague]:
        again = _estimate(flight, reports, near, settings.calibration, offset, held)
        found = _no_surer_than(found, again)
    return MountReport(found, len(near), len(rows))


def _has_settled(before: Estimate, after: Estimate) -> bool:
    return all(
        abs(new.value - old.value) <= _SETTLED_SIGMAS * new.sigma
        for old, new in zip(before.measurements, after.measurements, strict=True)
    )


def _with_drift(before: Estimate, after: Estimate) -> Estimate:
    """The later estimate, with sigmas that include how far it was still moving."""
    measurements = [
        replace(new, sigma=math.hypot(new.sigma, new.value - old.value))
        if old.is_determined and new.is_determined
        else new
        for old, new in zip(before.measurements, after.measurements, strict=True)
    ]
    return replace(after, measurements=measurements)


def _no_surer_than(before: Estimate, after: Estimate) -> Estimate:
    """Holding what the drift left too vague makes nothing else more certain."""
    measurements = [
        replace(new, sigma=max(new.sigma, old.sigma)) if old.is_determined else new
        for old, new in zip(before.measurements, after.measurements, strict=True)
    ]
    return replace(after, measurements=measurements)


def _with_reports(flight: Flight, area: Area) -> tuple[Flight, Reports]:
    """The flight cut down to the frames with GNSS, attitude and height, and their reports."""
    truth = truth_at_exposure(flight)
    frames: list[FrameRecord] = []
    for record in flight.frames:
        stated = record.observation
        is_known = math.isfinite(stated.roll_deg + stated.pitch_deg + stated.rel_alt_m)
        advances = not frames or stated.time_s > frames[-1].observation.time_s
        if is_known and advances and record.image in truth:
            frames.append(record)
    if len(frames) < _MIN_FIXES:
        raise InputError(
            flight.path,
            f"has {len(frames)} frames with an attitude and a position in {TRUTH_FILE}, where"
            f" {_MIN_FIXES} are the least",
            "Calibrate on a flight of a few minutes with GNSS",
        )
    ne_m = area.plane.ne_from_geodetic(*np.array([truth[record.image] for record in frames]).T)
    centre_ne_m = area.grid.centre_ne_m
    reach_m = max(area.grid.rows, area.grid.cols) * area.grid.resolution_m + _MAX_SIGHT_M
    if not (np.linalg.norm(ne_m - centre_ne_m, axis=1) < reach_m).any():
        raise InputError(
            flight.path / TRUTH_FILE,
            "lies nowhere near the area",
            "Give the area that was flown over, and check that latitude comes first",
        )
    convergence_deg = area.plane.convergence_deg(*np.median(ne_m, axis=0))
    reports = Reports([record.observation for record in frames], ne_m, convergence_deg)
    return replace(flight, frames=frames), reports


def _spaced_rows(times_s: np.ndarray) -> list[int]:
    rows = [0]
    for row, time_s in enumerate(times_s):
        if time_s - times_s[rows[-1]] >= _MIN_INTERVAL_S:
            rows.append(row)
    return rows


def _sight_frames(
    flight: Flight,
    rows: list[int],
    engine: Engine,
    area: Area,
    settings: LocalizerSettings,
    label: str,
) -> dict[int, Sighting]:
    """By row. The localizer sees no truth here either."""
    frames = flight.with_delay(settings.calibration.delay_s).frames
    doubted = replace(flight, frames=[_doubted(frames[row]) for row in rows])
    outcomes = localize(doubted, engine, area, with_focal_sigma(settings, _UNMEASURED_FOCAL_SIGMA))
    sightings = {}
    for row, outcome in zip(tqdm(rows, label, leave=False, disable=None), outcomes, strict=True):
        if match := outcome.verdict.match:
            sighting = sight(match, flight.camera, settings.calibration.focal_scale, area.terrain)
            if sighting:
                sightings[row] = sighting
    return sightings


def _doubted(record: FrameRecord) -> FrameRecord:
    stated = record.observation
    observation = replace(
        stated,
        tilt_sigma_deg=max(stated.tilt_sigma_deg or 0, _UNMEASURED_TILT_SIGMA_DEG),
        yaw_sigma_deg=max(stated.yaw_sigma_deg or 0, _UNMEASURED_YAW_SIGMA_DEG),
    )
    return replace(record, observation=observation)


def _estimate(
    flight: Flight,
    reports: Reports,
    sightings: dict[int, Sighting],
    start: Calibration,
    offset: MapOffset,
    held: Collection[Unknown] = (),
) -> Estimate:
    try:
        return estimate(reports, sightings, start, offset, flight.recorded_delay_s, held)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            flight.path,
            f"fits only a {fault['loc'][0]} of {fault['input']:g}, which is too large a correction",
            "Check the camera's stated angles and lens, the clocks and the map's georeference",
        ) from error


def _too_few_fixes(path: Path, near: int, fixes: int, frames: int) -> InputError:
    if fixes >= _MIN_FIXES:
        return InputError(
            path / TRUTH_FILE,
            f"is over {_MAX_MISS_M:.0f} m from {fixes - near} of the {fixes} fixes",
            "Check that the log is of this footage and starts with it, and the map's georeference",
        )
    return InputError(
        path,
        f"gave {fixes} usable fixes in {frames} frames, where {_MIN_FIXES} are the least",
        "Run `replay` to see why; the stated angles must be within about 10° to begin with",
    )
