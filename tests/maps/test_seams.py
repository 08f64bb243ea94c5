import cv2
import numpy as np
import pytest

pytest.importorskip("rasterio")

from rasterio.transform import Affine

from onloc_edge.area.area import Area
from onloc_edge.area.build import build_area
from onloc_edge.errors import InputError
from onloc_edge.geometry.plane import Grid
from onloc_edge.maps.mosaic import Mosaic
from onloc_edge.maps.seams import agreeing_moves
from tests.maps.ground import write_map, write_raster
from tests.toy_model import ToyEngine

pytestmark = pytest.mark.desktop


def land(seed=0):
    noise = np.random.default_rng(seed).normal(size=(500, 1000)).astype(np.float32)
    blobs = cv2.GaussianBlur(noise, None, 2) + 3 * cv2.GaussianBlur(noise, None, 8)
    return (128 + 120 * blobs).clip(20, 235).astype(np.uint8)


def sheet(folder, left_m, right_m, north_m=0, east_m=0, seed=0):
    """A strip of the land in 1 m pixels, misplaced by `north_m` and `east_m`."""
    place = Affine(1, 0, 499_500 + left_m + east_m, 0, -1, 5_540_000 + north_m)
    path = folder / f"{left_m}.tif"
    return write_raster(path, land(seed)[None, :, left_m:right_m], "EPSG:32633", place)


def moves_ne_m(paths, align):
    with Mosaic.open(paths) as mosaic:
        return agreeing_moves(mosaic, align)


@pytest.mark.parametrize(
    ("overlap_m", "north_m", "east_m"), [(200, 9, -12), (40, -15, 0), (400, 120, 90)]
)
def test_maps_that_disagree_are_refused_or_aligned(tmp_path, overlap_m, north_m, east_m):
    paths = [sheet(tmp_path, 0, 300 + overlap_m), sheet(tmp_path, 300, 900, north_m, east_m)]
    with pytest.raises(
        InputError, match=r"300\.tif: shows the same ground 1(4|5)[\d.]+ m.*--align"
    ):
        moves_ne_m(paths, align=False)
    wanted = np.array([[0, 0], [-north_m, -east_m]])
    assert moves_ne_m(paths, align=True) == pytest.approx(wanted, abs=0.3)


def test_maps_that_agree_or_cannot_be_compared_are_joined(tmp_path):
    first = sheet(tmp_path, 0, 500)
    assert not moves_ne_m([first, sheet(tmp_path, 300, 900, 1, 2)], align=False).any()
    assert not moves_ne_m([first, sheet(tmp_path, 300, 900, seed=1)], align=True).any()
    waves = [write_map(tmp_path / "a.tif", side_px=500), write_map(tmp_path / "b.tif", step=0.8)]
    assert np.abs(moves_ne_m(waves, align=True)).max() < 0.3


def test_a_chain_of_sheets_follows_the_first_into_the_area(tmp_path):
    paths = [
        sheet(tmp_path, 0, 400),
        sheet(tmp_path, 600, 1000, -8, 0),
        sheet(tmp_path, 300, 700, 10, 10),
    ]
    with Area.open(build_area(paths, ToyEngine(), tmp_path / "a.bin", align=True)) as area:
        grid = Grid.around(0, 0, 1, 300, 900)
        shown, valid = area.read_grey(grid)
        with Mosaic.open([sheet(tmp_path, 1, 1000)], area.plane) as whole:
            true = whole.read(grid)[0][..., 0]
    assert valid.all() and np.abs(shown - true.astype(float)).mean() < 2.5
