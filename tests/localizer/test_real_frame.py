"""The renderer and the solver could share a wrong convention; a surveyed real frame cannot."""

import json

import cv2
import numpy as np
import pytest

from onloc_edge.geometry.attitude import angles_from_rotation
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.plane import Grid, LocalPlane
from onloc_edge.observation import Observation
from onloc_edge.simulation.scene import Scene

pytestmark = pytest.mark.desktop


def test_ortholocs_frame_lands_on_its_surveyed_position(data_dir, area_of, localizer_on):
    import rasterio

    stem = data_dir / "samples/ortholoc/urban_residential"
    lens, pose = (
        np.array(json.loads(stem.with_name(f"{stem.name}_{kind}.json").read_text())[key])
        for kind, key in (("intrinsics", "intrinsics"), ("extrinsics", "pose_w2c"))
    )
    with rasterio.open(f"{stem}_xDOP.tif") as ortho:
        grid = Grid(ortho.transform.f, ortho.transform.c, ortho.transform.a, *ortho.shape)
        scene = Scene(LocalPlane(48, 11), grid, cv2.merge(list(ortho.read([3, 2, 1]))))
    frame_bgr = cv2.imread(f"{stem}.jpg")
    camera = Camera(*frame_bgr.shape[1::-1], lens[0, 0], lens[1, 1], lens[0, 2], lens[1, 2])
    east_m, north_m, up_m = -pose[:, :3].T @ pose[:, 3]
    # From east-north-up and right-down-forward axes.
    ned_from_camera = (pose[:, :3].T * [[1], [1], [-1]])[[1, 0, 2]][:, [2, 0, 1]]

    seen = Observation(0, up_m, *angles_from_rotation(ned_from_camera))
    position = localizer_on(area_of(scene), camera).locate(frame_bgr, seen).position
    found_ne_m = scene.plane.ne_from_geodetic(position.lat_deg, position.lon_deg)
    assert np.linalg.norm(found_ne_m - [north_m, east_m]) < 1.5
