"""How well `calibrate lens` and `calibrate mount` measure. Exits non-zero on a missed target.

ONLOC_DATA=... python benchmarks/calibration.py --engine model.onnx [lens|rendered|campus|parts]...
"""

import argparse
import math
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from onloc_calibration.lens.boards import Board
from onloc_calibration.lens.calibrate import calibrate_lens
from onloc_calibration.mount.calibrate import measure_mount
from onloc_calibration.mount.unknowns import UNKNOWNS
from onloc_edge.area.area import Area
from onloc_edge.area.build import build_area
from onloc_edge.area.writer import write_area
from onloc_edge.embedding import Engine
from onloc_edge.engines import open_engine
from onloc_edge.flight.folder import Flight
from onloc_edge.flight.truth import truth_at_exposure
from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.geometry.camera import Camera
from onloc_edge.localizer.settings import Calibration, LocalizerSettings
from onloc_edge.replay.replay import localize
from onloc_edge.replay.scoring import Score, score
from onloc_edge.simulation.flight import SimulatedFlight
from onloc_edge.simulation.route import Route
from onloc_edge.simulation.sensors import SensorErrors
from onloc_edge.simulation.simulate import write_flight
from onloc_edge.simulation.synthetic import synthetic_scene

# A label, its figure, and the most that it may be; None only reports it.
Row = tuple[str, float, float | None]

_PLANTED = Calibration(delay_s=0.12, focal_scale=1.02)
_CHEAP_CAMERA = SensorErrors(jitter_s=0.01, readout_s=0.02, map_offset_ne_m=(4, -6))
_CAMPUS_PARTS = ((0, 150), (50, 200), (100, 252))
# The RMS of 125 velocities is itself uncertain by about a twentieth.
_MAX_VELOCITY_RATIO = 1.05


def lens(data: Path, work: Path) -> Iterator[Row]:
    """OpenCV's 13 photos, against OpenCV's own result."""
    report = calibrate_lens([data / "samples/calibration/opencv"], Board(9, 6), work / "lens.yaml")
    print(report)
    camera = report.fit.camera
    worst_px = max(abs(focal_px - 535.9) for focal_px in (camera.fx_px, camera.fy_px))
    yield "lens: focal length off 535.9 px (%)", 100 * worst_px / 535.9, 1.0
    yield "lens: RMS (px)", report.fit.rms_px, 0.45


def rendered(engine: Engine, work: Path) -> Iterator[Row]:
    """Two figures of eight over a synthetic town, at 120 m and 45°, with 3° and 120 ms planted."""
    scene = synthetic_scene(7, 900)
    route = Route.figure_of_eight(np.zeros(2), 200, 12, 209)
    # A compass that wanders by 2° hides the mount's heading to about 0.6° in a flight this long,
    # so with it only the planted angle is judged. With a good one, the whole rotation is.
    cases = (
        ("2° compass", 2.0, {"pitch_deg": 3.0}),
        ("0.5° compass", 0.5, {"roll_deg": 2.0, "pitch_deg": -2.0, "yaw_deg": 1.0}),
    )
    with Area.open(write_area(scene, engine, work / "town.bin")) as area:
        for seed, (name, compass_deg, angles) in enumerate(cases):
            planted = _PLANTED.model_copy(update=angles)
            errors = replace(_CHEAP_CAMERA, yaw_sigma_deg=compass_deg, planted=planted)
            camera, folder = Camera.from_field_of_view(500, 300, 60), work / f"rendered{seed}"
            write_flight(SimulatedFlight(scene, camera, route, errors=errors, seed=seed), folder)
            report = measure_mount(Flight.open(folder), engine, area, LocalizerSettings())
            print(f"\n{name}, planted {planted}\n{report}")
            found = report.estimate.calibration
            a, b = (
                rotation_from_angles(c.roll_deg, c.pitch_deg, c.yaw_deg) for c in (found, planted)
            )
            whole_deg = float(np.degrees(Rotation.from_matrix(a.T @ b).magnitude()))
            yield f"{name}: pitch error (°)", abs(found.pitch_deg - planted.pitch_deg), 0.3
            yield f"{name}: whole mount error (°)", whole_deg, 0.3 if len(angles) == 3 else None
            yield f"{name}: delay error (ms)", 1000 * abs((found.delay_s or 0) - 0.12), 20
            yield f"{name}: focal error (%)", 100 * abs(found.focal_scale - 1.02), None
            offset = report.estimate.map_offset
            miss_m = math.dist((offset.north_m, offset.east_m), errors.map_offset_ne_m)
            yield f"{name}: map offset error (m)", miss_m, None


