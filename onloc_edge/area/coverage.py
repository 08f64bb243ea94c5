"""Whether the imagery lies under what the user asked to keep."""

from itertools import pairwise

import numpy as np

from onloc_edge.area.tiles import Tiles
from onloc_edge.errors import InputError
from onloc_edge.geometry.plane import Grid, LocalPlane
from onloc_edge.maps.region import Region

_STEP_M = 25.0
# Odometry bridges 30 s off the map, which is this far at a slow cruise.
_LONGEST_GAP_M = 200.0


def require_imagery_under_routes(region: Region, plane: LocalPlane, tiles: Tiles) -> None:
    """Refuse a route that leaves the imagery for longer than odometry can bridge."""
    for route in region.routes:
        gap_m, longest_m, worst_ne_m = 0.0, 0.0, np.zeros(2)
        for start, end in pairwise(plane.ne_from_geodetic(*route.T)):
            length_m = float(np.linalg.norm(end - start))
            steps = int(length_m / _STEP_M) + 1
            for ne_m in np.linspace(start, end, steps, endpoint=False):
                spot = Grid.around(ne_m[0], ne_m[1], _STEP_M, 1, 1)
                gap_m = (
                    0.0 if tiles.read(spot, colour=False)[1].item() else gap_m + length_m / steps
                )
                if gap_m > longest_m:
                    longest_m, worst_ne_m = gap_m, ne_m
        if longest_m > _LONGEST_GAP_M:
            lat_deg, lon_deg = plane.geodetic_from_ne(*worst_ne_m)
            raise InputError(
                region.name,
                f"runs for {longest_m / 1000:.1f} km with no imagery under it, as far as longitude"
                f" {lon_deg:.4f}, latitude {lat_deg:.4f}",
                "Add a map of that part, or give --allow-gaps to fly it without fixes",
            )
