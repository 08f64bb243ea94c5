"""Which kind of file a path is. Each is then opened as the command that uses it would."""

import re
from pathlib import Path

from onloc_edge.area.archive import is_area
from onloc_edge.errors import InputError
from onloc_edge.flight.layout import FRAMES_FILE, NOTES_FILE, TRUTH_FILE
from onloc_edge.formats.camera_file import is_camera_file
from onloc_edge.formats.files import require_file
from onloc_edge.formats.yaml_file import read_yaml
from onloc_edge.inspection import flights, logs, models, places
from onloc_edge.inspection.facts import Facts
from onloc_edge.redaction import printable
from onloc_train import facts as training

_BY_SUFFIX = {
    ".bin": places.area,
    ".onnx": models.onnx_model,
    ".plan": models.plan,
    ".safetensors": training.checkpoint,
    ".zip": models.bundle,
    ".csv": flights.fixes,
    ".ini": flights.camera,
    **dict.fromkeys([".geojson", ".json", ".kml", ".kmz", ".waypoints"], places.cut),
}
_RASTER_SUFFIXES = {".tif", ".tiff", ".jpg", ".jpeg", ".png", ".jp2", ".mbtiles", ".gpkg", ".vrt"}
_RASTER_SUFFIXES |= {".hgt", ".asc", ".img"}
# SRTM tiles are named for their corner, as in N49E015.hgt.zip.
_ZIPPED_HEIGHTS = re.compile(r"^[NS]\d\d[EW]\d{3}", re.IGNORECASE)
_CAMERA_SUFFIXES = {".json", ".yaml", ".yml"}
_TRAINING_KEYS = {"train", "test", "training"}


def describe(path: Path, crs: str | None = None) -> str:
    """A table of facts. A file that its own command would refuse is refused in the same words."""
    rows = [(printable(label), printable(value)) for label, value in _facts(path, crs)]
    width = max(len(label) for label, _ in rows)
    return "\n".join(f"{label:<{width}}  {value}" for label, value in rows)


def _facts(path: Path, crs: str | None) -> Facts:
    if path.is_dir():
        return flights.flight(path)
    require_file(path)
    if path.name in (FRAMES_FILE, NOTES_FILE, TRUTH_FILE):
        return flights.flight(path.parent)
    if is_area(path):
        return places.area(path)
    if logs.is_log(path):
        return logs.log(path)
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        # QGroundControl's missions, which are JSON, share their suffix with TensorRT's engines.
        if suffix == ".plan" and file.read(16).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            return places.cut(path)
    if suffix in _CAMERA_SUFFIXES and is_camera_file(path):
        return flights.camera(path)
    if suffix in _RASTER_SUFFIXES or (suffix == ".zip" and _ZIPPED_HEIGHTS.search(path.stem)):
        return places.raster(path, crs)
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix](path)
    if suffix in (".yaml", ".yml"):
        keys = {str(key).lower() for key in read_yaml(path)}
        return training.training_config(path) if keys & _TRAINING_KEYS else flights.config(path)
    return _by_content(path, crs)


def _by_content(path: Path, crs: str | None) -> Facts:
    """`gallery` and `--camera` take their files under any name."""
    from onloc_edge.maps.cuts import is_cut
    from onloc_edge.maps.raster import is_raster

    if is_cut(path):
        return places.cut(path)
    if is_camera_file(path) or path.suffix.lower() == ".xml":
        return flights.camera(path)
    if is_raster(path):
        return places.raster(path, crs)
    raise InputError(
        path,
        "is no kind of file that inspect knows",
        "Name an area, model, plan, checkpoint, bundle, flight, log, camera file, config, map"
        " or route",
    )
