"""The inputs of each row of the track benchmark: flight folders, and the maps that they meet."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from envelope_worlds import Site, seed_of
from track_flights import HOVER, LOW, VELOCITY, Plan
from track_worlds import worlds

from onloc_edge.atomic import atomic_folder
from onloc_edge.flight.folder import Flight
from onloc_edge.flight.writer import FlightWriter

# Each map of a real flight, by the name of its site.
_REAL_MAPS = {
    "campus": "campus/map.tif",
    "arroio1-january": "arroio1/map.tif",
    "arroio1-march": "arroio1/map_march.tif",
    "seneca": "seneca/map.tif",
}
# The frames of each real flight that may be tuned on.
TUNING_FRAMES = {"campus": 100, "arroio1": 130, "seneca": 167}
# Its photos are 6 s apart, so many runs of it would buy hours with few chances to go wrong.
_SENECA_MEETS = ("woods", "seneca")


@dataclass(frozen=True)
class Case:
    """Replay the first `frames` of a flight, in sequence. Its files are made when first needed."""

    name: str
    flight: Callable[[], Path]
    site: Callable[[], Site]
    frames: int | None = None


class Cases:
    """`rows` lists the cases by row. Tuning uses the training maps, and other seeds."""

    def __init__(self, data: Path, cache: Path, tuning: bool) -> None:
        self.folder = cache / ("tuning" if tuning else "track")
        self._data, self._tuning, self._worlds = data, tuning, worlds(data, tuning)
        january = self._real("arroio1", "arroio1-january")
        self.rows = {
            "arroio1": [january if tuning else self._real("arroio1", "arroio1-march")],
            "arroio1-january": [] if tuning else [replace(january, name="arroio1-january")],
            "campus": [self._real("campus", "campus")],
            "seneca": [self._real("seneca", "seneca")],
            "low": [self.rendered(*each) for each in LOW.items()],
            "velocity": [self.rendered(*each) for each in VELOCITY.items()],
            "hover": [self.rendered(*each) for each in HOVER.items()],
            "off-map": list(self._off_map()),
        }

    def _real(self, flight: str, site: str) -> Case:
        frames = TUNING_FRAMES[flight] if self._tuning else None
        folder = self._data / "flights" / flight
        return Case(flight, lambda: folder, partial(self._site, site), frames)

    def rendered(self, name: str, plan: Plan) -> Case:
        """A rendered flight on its own world's map."""

        def write(folder: Path) -> None:
            plan.write(self._worlds[plan.world].flown(), seed_of(f"{name} {self._tuning}"), folder)

        return Case(name, partial(self._cached, name, write), partial(self._site, plan.world))

    def _off_map(self) -> Iterator[Case]:
        """Real flights on every other place's map, and mirrored on their own too."""
        # The regrown woods are the same place as the woods, and would count the same hours twice.
        sites = [site for site in (*_REAL_MAPS, *self._worlds) if site != "regrown"]
        if self._tuning:
            sites.remove("arroio1-march")
        for flight in TUNING_FRAMES if self._tuning else (*TUNING_FRAMES, "thermal"):
            for site in _SENECA_MEETS if flight == "seneca" else sites:
                case, is_own = self._real(flight, site), site.startswith(flight)
                if not is_own:
                    yield replace(case, name=f"off-{flight}-on-{site}")
                if is_own or flight != "seneca":
                    write = partial(_write_mirrored, case.flight())
                    mirrored = partial(self._cached, f"mirrored-{flight}", write)
                    yield replace(case, name=f"off-mirrored-{flight}-on-{site}", flight=mirrored)
        for name, plan in LOW.items():
            site = "suburb-a" if plan.world == "restyled" else "town"
            case = self.rendered(name, plan)
            yield Case(f"off-{name}-on-{site}", case.flight, partial(self._site, site))

    def _site(self, name: str) -> Site:
        if name in _REAL_MAPS:
            return Site(name, (self._data / "flights" / _REAL_MAPS[name],))
        return self._worlds[name].site(self.folder)

    def _cached(self, name: str, write: Callable[[Path], None]) -> Path:
        folder = self.folder / "flights" / name
        if not folder.exists():
            with atomic_folder(folder) as draft:
                write(draft)
        return folder


def _write_mirrored(source: Path, folder: Path) -> None:
    """The flight with east and west swapped: ground of the same look that exists nowhere."""
    flight = Flight.open(source)
    camera = replace(flight.camera, cx_px=flight.camera.width_px - 1 - flight.camera.cx_px)
    writer = FlightWriter(folder, camera, flight.takeoff_elevation_m)
    for record in flight.frames:
        seen = record.observation
        yaw_deg = None if seen.yaw_deg is None else -seen.yaw_deg % 360
        mirrored = replace(seen, roll_deg=-seen.roll_deg, yaw_deg=yaw_deg)
        writer.add(flight.read_frame(record)[:, ::-1].copy(), mirrored)
