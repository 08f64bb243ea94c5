import numpy as np
import pyproj
import pytest

pytest.importorskip("rasterio")

from onloc_edge.errors import InputError
from onloc_edge.geometry.plane import Grid, LocalPlane
from onloc_edge.maps.dem import read_terrain
from onloc_edge.maps.raster import is_raster
from tests.as_saved import AS_SAVED
from tests.maps.ground import PARDUBICE, Site, grid_at, write_dem, write_map

pytestmark = pytest.mark.desktop
LOS_ANGELES = Site(34.05, -118.25)
FOOT_M = 0.3048


def errors_m(path, site=PARDUBICE, **options):
    plane = LocalPlane(site.lat_deg, site.lon_deg)
    grid, *where = grid_at(plane, site, 10, 60)
    ne_m = np.stack(np.broadcast_arrays(*grid.axes_m()), axis=-1)
    terrain = read_terrain(path, plane, grid, needed_ne_m=ne_m.reshape(-1, 2), **options)
    return np.abs(terrain.elevation_m(ne_m) - site.heights_m(*where)[0])


@pytest.mark.parametrize(
    ("site", "crs", "step"),
    [
        (PARDUBICE, "EPSG:32633", 10),
        (PARDUBICE, "EPSG:4326", 1 / 3600),
        (Site(-33.9, 151.2), "EPSG:32756", 10),
        (Site(-16.8, -180.0), "EPSG:4326", 1 / 3600),
    ],
)
def test_heights_are_read_in_place(tmp_path, site, crs, step):
    assert errors_m(write_dem(tmp_path / "dem.tif", site, crs, step), site).max() < 0.2


def test_a_fine_dem_is_thinned_without_a_shift(tmp_path):
    assert errors_m(write_dem(tmp_path / "dem.tif", step=2, side_px=330)).max() < 0.3


def write_feet(path, crs, unit=None):
    def label(dataset):
        dataset.units = [unit]

    step = 10 if crs == "EPSG:32611" else 33
    return write_dem(path, LOS_ANGELES, crs, step, edit=lambda m: m / FOOT_M, finish=unit and label)


@pytest.mark.parametrize(
    ("crs", "stated", "given"),
    [
        ("EPSG:32611", "ft", None),
        ("EPSG:2229", "US survey foot", None),
        ("EPSG:2229+6360", None, None),
        ("EPSG:2229", None, "ft"),
        ("EPSG:32611", "metre", "FT"),
    ],
)
def test_heights_in_feet(tmp_path, crs, stated, given):
    path = write_feet(tmp_path / "dem.tif", crs, stated)
    assert errors_m(path, LOS_ANGELES, unit=given).max() < 0.2


def test_a_height_unit_is_never_guessed(tmp_path):
    with pytest.raises(InputError, match=r"in US survey foot but names no height unit.*--dem-unit"):
        errors_m(write_feet(tmp_path / "a.tif", "EPSG:2229"), LOS_ANGELES)
    with pytest.raises(InputError, match="has heights in 'fathom'"):
        errors_m(write_feet(tmp_path / "b.tif", "EPSG:32611", "fathom"), LOS_ANGELES)


def test_scale_and_offset(tmp_path):
    def label(dataset):
        dataset.scales, dataset.offsets = [0.01], [200.0]

    def to_centimetres(heights_m):
        return ((heights_m - 200) * 100).astype(np.int16)

    assert errors_m(write_dem(tmp_path / "dem.tif", edit=to_centimetres, finish=label)).max() < 0.2


@pytest.mark.parametrize(
    ("void", "nodata"), [(0, 0), (-9999, -9999), (-32768, None), (np.nan, None), (3.4e38, None)]
)
def test_voids_are_filled_from_around_them(tmp_path, void, nodata):
    def punch(heights_m):
        heights_m[:, 45:55, 45:55] = void
        return heights_m

    assert errors_m(write_dem(tmp_path / "dem.tif", edit=punch, nodata=nodata)).max() < 2


def test_a_dem_that_misses_the_map_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no heights under the map"):
        errors_m(write_dem(tmp_path / "far.tif", PARDUBICE.moved(5000, 0)))
    with pytest.raises(InputError, match=r"has no heights under \d\d% of the map"):
        errors_m(write_dem(tmp_path / "edge.tif", PARDUBICE.moved(700, 0)))


def test_a_picture_is_not_a_dem(tmp_path):
    with pytest.raises(InputError, match="is a picture, not heights"):
        errors_m(write_map(tmp_path / "map.tif"))


def test_terrain_of_the_largest_area_stays_small(tmp_path):
    cover = Grid.around(0, 0, 0.5, 400_000, 2_000)
    plane = LocalPlane(PARDUBICE.lat_deg, PARDUBICE.lon_deg)
    heights_m = read_terrain(write_dem(tmp_path / "dem.tif"), plane, cover).elevations_m
    assert heights_m.nbytes < 17e6
    assert 200 < heights_m.min() < heights_m.max() < 400


def test_a_real_dem_gives_the_known_height_of_pardubice(data_dir):
    plane = LocalPlane(50.0386, 15.7792)
    cover = Grid.around(0, 0, 1.0, 200, 200)
    terrain = read_terrain(data_dir / "maps/pardubice_dtm_20m.tif", plane, cover)
    assert terrain.elevation_m(np.zeros(2)) == pytest.approx(219, abs=4)


@pytest.mark.parametrize("crs", ["EPSG:4979", "EPSG:4937"])
def test_ellipsoidal_heights_need_the_geoid(tmp_path, crs):
    path = write_dem(tmp_path / "dem.tif", crs=crs, step=1 / 3600, edit=lambda m: m + 44)
    with pytest.raises(InputError, match=r"above the ellipsoid.*--dem-geoid-m"):
        errors_m(path)
    assert errors_m(path, geoid_m=44).max() < 0.2


def test_an_ellipsoid_named_in_a_projected_system_or_a_tag(tmp_path):
    def tag(dataset):
        dataset.update_tags(VERTICAL_DATUM="WGS84 ellipsoidal height")

    utm_3d = pyproj.CRS("EPSG:32633").to_3d().to_wkt()
    for path in (
        write_dem(tmp_path / "a.tif", crs=utm_3d),
        write_dem(tmp_path / "b.tif", finish=tag),
    ):
        with pytest.raises(InputError, match="above the ellipsoid"):
            errors_m(path)
    with pytest.raises(InputError, match="above sea level already"):
        errors_m(write_dem(tmp_path / "c.tif", crs="EPSG:32633+5773"), geoid_m=44)


@pytest.mark.parametrize("name", ["n49.dt0", "N49E015.hgt.zip"])
def test_dted_and_zipped_srtm_are_rasters(name):
    path = AS_SAVED / "inspect-dted-and-hgt-zip" / name
    assert is_raster(path) and not is_raster(AS_SAVED.parent / "empty-v1.zip")
    terrain = read_terrain(path, LocalPlane(49.5, 15.5), Grid.around(0, 0, 100, 20, 20))
    assert 300 <= terrain.elevation_m(np.zeros(2)) <= 420
