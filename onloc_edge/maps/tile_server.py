"""A server's tiles, read as one Web Mercator raster of the whole world."""

from functools import lru_cache

import cv2
import numpy as np
from rasterio.windows import Window

from onloc_edge.maps.borders import shades
from onloc_edge.maps.fetching import Fetcher
from onloc_edge.maps.region import Region
from onloc_edge.maps.servers import HALF_WORLD_M, TILE_PX, Service

# Enough for one read with its surroundings and for the next, in 100 MB.
_CACHED_PX = 25_000_000
# Pixels this near to a tile's commonest colour are its background, with JPEG's noise.
_NOISE_LEVELS = 4
# Lettering leaves at least this much of a notice plain. Sea and snow can be as plain.
_PLAIN_SHARE = 0.5
# Only a notice is this plain and has no colour at all.
_GREY_PLAIN_SHARE = 0.8
# Every fourth pixel is enough to judge that.
_SAMPLE = np.s_[::4, ::4, :3]


class TileServer:
    """Missing tiles are voids, and so are those that only say that there is no imagery."""

    def __init__(self, name: str, service: Service, region: Region) -> None:
        self._service, self._fetcher = service, Fetcher(name)
        self._count = 2**service.zoom
        self._tile_px = service.tile_px or self._served_px(region)
        cache = lru_cache(_CACHED_PX // self._tile_px**2)
        self._served, self._is_notice = cache(self._fetch), cache(self._judge)

    @property
    def layout(self) -> str:
        """The raster's size and georeference, as an empty VRT."""
        side_px = self._tile_px * self._count
        step_m = 2 * HALF_WORLD_M / side_px
        return (
            f'<VRTDataset rasterXSize="{side_px}" rasterYSize="{side_px}"><SRS>EPSG:3857</SRS>'
            f"<GeoTransform>{-HALF_WORLD_M},{step_m},0,{HALF_WORLD_M},0,{-step_m}</GeoTransform>"
            '<VRTRasterBand dataType="Byte" band="1"/></VRTDataset>'
        )

    def read(
        self, window: Window, shape: tuple[int, int]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The window averaged down to `shape`: uint8 BGR, its validity and its shades."""
        side = self._tile_px
        (top, bottom), (left, right) = window.toranges()
        rows, cols = range(top // side, -(-bottom // side)), range(left // side, -(-right // side))
        rgba = np.zeros((len(rows), side, len(cols), side, 4), np.uint8)
        for down, across in np.ndindex(len(rows), len(cols)):
            tile = self._served(cols[across], rows[down])
            if tile is not None and not self._is_notice(cols[across], rows[down]):
                rgba[down, :, across] = tile
        joined = rgba.reshape(len(rows) * side, len(cols) * side, 4)[top % side :, left % side :]
        shrunk = cv2.resize(
            joined[: window.height, : window.width], shape[::-1], interpolation=cv2.INTER_AREA
        )
        bgr = cv2.cvtColor(shrunk, cv2.COLOR_RGBA2BGR)
        # A pixel that is partly void has been darkened by it.
        return bgr, shrunk[..., 3] >= 255 - _NOISE_LEVELS, shades(bgr)

    def close(self) -> None:
        """Close the connections."""
        self._fetcher.close()

    def _served_px(self, region: Region) -> int:
        lat_rad, lon_rad = np.radians(region.outline[:, 0])
        x = int((lon_rad / np.pi + 1) / 2 * self._count) % self._count
        y = int((1 - np.arcsinh(np.tan(lat_rad)) / np.pi) / 2 * self._count)
        rgba = self._fetcher.picture(self._service.addresses(x, y))
        return TILE_PX if rgba is None else max(len(rgba), TILE_PX)

    def _fetch(self, x: int, y: int) -> np.ndarray | None:
        rgba = self._fetcher.picture(self._service.addresses(x, y))
        size_px = (self._tile_px, self._tile_px)
        return None if rgba is None else cv2.resize(rgba, size_px, interpolation=cv2.INTER_AREA)

    def _judge(self, x: int, y: int) -> bool:
        """A notice is mostly plain, and either grey or the very same as a neighbour."""
        tile = self._served(x, y)
        assert tile is not None
        rgb = tile[_SAMPLE].reshape(-1, 3).astype(int)
        plain_share = (np.abs(rgb - np.median(rgb, axis=0)).max(axis=1) <= _NOISE_LEVELS).mean()
        if plain_share < _PLAIN_SHARE:
            return False
        is_grey = np.ptp(rgb, axis=1).max() <= _NOISE_LEVELS
        if plain_share >= _GREY_PLAIN_SHARE and is_grey:
            return True
        beside = [(x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)]
        return any(
            (other := self._served(col % self._count, row)) is not None
            and np.array_equal(tile, other)
            for col, row in beside
            if 0 <= row < self._count
        )