def campus(data: Path, engine: Engine, work: Path, index: Path | None) -> Iterator[Row]:
    """A real flight: measured on its first half, scored on its second."""
    flight = Flight.open(data / "flights/campus")
    half = len(flight.frames) // 2
    first, second = (
        replace(flight, frames=f) for f in (flight.frames[:half], flight.frames[half:])
    )
    with _campus_area(flight, engine, work, index) as area:
        report = measure_mount(first, engine, area, LocalizerSettings())
        print(f"\ncampus, first half\n{report}")
        before = _score(second, engine, area, Calibration())
        calibrated = area.with_offset(report.estimate.map_offset)
        after = _score(second, engine, calibrated, report.estimate.calibration)
    print(f"\nsecond half, before\n{before}\n\nsecond half, after\n{after}")
    yield "campus: median before (m)", before.median_m, None
    yield "campus: median after (m)", after.median_m, 6.0
    yield "campus: false fixes after", after.false_fixes, 0
    ratio = after.velocity_rms_mps / before.velocity_rms_mps
    yield "campus: velocity error before (m/s)", before.velocity_rms_mps, None
    yield "campus: velocity error after (m/s)", after.velocity_rms_mps, 0.5
    yield "campus: velocity error, after / before", ratio, _MAX_VELOCITY_RATIO


def overlapping(data: Path, engine: Engine, work: Path, index: Path | None) -> Iterator[Row]:
    """Three parts of the campus flight: the worst pair's difference over its joint sigma."""
    flight, found = Flight.open(data / "flights/campus"), []
    with _campus_area(flight, engine, work, index) as area:
        for first, end in _CAMPUS_PARTS:
            part = replace(flight, frames=flight.frames[first:end])
            report = measure_mount(part, engine, area, LocalizerSettings())
            print(f"\ncampus, frames {first} to {end}\n{report}")
            found.append(report.estimate.measurements)
    for unknown, *measured in zip(UNKNOWNS, *found, strict=True):
        pairs = combinations([each for each in measured if each.is_determined], 2)
        apart = [abs(a.value - b.value) / math.hypot(a.sigma, b.sigma) for a, b in pairs]
        # Giving no answer is no way to agree. The delay alone needs a logged attitude.
        if apart or unknown.name != "delay":
            yield f"parts: {unknown.name} (sigmas apart)", max(apart, default=math.inf), 1.0


def _campus_area(flight: Flight, engine: Engine, work: Path, index: Path | None) -> Area:
    """With no offset, whatever the file holds."""
    path = index or work / "map.bin"
    if not (index or path.exists()):
        build_area([flight.path / "map.tif"], engine, path)
    return Area.open(path).with_offset(None)


def _score(flight: Flight, engine: Engine, area: Area, calibration: Calibration) -> Score:
    flight = flight.with_delay(calibration.delay_s)
    truth = truth_at_exposure(flight)
    outcomes = localize(flight, engine, area, LocalizerSettings(calibration=calibration))
    return score([replace(outcome, truth=truth[outcome.image]) for outcome in outcomes])


def main() -> int:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["lens", "rendered", "campus", "parts"])
    parser.add_argument("--engine", type=Path, required=True)
    parser.add_argument("--index", type=Path, help="the campus's area, if already built")
    arguments = parser.parse_args()
    if "ONLOC_DATA" not in os.environ:
        parser.error("ONLOC_DATA must name the folder of real data")
    data, engine = Path(os.environ["ONLOC_DATA"]), open_engine(arguments.engine)
    with tempfile.TemporaryDirectory() as folder:
        parts = {
            "lens": lens(data, Path(folder)),
            "rendered": rendered(engine, Path(folder)),
            "campus": campus(data, engine, Path(folder), arguments.index),
            "parts": overlapping(data, engine, Path(folder), arguments.index),
        }
        if not set(arguments.parts) <= set(parts):
            parser.error(f"the parts are {', '.join(parts)}")
        rows = [row for name in arguments.parts for row in parts[name]]
    missed = [label for label, value, most in rows if most is not None and not value <= most]
    print()
    for label, value, most in rows:
        target = "" if most is None else f"at most {most:g}"
        print(f"{label:<44}{value:8.2f}  {target}{'  MISSED' if label in missed else ''}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
