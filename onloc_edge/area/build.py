"""`onloc-edge gallery`: map files and servers become an area."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from onloc_edge.area.writer import Provenance, write_area
from onloc_edge.embedding import Engine
from onloc_edge.maps.dem import read_terrain
from onloc_edge.maps.mosaic import Mosaic
from onloc_edge.maps.raster import is_address
from onloc_edge.maps.region import Region


def build_area(
    maps: Sequence[str | Path],
    engine: Engine,
    out: Path,
    dem: str | Path | None = None,
    dem_unit: str | None = None,
    crs: str | None = None,
    region: Region | None = None,
    progress: bool = False,
) -> Path:
    """Write the area `out`. See `Mosaic.open` and `read_terrain` for the options."""
    with Mosaic.open(maps, crs=crs, region=region) as mosaic:
        terrain = None
        if dem:
            terrain = partial(read_terrain, dem, mosaic.plane, mosaic.grid, dem_unit, crs)
            terrain()  # A bad DEM is refused now, not after the map has been read.
        names = [_public_name(str(name)) for name in [*maps, dem] if name]
        provenance = Provenance(names, mosaic.fingerprint(), mosaic.footprint)
        return write_area(mosaic, engine, out, terrain, provenance, progress)


def _public_name(name: str) -> str:
    """Areas get passed around, so they hold no folder names and no server's access key."""
    if is_address(name):
        return urlsplit(name[name.index("://") + 1 :]).hostname or "a server"
    return Path(name).name
