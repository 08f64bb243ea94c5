"""The inputs of each row of the envelope benchmark, as ordinary map files and flight folders.

    python benchmarks/envelope_cases.py CACHE [--tuning] [ROW...]

Everything is seeded, and what the cache already holds is kept. Rendered rows use the test maps;
`--tuning` makes them smaller, from the training maps, and cuts the campus flight at 100 s.
"""

import argparse
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
from borrowed import hard_cases
from envelope_real import write_campus, write_ortholoc, write_photos
from envelope_worlds import NOWHERE, PATTERNS, SURROUNDINGS_M, Site, Worlds, seed_of

from onloc_edge.atomic import atomic_folder
from onloc_edge.flight.folder import Flight
from onloc_edge.geometry.camera import Camera
from onloc_edge.observation import Observation
from onloc_edge.simulation.conditions import Conditions
from onloc_edge.simulation.flight import Shot, SimulatedFlight, scattered_shots
from onloc_edge.simulation.route import Route
from onloc_edge.simulation.scene import Scene
from onloc_edge.simulation.sensors import SensorErrors
from onloc_edge.simulation.simulate import write_flight, write_shots

CAMERA = Camera.from_field_of_view(1000, 600, 60)
NOISE = SensorErrors(tilt_sigma_deg=0.5, yaw_sigma_deg=2.0, height_sigma_m=3.0)
TUNING_S = 100.0

# Heights above ground and degrees off nadir.
Views = tuple[tuple[float, float], ...]
_CRUISE: Views = ((120, 45),)
_MIXED: Views = ((120, 0), (120, 45), (50, 45), (150, 70), (150, 85), (300, 80))
# A frame at 120 m and 45° shows nothing further than 290 m from the camera.
_CRUISE_SIGHT_M = 300.0
_FISHEYE = Camera(1000, 600, 380, 380, 499.5, 299.5, "fisheye", (0.02, -0.004))
_EXTREMES: dict[str, tuple[Views, dict[str, Any]]] = {
    "no-heading": (_CRUISE, {"errors": replace(NOISE, yaw_known=False)}),
    "heading-60-out": (_CRUISE, {"errors": replace(NOISE, yaw_bias_deg=60)}),
    "heading-180-out": (_CRUISE, {"errors": replace(NOISE, yaw_bias_deg=180)}),
    "ground-30-nearer": (((84, 45),), {"errors": replace(NOISE, height_bias_m=36)}),
    "ground-30-farther": (((156, 45),), {"errors": replace(NOISE, height_bias_m=-36)}),
    "any-roll": (((150, 60),), {"max_roll_deg": 180}),
    "fisheye": (((120, 0), (120, 60)), {"camera": _FISHEYE}),
    "40-m": (((40, 0), (40, 60)), {}),
    "500-m": (((500, 0), (500, 60)), {}),
}


@dataclass(frozen=True)
class Case:
    """Replay the folder `flight` on the area of `site`. Its name is the folder's."""

    flight: Path
    site: Site
    cold: bool

    @property
    def name(self) -> str:
        """Unique among all rows."""
        return self.flight.name


