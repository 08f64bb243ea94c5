"""Ground whose colour and height are formulas of latitude and longitude, as files of any kind.

Nothing here uses the product's geometry, so a map that reads back right is placed right.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import pyproj
import rasterio
from rasterio.transform import Affine

HALF_WORLD_M = 20037508.342789244
_M_PER_DEG = 111_200


@dataclass(frozen=True)
class Site:
    lat_deg: float
    lon_deg: float

    def offsets_m(self, lat_deg, lon_deg):
        east_deg = (lon_deg - self.lon_deg + 180) % 360 - 180
        east_m = east_deg * _M_PER_DEG * np.cos(np.radians(self.lat_deg))
        return (lat_deg - self.lat_deg) * _M_PER_DEG, east_m

    def moved(self, north_m, east_m):
        lon_deg = self.lon_deg + east_m / _M_PER_DEG / np.cos(np.radians(self.lat_deg))
        return Site(self.lat_deg + north_m / _M_PER_DEG, float((lon_deg + 180) % 360 - 180))

    def bounds(self, half_m):
        low, high = self.moved(-half_m, -half_m), self.moved(half_m, half_m)
        return f"{low.lon_deg},{low.lat_deg},{high.lon_deg},{high.lat_deg}"

    def rgb(self, lat_deg, lon_deg):
        """(3, ...) uint8 waves. A shift of 10 cm changes them by about two levels."""
        north, east = self.offsets_m(lat_deg, lon_deg)
        waves = [
            np.sin(north / 3.1) + 0.4 * np.sin(east / 17),
            np.sin(east / 2.9) + 0.4 * np.sin(north / 23),
            np.sin((north + east) / 4.3) + 0.4 * np.sin((north - east) / 31),
        ]
        return np.rint(128 + 80 * np.array(waves)).astype(np.uint8)

    def heights_m(self, lat_deg, lon_deg):
        north, east = self.offsets_m(lat_deg, lon_deg)
        return (300 + 0.1 * north + 8 * np.sin(east / 90))[None].astype(np.float32)


PARDUBICE = Site(50.03, 15.76)


def layout(site, crs, step, side_px, turn_deg=0.0):
    """The transform of a square around the site, and its pixel centres' latitudes, longitudes."""
    to_crs = pyproj.Transformer.from_crs("EPSG:4326", pyproj.CRS(crs).to_2d(), always_xy=True)
    x, y = to_crs.transform(site.lon_deg, site.lat_deg)
    a, b = step * np.cos(np.radians(turn_deg)), step * np.sin(np.radians(turn_deg))
    left, top = x - (a + b) * side_px / 2, y - (b - a) * side_px / 2
    rows, cols = np.indices((side_px, side_px)) + 0.5
    lon_deg, lat_deg = to_crs.transform(
        left + a * cols + b * rows, top + b * cols - a * rows, direction="INVERSE"
    )
    return Affine(a, b, left, b, -a, top), lat_deg, lon_deg


def write_raster(path, bands, crs, transform, driver="GTiff", finish=None, **options):
    count, height, width = bands.shape
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with rasterio.open(
            path, "w", driver, width, height, count, crs, transform, bands.dtype, **options
        ) as dataset:
            dataset.write(bands)
            if finish:
                finish(dataset)
    return path


def write_map(path, site=PARDUBICE, crs="EPSG:32633", step=0.5, side_px=240, turn_deg=0, **options):
    transform, *where = layout(site, crs, step, side_px, turn_deg)
    return write_raster(path, site.rgb(*where), crs, transform, **options)


def write_dem(path, site=PARDUBICE, crs="EPSG:32633", step=10, side_px=100, edit=None, **options):
    transform, *where = layout(site, crs, step, side_px)
    heights = site.heights_m(*where)
    return write_raster(path, edit(heights) if edit else heights, crs, transform, **options)


def mercator_rgb(site, left_m, bottom_m, right_m, top_m, rows=256, cols=256):
    """(rows, cols, 3) of a Web Mercator box."""
    x_m = left_m + (np.arange(cols) + 0.5) * (right_m - left_m) / cols
    y_m = top_m - (np.arange(rows) + 0.5) * (top_m - bottom_m) / rows
    lat_deg = np.degrees(np.arctan(np.sinh(y_m / HALF_WORLD_M * np.pi)))
    where = np.broadcast_arrays(lat_deg[:, None], x_m / HALF_WORLD_M * 180)
    return np.moveaxis(site.rgb(*where), 0, -1)


def tile_rgb(site, zoom, x, y, side_px=256):
    side_m = 2 * HALF_WORLD_M / 2**zoom
    left_m, top_m = x * side_m - HALF_WORLD_M, HALF_WORLD_M - y * side_m
    return mercator_rgb(site, left_m, top_m - side_m, left_m + side_m, top_m, side_px, side_px)


def grid_at(plane, site, resolution_m=0.5, side_px=140):
    """A grid around the site, and its pixel centres' latitudes and longitudes."""
    from onloc_edge.geometry.plane import Grid

    centre_ne_m = plane.ne_from_geodetic(site.lat_deg, site.lon_deg)
    grid = Grid.around(*centre_ne_m, resolution_m, side_px, side_px)
    north_m, east_m = (np.array(axis) for axis in np.broadcast_arrays(*grid.axes_m()))
    lon_deg, lat_deg = pyproj.Proj(plane.proj_string)(east_m, north_m, inverse=True)
    return grid, lat_deg, lon_deg


def read_back(mosaic, site=PARDUBICE, **grid_options):
    """What the mosaic shows around the site and what it should, as RGB, and the validity."""
    grid, *where = grid_at(mosaic.plane, site, **grid_options)
    bgr, valid = mosaic.read(grid)
    return bgr[..., ::-1].astype(float), np.moveaxis(site.rgb(*where), 0, -1), valid


def assert_in_place(mosaic, site=PARDUBICE, levels=1.0, **grid_options):
    shown, true, valid = read_back(mosaic, site, **grid_options)
    assert valid.all()
    assert np.abs(shown - true).mean() < levels
