"""The real frames of the data folder, as flight folders."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from onloc_edge.flight.folder import Flight
from onloc_edge.flight.layout import CAMERA_FILE, FRAMES_FILE, TRUTH_FILE
from onloc_edge.flight.writer import FlightWriter
from onloc_edge.formats.image_file import list_images, read_image
from onloc_edge.geometry.attitude import angles_from_rotation
from onloc_edge.geometry.camera import Camera
from onloc_edge.importers.import_flight import import_flight
from onloc_edge.importers.options import ImportOptions
from onloc_edge.observation import Observation

_NED_FROM_ENU = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
_OPENCV_FROM_CAMERA = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])


def write_campus(data: Path, wanted: Callable[[Observation], bool], folder: Path) -> None:
    """Some of the campus flight's frames, byte for byte."""
    source = data / "flights/campus"
    header, *lines = (source / FRAMES_FILE).read_text().splitlines(keepends=True)
    (folder / "frames").mkdir()
    for line, record in zip(lines, Flight.open(source).frames, strict=True):
        if wanted(record.observation):
            shutil.copyfile(source / record.image, folder / record.image)
            header += line
    (folder / FRAMES_FILE).write_text(header)
    for name in (CAMERA_FILE, TRUTH_FILE):
        shutil.copyfile(source / name, folder / name)


def write_photos(photos: Path, folder: Path) -> None:
    """A folder of DJI photos, with the attitudes in their tags."""
    import_flight(list_images([photos]), folder, ImportOptions())


def write_ortholoc(data: Path, folder: Path) -> None:
    """OrthoLoC's one frame. Its place on Earth is unknown, so it has no truth."""
    stem = data / "samples/ortholoc/urban_residential"
    frame_bgr = read_image(stem.with_suffix(".jpg"))
    lens = json.loads(Path(f"{stem}_intrinsics.json").read_text())["intrinsics"]
    pose = np.array(json.loads(Path(f"{stem}_extrinsics.json").read_text())["pose_w2c"])
    enu_from_opencv = pose[:, :3].T
    height_m = float((-enu_from_opencv @ pose[:, 3])[2])
    angles_deg = angles_from_rotation(_NED_FROM_ENU @ enu_from_opencv @ _OPENCV_FROM_CAMERA)
    rows, cols = frame_bgr.shape[:2]
    camera = Camera(cols, rows, lens[0][0], lens[1][1], lens[0][2], lens[1][2])
    FlightWriter(folder, camera).add(frame_bgr, Observation(0.0, height_m, *angles_deg))