class Cases:
    """`row(name)` writes what is missing of a row of `ROWS`, and returns its cases."""

    def __init__(self, data: Path, cache: Path, tuning: bool = False) -> None:
        self._folder, self._tuning = cache / ("tuning" if tuning else "report"), tuning
        self._data, self._worlds = data, Worlds(data, self._folder, tuning)
        self._town, self._alps = self._worlds.names

    def row(self, name: str) -> list[Case]:
        """The cases whose frames, taken together, make up the row."""
        return list(ROWS[name](self))

    def _campus_cold(self) -> Iterator[Case]:
        flight = self._campus("campus-with-yaw", lambda seen: seen.yaw_deg is not None)
        yield Case(flight, self._worlds.campus_site(), cold=True)

    def _campus_sequence(self) -> Iterator[Case]:
        flight = self._campus("campus-above-100-m", lambda seen: seen.rel_alt_m > 100)
        yield Case(flight, self._worlds.campus_site(), cold=False)

    def _steep(self, off_nadir_deg: int) -> Iterator[Case]:
        for name, height_m in product(self._worlds.names, (150, 300)):
            label = f"steep-{off_nadir_deg}-{height_m}-m-{name}"
            yield self._on_map(label, name, 15, ((height_m, off_nadir_deg),))

    def _low(self) -> Iterator[Case]:
        for name in self._worlds.names:
            yield self._tour(f"low-{name}", name, 75, 2, height_m=50)

    def _relief(self) -> Iterator[Case]:
        views = ((150, 0), (150, 45), (150, 70), (300, 60))
        for name in self._worlds.names:
            scene, within = partial(self._worlds.hilly, name), partial(self._worlds.mapped, name)
            site = self._worlds.hilly_site(name)
            yield self._scatter(f"relief-{name}", site, scene, 32, views, within)

    def _turning(self) -> Iterator[Case]:
        errors = replace(NOISE, jitter_s=0.03, readout_s=0.03)
        for name in self._worlds.names:
            yield self._tour(f"turning-{name}", name, 65, 5, turn_rate_dps=30, errors=errors)

    def _velocity(self) -> Iterator[Case]:
        for name, angle in product(self._worlds.names, (0, 45)):
            yield self._tour(f"velocity-{angle}-{name}", name, 40, 10, off_nadir_deg=angle)

    def _extremes(self) -> Iterator[Case]:
        for label, (views, options) in _EXTREMES.items():
            yield self._on_map(label, self._town, 12, views, **options)

    def _off_map(self) -> Iterator[Case]:
        worlds, town = self._worlds, self._worlds.site(self._town)
        large = town if self._tuning else worlds.campus_site()
        yield Case(self._campus("off-campus", lambda _: True), town, cold=True)
        if not self._tuning:
            for label, write in {
                "off-brighton": partial(write_photos, self._data / "samples/photos"),
                "off-tuniu": partial(write_photos, self._data / "samples/tuniu/images"),
                "off-ortholoc": partial(write_ortholoc, self._data),
            }.items():
                yield Case(self._flight(label, write), large, cold=True)

        foreign = partial(worlds.foreign, self._town)
        yield self._scatter("off-alps", large, partial(worlds.whole, self._alps), 330, _MIXED)
        yield self._scatter("off-mirrored", large, foreign, 330, _MIXED)
        yield self._scatter("off-suburb", large, worlds.suburb, 240, _MIXED)
        no_heading = replace(NOISE, yaw_known=False)
        yield self._scatter("off-no-heading", large, foreign, 60, _CRUISE, errors=no_heading)
        for name in worlds.names:
            whole, beside = partial(worlds.whole, name), partial(self._beside, name)
            site = worlds.site(name)
            yield self._scatter(f"off-beside-{name}", site, whole, 120, _CRUISE, beside)
        for label, weather in hard_cases.HARD_CONDITIONS.items():
            yield self._scatter(f"off-{label}", large, foreign, 54, _MIXED, conditions=weather)
        for name in PATTERNS:
            elsewhere = partial(self._pattern_elsewhere, name)
            yield self._scatter(f"off-{name}", worlds.pattern_site(), elsewhere, 80, _MIXED[:4])

    def _hard(self) -> Iterator[Case]:
        worlds, town = self._worlds, self._worlds.site(self._town)
        for label, weather in hard_cases.HARD_CONDITIONS.items():
            yield self._on_map(f"hard-{label}", self._town, 12, _MIXED, conditions=weather)
        for percent in (50, 85):
            label, rebuilt = f"hard-{percent}-rebuilt", partial(self._rebuilt, percent / 100)
            within = partial(worlds.mapped, self._town)
            yield self._scatter(label, town, rebuilt, 24, _MIXED, within)
            yield self._sequence(f"{label}-sequence", town, rebuilt, 40, 1)
        for name in PATTERNS:
            site, scene = worlds.pattern_site(), partial(worlds.pattern, name)
            within = partial(worlds.pattern_map, name)
            yield self._scatter(f"hard-{name}", site, scene, 16, _MIXED[:4], within)
            yield self._sequence(f"hard-{name}-sequence", site, scene, 30, 1, turn_rate_dps=8)
        foreign = partial(worlds.foreign, self._town)
        yield self._sequence("hard-elsewhere-sequence", town, foreign, 60, 1)
        for label in ("frozen", "cloud", "darkness"):
            write = partial(self._write_interrupted, label)
            yield Case(self._flight(f"hard-{label}-sequence", write), town, cold=False)
        yield Case(self._flight("hard-leaving-sequence", self._write_leaving), town, cold=False)

    def _beside(self, name: str) -> Scene:
        """The surroundings of a site from which a cruising camera sees none of it."""
        scene = self._worlds.whole(name)
        north_m, east_m = scene.grid.axes_m()
        centre_m, clear_m = scene.grid.centre_ne_m, self._worlds.side_m / 2 + _CRUISE_SIGHT_M
        outside = (abs(north_m - centre_m[0]) > clear_m) | (abs(east_m - centre_m[1]) > clear_m)
        return replace(scene, valid=outside & scene.mapped(scene.grid))

    def _pattern_elsewhere(self, name: str) -> Scene:
        return replace(self._worlds.pattern(name, date=2), plane=NOWHERE)

    def _rebuilt(self, share: float) -> Scene:
        town, donor = (self._worlds.whole(name) for name in self._worlds.names)
        return hard_cases.changed_scene(town, seed_of("rebuilt"), share, donor)

    def _write_interrupted(self, fault: str, folder: Path) -> None:
        """A flight whose middle 15 s, of 30, show only the fault."""
        flight = _flight_over(self._worlds.whole(self._town), seed_of(fault), 60, 2)
        if fault == "frozen":
            shots = list(flight)
            shots[15:45] = [replace(shot, frame_bgr=shots[14].frame_bgr) for shot in shots[15:45]]
        else:
            shots = list(replace(flight, spell=(7.5, 22.5, hard_cases.HARD_CONDITIONS[fault])))
        write_shots(shots, folder, CAMERA)

    def _write_leaving(self, folder: Path) -> None:
        """Out over the map's eastern edge, for longer than odometry may bridge."""
        scene = self._worlds.whole(self._town)
        start_ne_m = scene.grid.centre_ne_m + np.array([0, self._worlds.side_m / 2 - 350])
        route = Route.arc(start_ne_m.tolist(), 90, 14, 59)
        write_flight(SimulatedFlight(scene, CAMERA, route, errors=NOISE), folder)

    def _campus(self, label: str, wanted: Callable[[Observation], bool]) -> Path:
        def chosen(seen: Observation) -> bool:
            return wanted(seen) and not (self._tuning and seen.time_s > TUNING_S)

        return self._flight(label, partial(write_campus, self._data, chosen))

    def _on_map(self, label: str, name: str, count: int, views: Views, **options: Any) -> Case:
        whole, mapped = partial(self._worlds.whole, name), partial(self._worlds.mapped, name)
        return self._scatter(label, self._worlds.site(name), whole, count, views, mapped, **options)

    def _scatter(
        self,
        label: str,
        site: Site,
        world: Callable[[], Scene],
        count: int,
        views: Views,
        within: Callable[[], Scene] | None = None,
        camera: Camera = CAMERA,
        **options: Any,
    ) -> Case:
        """Cold frames from random places on random days, shared equally among `views`."""
        if self._tuning:
            count = max(count // (6 if label.startswith("off-") else 2), len(views))

        def write(folder: Path) -> None:
            scene, each = world(), count // len(views)
            shared = {"errors": NOISE, "within": within and within(), **options}
            shots = chain.from_iterable(
                scattered_shots(
                    scene, camera, each, *view, seed=seed_of(f"{label}{view}"), **shared
                )
                for view in views
            )
            takeoff_m = scene.ground_m(*scene.grid.centre_ne_m) if scene.terrain else None
            write_shots(_a_second_apart(shots), folder, camera, takeoff_m)

        return Case(self._flight(label, write), site, cold=True)

    def _tour(self, label: str, name: str, count: int, rate_hz: float, **options: Any) -> Case:
        site, world = self._worlds.site(name), partial(self._worlds.whole, name)
        return self._sequence(label, site, world, count, rate_hz, **options)

    def _sequence(
        self,
        label: str,
        site: Site,
        world: Callable[[], Scene],
        count: int,
        rate_hz: float,
        **options: Any,
    ) -> Case:
        def write(folder: Path) -> None:
            frames = count * 2 // 3 if self._tuning else count
            write_flight(_flight_over(world(), seed_of(label), frames, rate_hz, **options), folder)

        return Case(self._flight(label, write), site, cold=False)

    def _flight(self, label: str, write: Callable[[Path], None]) -> Path:
        folder = self._folder / "flights" / label
        if not folder.exists():
            with atomic_folder(folder) as draft:
                write(draft)
        return folder


def _flight_over(
    scene: Scene, seed: int, count: int, rate_hz: float, turn_rate_dps: float = 3.0, **options: Any
) -> SimulatedFlight:
    """An inward arc at 12 m/s from a random place, on a random day; by default 120 m and 45°."""
    rng = np.random.default_rng(seed)
    mapped_m = scene.grid.rows * scene.grid.resolution_m / 2 - SURROUNDINGS_M
    offset_m = rng.uniform(-1, 1, 2) * max(mapped_m - _CRUISE_SIGHT_M - 100, 100)
    start_ne_m = (scene.grid.centre_ne_m + offset_m).tolist()
    course_deg = float(np.angle(-complex(*offset_m), deg=True))
    route = Route.arc(start_ne_m, course_deg, 12.0, (count - 1) / rate_hz, turn_rate_dps)
    options = {"errors": NOISE, "conditions": Conditions.random(rng), **options}
    return SimulatedFlight(scene, CAMERA, route, rate_hz=rate_hz, seed=seed, **options)


def _a_second_apart(shots: Iterable[Shot]) -> Iterator[Shot]:
    for index, shot in enumerate(shots):
        yield replace(shot, observation=replace(shot.observation, time_s=float(index)))


ROWS: dict[str, Callable[[Cases], Iterable[Case]]] = {
    "campus-cold": Cases._campus_cold,
    "campus-sequence": Cases._campus_sequence,
    **{f"steep-{angle}": partial(Cases._steep, off_nadir_deg=angle) for angle in (70, 80, 85)},
    "low": Cases._low,
    "relief": Cases._relief,
    "turning": Cases._turning,
    "velocity": Cases._velocity,
    "extremes": Cases._extremes,
    "hard": Cases._hard,
    "off-map": Cases._off_map,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    parser.add_argument("--tuning", action="store_true")
    options = parser.parse_intermixed_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row is named {min(unknown)}")
    if "ONLOC_DATA" not in os.environ:
        parser.error("ONLOC_DATA must name the folder of real data")
    cases = Cases(Path(os.environ["ONLOC_DATA"]), options.cache, options.tuning)
    for name in options.rows or ROWS:
        row = cases.row(name)
        frames = sum(len(Flight.open(case.flight).frames) for case in row)
        sites = ", ".join(sorted({case.site.name for case in row}))
        print(f"{name:<16}{frames:>5} frames on {sites}", flush=True)


if __name__ == "__main__":
    main()
