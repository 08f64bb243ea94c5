"""Which kind of file a path is. Each is then opened as the command that uses it would."""

from pathlib import Path

from onloc_edge.area.archive import is_area
from onloc_edge.errors import InputError
from onloc_edge.flight.layout import FRAMES_FILE, NOTES_FILE, TRUTH_FILE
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
    **dict.fromkeys([".ini", ".xml"], flights.camera),
    **dict.fromkeys([".geojson", ".json", ".waypoints"], places.cut),
}
_RASTER_SUFFIXES = {".tif", ".tiff", ".jpg", ".jpeg", ".png", ".jp2", ".mbtiles", ".gpkg", ".vrt"}
_RASTER_SUFFIXES |= {".hgt", ".asc", ".img"}
# Each kind of camera file has one of these, and no config has any.
_CAMERA_KEYS = {"image_width", "cam0", "resolution", "camera_matrix", "cameramatrix", "k", "m1"}
_CAMERA_KEYS |= {"horizontal_fov_deg"}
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
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix](path)
    if suffix in _RASTER_SUFFIXES:
        return places.raster(path, crs)
    if suffix in (".yaml", ".yml"):
        keys = {str(key).lower() for key in read_yaml(path)}
        if keys & _CAMERA_KEYS:
            return flights.camera(path)
        return training.training_config(path) if keys & _TRAINING_KEYS else flights.config(path)
    raise InputError(
        path,
        "is no kind of file that inspect knows",
        "Name an area, model, plan, checkpoint, bundle, flight, log, camera file, config, map"
        " or route",
    )
