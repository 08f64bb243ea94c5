"""`onloc-edge gallery`: map files and servers become an area."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from onloc_edge.area.coverage import require_imagery_under_routes
from onloc_edge.area.writer import Provenance, require_buildable, write_area
from onloc_edge.embedding import Engine
from onloc_edge.maps.dem import read_terrain
from onloc_edge.maps.mosaic import Mosaic
from onloc_edge.maps.raster import is_address, shown_name
from onloc_edge.maps.region import Region
from onloc_edge.maps.seams import agreeing_moves


def build_area(
    maps: Sequence[str | Path],
    engine: Engine,
    out: Path,
    dem: str | Path | None = None,
    dem_unit: str | None = None,
    crs: str | None = None,
    region: Region | None = None,
    progress: bool = False,
    dem_geoid_m: float | None = None,
    align: bool = False,
    allow_gaps: bool = False,
) -> Path:
    """Write the area `out`. See `Mosaic.open`, `read_terrain` and `agreeing_moves` for options."""
    names = [_public_name(str(name)) for name in [*maps, dem] if name]
    with Mosaic.open(maps, crs=crs, region=region) as stated:
        plane, terrain, check = stated.plane, None, None
        require_buildable(stated, out, Provenance(names, None, stated.footprint))
        with stated.moved(agreeing_moves(stated, align)) as mosaic:
            if dem:
                terrain = partial(
                    read_terrain, dem, plane, mosaic.grid, dem_unit, crs, geoid_m=dem_geoid_m
                )
                terrain()  # A bad DEM is refused now, not after the map has been read.
            if region and not allow_gaps:
                check = partial(require_imagery_under_routes, region, plane)
            provenance = Provenance(names, mosaic.fingerprint(), mosaic.footprint, check)
            return write_area(mosaic, engine, out, terrain, provenance, progress)


def _public_name(name: str) -> str:
    """Areas get passed around, so they hold no folder names and no server's access key."""
    if is_address(name):
        return urlsplit(f"//{shown_name(name).partition('://')[2]}").hostname or "a server"
    return Path(name).name
