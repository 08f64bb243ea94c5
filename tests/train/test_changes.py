import itertools

import cv2
import numpy as np
import pytest

from onloc_edge.geometry.rectify import FILL_BGR
from onloc_train.data.changes import on_another_day, turned, varied
from onloc_train.data.pictures import Footprint, Kind, Picture, Shot

pytestmark = pytest.mark.desktop


@pytest.fixture
def crop_bgr(scene):
    return scene.read(Footprint("").grid(112))[0]


@pytest.mark.parametrize(("quarters", "is_mirrored"), [*itertools.product(range(4), (False, True))])
def test_a_turned_view_shows_the_ground_that_it_claims_on_its_turned_map(quarters, is_mirrored):
    bgr = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    ground_ne_m = Footprint("").ground_ne_m(8)
    crop = turned(Shot(bgr, ground_ne_m), Kind.MAP, quarters, is_mirrored)
    assert crop.ground_ne_m == pytest.approx(ground_ne_m)
    assert np.array_equal(crop.bgr, bgr) == (not quarters and not is_mirrored)
    for kind in (Kind.RECTIFIED, Kind.RAW):
        view = turned(Shot(bgr[1:5, 3:], ground_ne_m[1:5, 3:]), kind, quarters, is_mirrored)
        cols, rows = np.rint(Footprint("").grid(8).pixels_from_ne(view.ground_ne_m)).astype(int).T
        assert np.array_equal(crop.bgr[rows.T, cols.T], view.bgr)
    assert np.array_equal(view.bgr[:, ::-1] if is_mirrored else view.bgr, bgr[1:5, 3:])


def test_another_day_changes_the_pixels_and_keeps_the_layout(crop_bgr):
    rng = np.random.default_rng(0)
    days = [on_another_day(crop_bgr, Kind.MAP, rng) for _ in range(20)]
    assert np.mean([cv2.absdiff(day, crop_bgr).mean() for day in days]) > 5
    assert np.median([np.corrcoef(day.ravel(), crop_bgr.ravel())[0, 1] for day in days]) > 0.7


def test_the_fill_round_a_rectified_view_stays(crop_bgr):
    crop_bgr[:40], rng = FILL_BGR, np.random.default_rng(0)
    days = np.array([on_another_day(crop_bgr, Kind.RECTIFIED, rng) for _ in range(10)])
    assert (days[:, :40] == FILL_BGR).all()
    assert (days[:, 40:] != crop_bgr[40:]).mean() > 0.5


def test_a_places_pictures_turn_alike_and_change_apart(crop_bgr):
    off_centre = Shot(crop_bgr, Footprint("").ground_ne_m(4) + np.array([10, 30]))
    picture, centres = Picture("key", Kind.RECTIFIED, lambda _: off_centre), set()
    for seed in range(6):
        first, second = varied([picture, picture], np.random.default_rng(seed))
        assert first.key != second.key
        assert np.array_equal(first.shoot(56).bgr, first.shoot(56).bgr)
        assert not np.array_equal(first.shoot(56).bgr, second.shoot(56).bgr)
        assert np.array_equal(first.shoot(56).ground_ne_m, second.shoot(56).ground_ne_m)
        centres.add(tuple(first.shoot(56).ground_ne_m.mean(axis=(0, 1)).round()))
    assert len(centres) > 2
