import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from onloc_edge.errors import InputError
from onloc_edge.flight.writer import FlightWriter
from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.geometry.camera import Camera
from onloc_edge.observation import Observation
from onloc_edge.simulation.geotiff import write_map
from onloc_edge.simulation.renderer import render
from onloc_train.config import Source
from onloc_train.data import sources
from onloc_train.data.pictures import Kind
from onloc_train.data.rendered import PAPER_ANGLES_DEG, World

pytestmark = pytest.mark.desktop


def likeness(first, second):
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


def test_the_ground_of_a_rendered_view_is_what_it_shows(scene):
    level = replace(scene, heights=None)
    world = World("world", "key", [level])
    found = []
    for group in world.groups(4, 0, 2, seed=0):
        shot, grid = group.views[1].shoot(64), level.grid
        ground_ne_m = cv2.resize(shot.ground_ne_m, (64, 64))[4:-4, 4:-4]
        seen = np.isfinite(ground_ne_m).all(axis=2)
        place_ne_m = np.array([group.place.north_m, group.place.east_m])
        x, y = grid.pixels_from_ne(ground_ne_m[seen] + place_ne_m).astype(int).T
        green = cv2.blur(level.ortho_bgr[..., 1], (7, 7))
        under = green[y.clip(0, grid.rows - 1), x.clip(0, grid.cols - 1)]
        found.append(likeness(shot.bgr[4:-4, 4:-4, 1][seen], under))
    assert np.median(found) > 0.8


def test_rendered_groups_repeat_and_offer_the_map_in_two_styles(scene):
    first, again = (World("world", "key", [scene]).groups(n, 1, 1, seed=0)[0] for n in (1, 3))
    assert [view.kind for view in first.views] == [Kind.RAW, Kind.RECTIFIED]
    for one, other in zip([*first.maps, *first.views], [*again.maps, *again.views], strict=True):
        assert one.key == other.key
        assert np.array_equal(one.shoot(56).bgr, other.shoot(56).bgr)
    plain, styled = (crop.shoot(56).bgr.mean(axis=2) for crop in first.maps)
    assert np.abs(plain - styled).mean() > 3
    assert likeness(plain, styled) > 0.7


def test_maps_and_boxes_are_searched_in_one_gallery(map_file, boxes_folder):
    rendered = Source(kind="map", maps=[map_file], places=5, raw_views=1, rectified_views=0)
    renders, boxes = sources.test_sets([rendered, Source(kind="boxes", folder=boxes_folder)])
    assert renders.gallery is boxes.gallery
    assert len(boxes.gallery) == 6 * 6 + 2 * 2 * 6
    assert sorted(query.angle_deg for query in renders.queries) == list(PAPER_ANGLES_DEG)
    for query, found in zip(boxes.queries, boxes.positives, strict=True):
        assert {boxes.gallery[i].footprint.basemap for i in found} == {query.footprint.basemap}


def test_a_view_and_its_map_crop_come_from_different_years(scene, tmp_path):
    for place in range(4):
        square = scene.cropped(0, 100 * place - 150, 160)
        for year, grey in ((2018, 20), (2020, 230)):
            painted = replace(square, ortho_bgr=np.full_like(square.ortho_bgr, grey))
            write_map(painted, tmp_path / f"{place}_{year}.tif")
    for group in World.of_years(tmp_path).groups(2, 0, 1, seed=0):
        crop, view = (each.shoot(56).bgr[28, 28].mean() for each in (group.maps[0], *group.views))
        assert (crop > 90) != (view > 90)


def test_a_box_is_the_crop_of_its_views(boxes_folder):
    groups = sources.training_groups(Source(kind="boxes", folder=boxes_folder, regions=["south"]))
    assert [len(group.views) for group in groups] == [2] * 6
    assert likeness(groups[3].maps[0].shoot(100).bgr, groups[3].views[0].shoot(100).bgr) > 0.9


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("</annotation>", "", "not plain XML"),
        ("site1", "site0", "object 2 lacks a name of its own"),
        ("<xmin>200", "<xmin>two", "object 2 lacks"),
        ("<ymax>500", "<ymax>50", "empty or off"),
        ("site5", "site9", "no views in north/site9"),
    ],
)
def test_faulty_boxes_are_named(boxes_folder, tmp_path, old, new, cause):
    table = shutil.copytree(boxes_folder / "north", tmp_path / "north") / "boxes.xml"
    table.write_text(table.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        sources.training_groups(Source(kind="boxes", folder=tmp_path))


def write_flight(scene, folder, yaws_deg):
    camera = Camera.from_field_of_view(320, 200, 75)
    writer, level = FlightWriter(folder, camera), replace(scene, heights=None)
    for time_s, yaw_deg in enumerate(yaws_deg):
        rotation = rotation_from_angles(0, -45, yaw_deg or 0)
        frame_bgr = render(level, camera, np.array([20, -50, -120]), rotation)
        observation = Observation(time_s, 120, 0, -45, yaw_deg)
        writer.add(frame_bgr, observation, scene.plane.geodetic_from_ne(20, -50))
    return folder


def test_a_flights_frames_lie_on_their_crops(scene, map_file, tmp_path):
    flight = write_flight(scene, tmp_path / "flight", [90, None])
    source = Source(kind="flight", folder=flight, maps=[map_file])
    (group,) = sources.training_groups(source)
    view, crop = group.views[0].shoot(16), group.maps[0].shoot(16)
    seen = np.isfinite(view.ground_ne_m).all(axis=2)
    assert likeness(view.bgr[seen], crop.bgr[seen]) > 0.85
    assert view.ground_ne_m[seen] == pytest.approx(crop.ground_ne_m[seen])
    raw, rectified = sources.test_sets([source])
    aimed = rectified.queries[0].footprint
    assert (raw.name, rectified.name) == ("flight, raw", "flight, rectified")
    assert (aimed.north_m, aimed.east_m) == pytest.approx((20, 70), abs=1)


def test_a_flight_with_no_heading_is_refused(scene, map_file, tmp_path):
    flight = write_flight(scene, tmp_path / "flight", [None])
    with pytest.raises(InputError, match="a yaw"):
        sources.training_groups(Source(kind="flight", folder=flight, maps=[map_file]))
