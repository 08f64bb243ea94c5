"""A point on the earth, and a report of the aircraft being there."""

import math
from dataclasses import dataclass, replace

import pyproj

from onloc_edge.geometry.plane import distance_m

_WGS84 = pyproj.Geod(ellps="WGS84")


@dataclass(frozen=True)
class Place:
    """A point, with its elevation above sea level and one sigma of its horizontal error."""

    lat_deg: float
    lon_deg: float
    elevation_m: float = 0.0
    sigma_m: float = 0.0

    def moved(self, north_m: float, east_m: float) -> "Place":
        """The point this far away."""
        bearing_deg, length_m = (
            math.degrees(math.atan2(east_m, north_m)),
            math.hypot(north_m, east_m),
        )
        lon_deg, lat_deg, _ = _WGS84.fwd(self.lon_deg, self.lat_deg, bearing_deg, length_m)
        return replace(self, lat_deg=lat_deg, lon_deg=lon_deg)

    def distance_m(self, other: "Place") -> float:
        """Over the ground."""
        return distance_m(self.lat_deg, self.lon_deg, other.lat_deg, other.lon_deg)


@dataclass(frozen=True)
class Report:
    """The aircraft as it was `age_s` before `sent_s`. `velocity_ne_mps` is None if unmeasured."""

    sent_s: float
    age_s: float
    place: Place
    velocity_ne_mps: tuple[float, float] | None
    velocity_sigma_mps: float
    descent_mps: float | None = None
    # How often the positions have jumped to another place.
    jumps: int = 0
