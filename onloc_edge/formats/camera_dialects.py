"""Other programs' calibrations, put into the keys and the conventions of ROS and OpenCV."""

from pathlib import Path
from typing import Any

from onloc_edge.errors import InputError
from onloc_edge.formats.camera_syntax import numbers

_OPENSFM_MODELS = {
    **dict.fromkeys(["brown", "perspective", "radial", "simple_radial"], "plumb_bob"),
    **dict.fromkeys(["fisheye", "fisheye_opencv"], "equidistant"),
}
_METASHAPE_MODELS = {"frame": "plumb_bob", "fisheye": "equidistant"}
_TERMS = {"plumb_bob": ("k1", "k2", "p1", "p2", "k3"), "equidistant": ("k1", "k2", "k3", "k4")}
_ALL_TERMS = ("k1", "k2", "k3", "k4", "p1", "p2", "p3", "p4")


def in_ros_terms(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    """The content as ROS would name it. One that is in no known dialect stays as it is."""
    if isinstance(content.get("cam0"), dict):
        return _from_kalibr(path, content["cam0"])
    if "camera_model" in content and "intrinsics" in content:
        return _from_kalibr(path, content)
    if content.get("metashape"):
        return _from_metashape(path, _only(path, content["metashape"]))
    if lenses := opensfm_lenses(content):
        return _from_opensfm(path, _only(path, lenses))
    return content


def opensfm_lenses(content: dict[str, Any]) -> list[dict]:
    """The lenses of OpenDroneMap's cameras.json, or of a reconstruction."""
    cameras = content["cameras"] if isinstance(content.get("cameras"), dict) else content
    return [c for c in cameras.values() if isinstance(c, dict) and "projection_type" in c]


def _only(path: Path, lenses: list[dict]) -> dict:
    if any(lens != lenses[0] for lens in lenses):
        raise InputError(
            path, f"holds {len(lenses)} lenses", "Keep only that of the camera that you fly"
        )
    return lenses[0]


def _from_kalibr(path: Path, lens: dict) -> dict[str, Any]:
    """Kalibr's first camera, or EuRoC's sensor.yaml."""
    if str(lens.get("camera_model", "pinhole")).lower() != "pinhole":
        raise InputError(
            path,
            "uses a camera_model other than pinhole",
            "Calibrate it as pinhole-radtan or pinhole-equi",
        )
    fx_px, fy_px, cx_px, cy_px = numbers(path, lens, "intrinsics", 4)
    key = "distortion_coefficients" if "distortion_coefficients" in lens else "distortion_coeffs"
    return {
        "resolution": numbers(path, lens, "resolution", 2),
        "camera_matrix": [fx_px, 0, cx_px, 0, fy_px, cy_px, 0, 0, 1],
        "distortion_model": lens.get("distortion_model"),
        "distortion_coefficients": numbers(path, lens, key),
    }


def _from_opensfm(path: Path, lens: dict) -> dict[str, Any]:
    """Lengths count in the longer side, from the middle of the image."""
    width, height = _values(path, lens, "width", "height")
    focals = _values(path, lens, *(["focal"] * 2 if "focal" in lens else ["focal_x", "focal_y"]))
    offsets = _values(path, {"c_x": 0, "c_y": 0} | lens, "c_x", "c_y")
    fx_px, fy_px, right_px, down_px = (v * max(width, height) for v in (*focals, *offsets))
    cx_px, cy_px = (width - 1) / 2 + right_px, (height - 1) / 2 + down_px
    return {
        "resolution": [width, height],
        "camera_matrix": [fx_px, 0, cx_px, 0, fy_px, cy_px, 0, 0, 1],
        **_distortion(path, lens, _OPENSFM_MODELS, lens["projection_type"]),
    }


def _from_metashape(path: Path, lens: dict) -> dict[str, Any]:
    """Pixels count from the image's outer corner, and p1 and p2 are OpenCV's p2 and p1."""
    lens = dict.fromkeys(("cx", "cy", "b1", "b2", "skew", "p1", "p2"), 0) | lens
    width, height, x_px, y_px = _values(path, lens, "width", "height", "cx", "cy")
    if "fx" in lens:
        # PhotoScan, as it was called, gave the principal point itself and not its offset.
        fx_px, fy_px, skew_px = _values(path, lens, "fx", "fy", "skew")
    else:
        fy_px, affinity_px, skew_px = _values(path, lens, "f", "b1", "b2")
        fx_px, x_px, y_px = fy_px + affinity_px, width / 2 + x_px, height / 2 + y_px
    swapped = lens | {"p1": lens["p2"], "p2": lens["p1"]}
    return {
        "resolution": [width, height],
        "camera_matrix": [fx_px, skew_px, x_px - 0.5, 0, fy_px, y_px - 0.5, 0, 0, 1],
        **_distortion(path, swapped, _METASHAPE_MODELS, lens["projection"]),
    }


def _distortion(path: Path, lens: dict, models: dict[str, str], name: object) -> dict[str, Any]:
    if (model := models.get(str(name).strip().lower())) is None:
        raise InputError(
            path, f"the projection {str(name)[:40]} is not supported", f"Use {', '.join(models)}"
        )
    lens = dict.fromkeys(_ALL_TERMS, 0) | lens
    if any(_values(path, lens, *(term for term in _ALL_TERMS if term not in _TERMS[model]))):
        raise InputError(
            path,
            f"has distortion terms that OpenCV's {model} model lacks",
            f"Calibrate again with only {', '.join(sorted(_TERMS[model]))}",
        )
    return {
        "distortion_model": model,
        "distortion_coefficients": _values(path, lens, *_TERMS[model]),
    }


def _values(path: Path, lens: dict, *keys: str) -> list[float]:
    return [numbers(path, lens, key, 1)[0] for key in keys]
