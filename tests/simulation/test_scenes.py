from dataclasses import replace

import cv2
import numpy as np
import pytest

from onloc_edge.errors import InputError
from onloc_edge.geometry.plane import Grid
from onloc_edge.simulation.landscape import surveyed, with_obstacles, with_relief
from onloc_edge.simulation.placement import roomiest_circle
from onloc_edge.simulation.scene import Scene
from onloc_edge.simulation.synthetic import synthetic_scene
from tests.hard_cases import (
    changed_scene,
    housing_scene,
    orchard_scene,
    water_scene,
)


@pytest.fixture(scope="module")
def town():
    return synthetic_scene(3, 600)


def likeness(a, b, east_m=0.0):
    """The correlation of the middle of `a` with the ground `east_m` further on in `b`."""
    views = (s.read(Grid.around(0, x_m, 1.0, 150, 150))[0] for s, x_m in ((a, 0), (b, east_m)))
    return np.corrcoef([view[..., 1].ravel() for view in views])[0, 1]


def test_a_town_is_seeded_and_does_not_repeat(town):
    assert np.array_equal(town.ortho_bgr, synthetic_scene(3, 600).ortho_bgr)
    assert likeness(town, synthetic_scene(4, 600)) < 0.3
    grey = cv2.resize(town.ortho_bgr[..., 1], (300, 300), interpolation=cv2.INTER_AREA)
    scores = cv2.matchTemplate(grey, grey[125:175, 125:175], cv2.TM_CCOEFF_NORMED)
    scores[115:135, 115:135] = 0
    assert scores.max() < 0.5


@pytest.mark.parametrize(("make", "period_m"), [(orchard_scene, 96), (housing_scene, 144)])
def test_a_pattern_looks_the_same_a_period_on_and_at_another_date(make, period_m):
    assert likeness(make(0, 500), make(1, 500), period_m) > 0.85


def test_water_shares_nothing_between_dates():
    assert abs(likeness(water_scene(0, 300), water_scene(1, 300))) < 0.15


def test_rebuilding_changes_the_share_asked_for(town):
    changed = changed_scene(town, 0, 0.6, water_scene(0, 600))
    assert (changed.ortho_bgr != town.ortho_bgr).any(axis=-1).mean() == pytest.approx(0.6, abs=0.02)
    assert changed.heights.elevations_m.sum() < 0.7 * town.heights.elevations_m.sum()


def test_a_survey_of_hills_has_the_stated_cells_and_noise(town):
    hills = with_relief(town, 0, 300).terrain
    assert np.ptp(hills.elevations_m) == pytest.approx(300)
    dem = surveyed(hills, 0, cell_m=30, noise_m=3)
    ne_m = np.stack(np.broadcast_arrays(*dem.grid.axes_m()), axis=-1)
    assert dem.grid.resolution_m == 30
    assert (dem.elevations_m - hills.elevation_m(ne_m)).std() == pytest.approx(3, rel=0.1)


def test_guessed_obstacles_meet_real_ones_more_often_than_chance(town):
    guessed = with_obstacles(replace(town, heights=None), 0).heights
    ne_m = np.stack(np.broadcast_arrays(*guessed.grid.axes_m()), axis=-1)
    real, raised = town.heights.elevation_m(ne_m) > 2, guessed.elevations_m > 2
    assert real[raised].mean() > 1.5 * real.mean()
    assert guessed.elevations_m.max() <= 30


def test_the_roomiest_circle_avoids_voids(town):
    valid = np.ones((town.grid.rows, town.grid.cols), bool)
    valid[:, :600] = False
    half = replace(town, valid=valid)
    (_, east_m), room_m = roomiest_circle(half.grid, half.mapped, "half")
    assert (east_m, room_m) == pytest.approx((150, 150), abs=3)
    scrap = town.cropped(0, 0, 150)
    with pytest.raises(InputError, match="scrap: holds too little imagery"):
        roomiest_circle(scrap.grid, scrap.mapped, "scrap")


@pytest.mark.desktop
def test_a_scene_survives_its_files(town, tmp_path):
    from onloc_edge.simulation.geotiff import write_dem, write_map

    scene = with_relief(town, 0, 50).cropped(0, 150, 400)
    write_map(scene, tmp_path / "map.tif")
    write_dem(scene.terrain, scene.plane, tmp_path / "dem.tif")
    read = Scene.from_maps([tmp_path / "map.tif"], tmp_path / "dem.tif")

    ne_m = read.plane.ne_from_geodetic(*scene.plane.geodetic_from_ne(40, 120))
    before, after = (
        s.read(Grid.around(*at, 1, 99, 99))[0] for s, at in ((scene, (40, 120)), (read, ne_m))
    )
    assert cv2.absdiff(before, after).mean() < 3
    assert read.ground_m(*ne_m) == pytest.approx(scene.ground_m(40, 120), abs=0.2)
    assert read.valid.mean() == pytest.approx(350 / 400, abs=0.01)
