"""`onloc-edge bench`: time by stage and memory, on this computer."""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
from tqdm import tqdm

from onloc_edge.area.area import Area
from onloc_edge.deployment.system import describe_computer
from onloc_edge.deployment.timing import TimedLocalizer, Timing, stage_table
from onloc_edge.embedding import Engine
from onloc_edge.engines import open_engine
from onloc_edge.flight.folder import Flight
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.plane import Grid

CAMERA = Camera.from_field_of_view(1920, 1080, 70)
_RATE_HZ = 5.0
# Holds a minute's route and all that the camera sees from it.
_SCENE_SIDE_M = 1400.0
# A search takes several times as long as a tracked frame, so fewer are timed.
_FRAMES_PER_SEARCH = 5
_SEARCHES = {
    "cold": {},
    "cold, no heading": {"heading": False},
    "not on the map": {"heading": False, "mirrored": True},
}


def bench(
    engine_path: Path, area_path: Path, flight_dir: Path | None, count: int, camera: Camera = CAMERA
) -> str:
    """The report on `count` frames of a flight, or of one rendered from the area's own map."""
    with (
        Area.open(area_path) as area,
        closing(open_engine(engine_path)) as engine,
        tempfile.TemporaryDirectory() as folder,
    ):
        area.require_model(engine.model)
        if flight_dir is None:
            # In a process of its own, so that the renderer's memory is not counted.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(_render_flight, area_path, camera, count, Path(folder)).result()
        flight = Flight.open(flight_dir or Path(folder))
        timings = _time_flight(area, engine, flight, count)
    source = f"of {flight_dir}" if flight_dir else "rendered from the area's own map"
    size = f"{flight.camera.width_px} × {flight.camera.height_px}"
    return (
        f"{describe_computer()}\n{engine_path.name}, {len(area.patch_centres_ne_m)} patches,"
        f" {size} frames {source}\n\n{stage_table(timings)}\n\n"
        f"Peak resident memory: {resident_mb(resource.getrusage(resource.RUSAGE_SELF)):.0f} MB"
    )


def resident_mb(usage: resource.struct_rusage) -> float:
    """A process's peak. Memory that CUDA holds may not be counted."""
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def _time_flight(area: Area, engine: Engine, flight: Flight, count: int) -> dict[str, list[Timing]]:
    # A flight's middle is its cruise.
    first = max(0, (len(flight.frames) - count) // 2)
    records = flight.frames[first : first + count]
    timed = TimedLocalizer(area, engine, flight)
    # The first frame pays for imports and allocations.
    timed.cold(records[0])
    sequence = list(tqdm(timed.in_sequence(records), "tracking", len(records), False, disable=None))
    timings = {
        "between matches": [timing for timing in sequence if timing.is_between_matches],
        "tracked": [timing for timing in sequence if timing.is_tracked],
    }
    for kind, options in _SEARCHES.items():
        chosen = tqdm(records[::_FRAMES_PER_SEARCH], kind, leave=False, disable=None)
        timings[kind] = [timed.cold(record, **options) for record in chosen]
    return timings


def _render_flight(area_path: Path, camera: Camera, count: int, folder: Path) -> None:
    from onloc_edge.simulation.scene import Scene
    from onloc_edge.simulation.simulate import Tour, write_flight

    with Area.open(area_path) as area:
        centres_ne_m = area.patch_centres_ne_m
        centre_ne_m = centres_ne_m[
            np.linalg.norm(centres_ne_m - centres_ne_m.mean(axis=0), axis=1).argmin()
        ].astype(float)
        side_px = round(_SCENE_SIDE_M / area.grid.resolution_m)
        grid = Grid.around(centre_ne_m[0], centre_ne_m[1], area.grid.resolution_m, side_px, side_px)
        ortho_bgr, valid = area.read_colour(grid)
        scene = Scene(area.plane, grid, ortho_bgr, area.terrain, valid=valid)
    tour = Tour(camera, duration_s=(count - 1) / _RATE_HZ, rate_hz=_RATE_HZ)
    write_flight(tour.over(scene, area_path), folder, progress=True)
