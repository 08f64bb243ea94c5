import numpy as np
import pytest

pytest.importorskip("rasterio")

import rasterio
from rasterio.enums import ColorInterp

from onloc_edge.maps.mosaic import Mosaic
from tests.maps import ground
from tests.maps.ground import PARDUBICE, read_back, write_raster

pytestmark = pytest.mark.desktop
UTM = "EPSG:32633"


def painted(side_px=240, step=0.5):
    transform, *where = ground.layout(PARDUBICE, UTM, step, side_px)
    return PARDUBICE.rgb(*where), transform


@pytest.mark.parametrize(
    ("kind", "fill", "options"),
    [
        (np.uint8, 0, {}),
        (np.uint8, 255, {}),
        (np.uint8, 0, {"compress": "jpeg", "photometric": "ycbcr"}),
        (np.uint8, 255, {"compress": "jpeg", "photometric": "ycbcr"}),
        (np.uint16, 0, {}),
        (np.uint16, 65535, {}),
        (np.float32, -9999, {}),
    ],
)
@pytest.mark.parametrize("resolution_m", [0.5, 1.1])
def test_an_undeclared_border_is_a_void(tmp_path, kind, fill, options, resolution_m):
    rgb, transform = painted()
    bands = rgb.astype(kind)
    bands[:, :, :117] = fill
    with Mosaic.open(
        [write_raster(tmp_path / "a.tif", bands, UTM, transform, **options)]
    ) as mosaic:
        shown, true, valid = read_back(mosaic, resolution_m=resolution_m, side_px=80)
    assert valid[:, 52 if options else 44 :].all() and not valid[:, :37].any()
    assert np.corrcoef(shown[valid].ravel(), true[valid].ravel())[0, 1] > 0.95


def test_a_missing_sheet_is_a_void_but_a_roof_and_a_shadow_are_ground(tmp_path):
    rgb, transform = painted(500, 2)
    blanks = {
        (300, 300, 100, 255): 0,
        (60, 60, 40, 0): 0,
        (60, 300, 50, 255): 1,
        (300, 60, 15, 0): 1,
    }
    for row, col, side, level in blanks:
        rgb[:, row : row + side, col : col + side] = level
    with Mosaic.open([write_raster(tmp_path / "a.tif", rgb, UTM, transform)]) as mosaic:
        for (row, col, side, _), is_ground in blanks.items():
            middle = mosaic.grid.window(row + side // 2, col + side // 2, 4, 4)
            assert mosaic.read(middle)[1].mean() == is_ground


def test_the_next_map_shows_through_a_border(tmp_path):
    rgb, transform = painted()
    under = write_raster(tmp_path / "under.tif", rgb, UTM, transform)
    rgb[:, :130] = 255
    with Mosaic.open([write_raster(tmp_path / "top.tif", rgb, UTM, transform), under]) as mosaic:
        ground.assert_in_place(mosaic)


@pytest.mark.parametrize(
    ("kind", "count"), [(np.float32, 1), (np.float32, 3), (np.uint8, 4), (np.int16, 3)]
)
def test_alpha_counts_in_any_layout_whatever_lies_under_it(tmp_path, kind, count):
    rgb, transform = painted()
    bands = np.vstack([rgb, rgb])[: count + 1].astype(kind)
    bands[-1], bands[-1, :, :120] = 255, 0

    path = write_raster(tmp_path / "a.tif", bands, UTM, transform, photometric="minisblack")
    with rasterio.open(path, "r+") as dataset:
        dataset.colorinterp = [*dataset.colorinterp[:-1], ColorInterp.alpha]
    with Mosaic.open([path]) as mosaic:
        valid = read_back(mosaic)[2]
    assert valid[:, 73:].all() and not valid[:, :67].any()
