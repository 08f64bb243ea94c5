"""The rendered flights of the track benchmark, written as ordinary flight folders."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from onloc_edge.geometry.camera import Camera
from onloc_edge.simulation.conditions import Conditions
from onloc_edge.simulation.flight import Shot, SimulatedFlight
from onloc_edge.simulation.landscape import with_clearing
from onloc_edge.simulation.route import Leg, Route
from onloc_edge.simulation.scene import Scene
from onloc_edge.simulation.sensors import SensorErrors
from onloc_edge.simulation.simulate import write_shots

CAMERA = Camera.from_field_of_view(640, 400, 70)
# A cheap rolling-shutter camera whose frames are stamped on arrival.
_USUAL = SensorErrors(jitter_s=0.01, readout_s=0.02)
# A consumer drone's log has no body rates.
_NO_RATES = replace(_USUAL, rates_known=False)
# A barometer is zeroed at take-off, and has not wandered far half a minute later.
_JUST_ZEROED = replace(_USUAL, height_sigma_m=1.0)
_GRAIN = 0.06
_ON_THE_GROUND_M, _CLEARING_M = 0.25, 25.0
# Where yaw is the GNSS course it is missing in stretches, and at the start: 10 s of every 40.
_NO_HEADING_S, _HEADING_CYCLE_S = 10.0, 40.0


@dataclass(frozen=True)
class Plan:
    """A flight over the world so named. The ground that it sees is centred on the world."""

    world: str
    legs: tuple[Leg, ...]
    height_m: float
    off_nadir_deg: float
    rate_hz: float
    errors: SensorErrors = field(default=_USUAL)
    loses_heading: bool = False

    def write(self, scene: Scene, seed: int, folder: Path) -> None:
        """Render it on a heading and a day that `seed` chooses."""
        rng = np.random.default_rng(seed)
        route = Route.from_legs((0, 0), rng.uniform(0, 360), self.legs)
        course_rad = np.radians(route.course_deg)
        ahead_m = self.height_m * np.tan(np.radians(self.off_nadir_deg))
        seen_ne_m = route.ne_m + ahead_m * np.column_stack([np.cos(course_rad), np.sin(course_rad)])
        middle_ne_m = (seen_ne_m.min(axis=0) + seen_ne_m.max(axis=0)) / 2
        route = replace(route, ne_m=route.ne_m - middle_ne_m + scene.grid.centre_ne_m)
        if self.height_m == _ON_THE_GROUND_M:
            scene = with_clearing(scene, route.ne_m[0], _CLEARING_M)
        flight = SimulatedFlight(
            scene,
            CAMERA,
            route,
            self.height_m,
            self.off_nadir_deg,
            self.rate_hz,
            errors=self.errors,
            conditions=replace(Conditions.random(rng), grain=_GRAIN),
            seed=seed,
        )
        write_shots(_losing_heading(flight) if self.loses_heading else flight, folder, CAMERA)


def _losing_heading(flight: SimulatedFlight) -> Iterator[Shot]:
    for shot in flight:
        if shot.observation.time_s % _HEADING_CYCLE_S < _NO_HEADING_S:
            shot = replace(shot, observation=replace(shot.observation, yaw_deg=None))
        yield shot


# Two minutes round a block, with a turn each way.
_PATROL = (
    *(Leg(35, 8), Leg(6, 6, 15), Leg(25, 8), Leg(6, 6, 15)),
    *(Leg(25, 8), Leg(4, 6, -15), Leg(19, 8)),
)
_CRUISE = (Leg(10, 12), Leg(10, 12, 3))
_TURNS = (Leg(3, 12), Leg(7, 12, 30), Leg(2, 12), Leg(8, 12, -30))
# Straight up past the roofs, then away while it still climbs.
_CLIMB = (Leg(2), Leg(14, climb_mps=2.5), Leg(10, 5, climb_mps=2.5), Leg(4, 8))
_CLIMB_AWAY = (Leg(2), Leg(12, climb_mps=3), Leg(16, 8, climb_mps=1.5))

LOW = {
    "low-40": Plan("suburb-a", _PATROL, 40, 45, 2),
    "low-50": Plan("suburb-b", _PATROL, 50, 45, 1, _NO_RATES),
    "low-50-no-heading": Plan("suburb-a", _PATROL, 50, 45, 1, _NO_RATES, loses_heading=True),
    "low-40-restyled": Plan("restyled", _PATROL, 40, 45, 1),
}
VELOCITY = {
    "cruise": Plan("town", _CRUISE, 120, 45, 10),
    "woods": Plan("woods", _CRUISE, 100, 0, 10),
    # Crowns that match the map give away their own height, and these do not.
    "woods-regrown": Plan("regrown", _CRUISE, 100, 0, 10),
    "turns": Plan("town", _TURNS, 120, 45, 10),
    "climb": Plan("restyled", _CLIMB, _ON_THE_GROUND_M, 45, 10, _JUST_ZEROED),
    "climb-away": Plan("suburb-b", _CLIMB_AWAY, _ON_THE_GROUND_M, 45, 10, _JUST_ZEROED),
}
HOVER = {"hover": Plan("suburb-b", (Leg(300),), 100, 45, 2)}
TWO_TURNS = Plan(
    "town", (Leg(30, 12), Leg(6, 12, 15), Leg(14, 12), Leg(6, 12, -15), Leg(10, 12)), 120, 45, 10
)
