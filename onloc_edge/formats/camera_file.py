"""Camera calibrations: many programs' files in, ROS camera_info out."""

import math
from pathlib import Path
from typing import Any

from onloc_edge.errors import InputError
from onloc_edge.formats.camera_dialects import in_ros_terms, opensfm_lenses
from onloc_edge.formats.camera_syntax import CALIBRATE, numbers, read_keys
from onloc_edge.formats.image_file import MAX_IMAGE_PIXELS
from onloc_edge.formats.yaml_file import write_yaml
from onloc_edge.geometry.camera import Camera, LensModel

# One relative sigma of a focal length from a data sheet or a tag, which can be 10 % out.
NOMINAL_FOCAL_SIGMA = 0.06
# Beyond this a focal length is not known at all, or its sigma is in per cent.
_LARGEST_FOCAL_SIGMA = 0.5
# As a share of the focal length. Leaving this much out turns a ray by about 0.05°.
_LARGEST_SKEW = 0.002
# An OpenCV file that does not parse still names its first matrix within this.
_HEAD_BYTES = 4096

_MODELS: dict[str, LensModel] = {
    "plumb_bob": "pinhole",
    "rational_polynomial": "pinhole",
    "radtan": "pinhole",
    "radial-tangential": "pinhole",
    "radial_tangential": "pinhole",
    "none": "pinhole",
    "equidistant": "fisheye",
    "equi": "fisheye",
    "fisheye": "fisheye",
}
# OpenCV's own programs do not agree on names. Of a stereo pair, the first camera is taken.
_MATRIX_KEYS = ("camera_matrix", "cameramatrix", "k", "m1", "intrinsics")
_DISTORTION_KEYS = ("distortion_coefficients", "dist_coeffs", "distcoeffs", "d", "d1")
_COEFFICIENT_COUNTS = {"pinhole": (0, 4, 5, 8, 12, 14), "fisheye": (0, 4, 5)}
# From about 175° to 1° across; beyond that, the value is in millimetres or normalised.
_FOCAL_PER_WIDTH = (0.02, 60.0)


def is_camera_file(path: Path) -> bool:
    """Whether a file has the keys of a lens, right or wrong."""
    try:
        content = read_keys(path)
    except InputError:
        with path.open("rb") as file:
            return b"opencv" in file.read(_HEAD_BYTES)
    keys = {*_MATRIX_KEYS, "cam0", "horizontal_fov_deg", "image_width"}
    return bool(keys & content.keys() or content.get("metashape") or opensfm_lenses(content))


def read_focal_sigma(path: Path) -> float:
    """One relative sigma of the file's focal length; 0 for a calibration that states none."""
    content = in_ros_terms(path, read_keys(path))
    if "focal_sigma" not in content:
        return 0.0 if content.keys() & _MATRIX_KEYS else NOMINAL_FOCAL_SIGMA
    (sigma,) = numbers(path, content, "focal_sigma", 1)
    if not 0 <= sigma <= _LARGEST_FOCAL_SIGMA:
        raise InputError(
            path,
            f"focal_sigma is {sigma:g}, outside 0 to {_LARGEST_FOCAL_SIGMA:g}",
            "Give it as a share of the focal length: 0.05 for 5 %",
        )
    return sigma


def read_camera(path: str | Path) -> Camera:
    """The camera in a calibration file, or in one that gives only a size and a field of view."""
    path = Path(path)
    content = in_ros_terms(path, read_keys(path))
    matrix_key = next((key for key in _MATRIX_KEYS if key in content), None)
    if matrix_key is None and "horizontal_fov_deg" not in content:
        raise InputError(path, "has no camera_matrix or horizontal_fov_deg", CALIBRATE)
    width_px, height_px = _image_size(path, content)
    if matrix_key is None:
        (field_deg,) = numbers(path, content, "horizontal_fov_deg", 1)
        return camera_from_field_of_view(width_px, height_px, field_deg, path)

    fx_px, skew_px, cx_px, _, fy_px, cy_px, *last_row = numbers(path, content, matrix_key, 9)
    if last_row != [0, 0, 1]:
        raise InputError(
            path, f"{matrix_key} does not end in 0, 0, 1", "Write it as fx 0 cx 0 fy cy 0 0 1"
        )
    if not all(_FOCAL_PER_WIDTH[0] < f / width_px < _FOCAL_PER_WIDTH[1] for f in (fx_px, fy_px)):
        raise InputError(
            path,
            f"focal lengths of {fx_px:g} and {fy_px:g} do not fit an image {width_px} px wide",
            "Give them in pixels, not millimetres",
        )
    if abs(skew_px) > _LARGEST_SKEW * fx_px:
        raise InputError(
            path, f"has a skew of {skew_px:g} px", "Calibrate again with the skew held at zero"
        )
    if not (0 < cx_px < width_px and 0 < cy_px < height_px):
        raise InputError(
            path,
            f"the principal point ({cx_px:g}, {cy_px:g}) is outside the image",
            "Give the image size at which the lens was calibrated",
        )
    return Camera(width_px, height_px, fx_px, fy_px, cx_px, cy_px, *_lens(path, content))


def camera_from_field_of_view(
    width_px: int, height_px: int, horizontal_deg: float, subject: str | Path
) -> Camera:
    """`Camera.from_field_of_view` for a figure that the user gave in `subject`."""
    if not math.pi < horizontal_deg < 170:
        raise InputError(
            subject,
            f"a field of view of {horizontal_deg:g}° does not suit a pinhole camera",
            "Give it in degrees, between 4 and 170, or use `calibrate lens`",
        )
    return Camera.from_field_of_view(width_px, height_px, horizontal_deg)


def write_camera(camera: Camera, path: Path, focal_sigma: float = 0.0) -> None:
    """Write ROS camera_info, which `read_camera` returns exactly."""
    coefficients = list(camera.distortion)
    if camera.model == "fisheye":
        model, coefficients = "equidistant", list(camera.coefficients)
    elif any(coefficients[5:]):
        model, coefficients = "rational_polynomial", list(camera.coefficients)
    else:
        model, coefficients = "plumb_bob", list(camera.coefficients[:5])
    top, middle = [camera.fx_px, 0, camera.cx_px], [0, camera.fy_px, camera.cy_px]

    def matrix(rows: int, values: list[float]) -> dict[str, Any]:
        return {"rows": rows, "cols": len(values) // rows, "data": [float(v) for v in values]}

    content: dict[str, Any] = {
        "image_width": int(camera.width_px),
        "image_height": int(camera.height_px),
        "camera_name": "camera",
        "camera_matrix": matrix(3, [*top, *middle, 0, 0, 1]),
        "distortion_model": model,
        "distortion_coefficients": matrix(1, coefficients),
        "rectification_matrix": matrix(3, [1, 0, 0, 0, 1, 0, 0, 0, 1]),
        "projection_matrix": matrix(3, [*top, 0, *middle, 0, 0, 0, 1, 0]),
    }
    if focal_sigma:
        content["focal_sigma"] = float(focal_sigma)
    write_yaml(content, path)


def _image_size(path: Path, content: dict) -> tuple[int, int]:
    list_key = next((key for key in ("resolution", "cameraresolution") if key in content), None)
    if list_key:
        width, height = numbers(path, content, list_key, 2)
    elif "image_width" in content and "image_height" in content:
        width, height = (numbers(path, content, k, 1)[0] for k in ("image_width", "image_height"))
    else:
        raise InputError(
            path,
            "does not say at which image size the lens was calibrated",
            "Add image_width and image_height, in pixels",
        )
    if width % 1 or height % 1 or min(width, height) < 2 or width * height > MAX_IMAGE_PIXELS:
        raise InputError(
            path,
            f"an image of {width:g} × {height:g} px is impossible or over the limit of"
            f" {MAX_IMAGE_PIXELS // 1_000_000} megapixels",
            "Correct image_width and image_height",
        )
    return int(width), int(height)


def _lens(path: Path, content: dict) -> tuple[LensModel, tuple[float, ...]]:
    is_fisheye = content.get("fisheye_model") in (1, "1")
    name = str(content.get("distortion_model") or ("fisheye" if is_fisheye else "plumb_bob"))
    if (model := _MODELS.get(name.lower())) is None:
        raise InputError(
            path,
            f"the distortion model {name[:40]} is not supported",
            "Use plumb_bob, rational_polynomial, radtan or equidistant",
        )
    key = next((key for key in _DISTORTION_KEYS if key in content), None)
    if key is None:
        raise InputError(
            path, "has no distortion_coefficients", "Add them; write [] for a lens with none"
        )
    values = numbers(path, content, key)
    count = len(values)
    # ROS's key means a pinhole. Under the others, OpenCV's fisheye module saves four numbers.
    is_named = content.keys() & {"distortion_model", "fisheye_model", "distortion_coefficients"}
    if count == 4 and any(values) and not is_named:
        raise InputError(
            path,
            "has 4 distortion coefficients, which may be a fisheye's or a pinhole's",
            "Add distortion_model, as fisheye or as plumb_bob",
        )
    while values and values[-1] == 0:
        values.pop()
    if count not in _COEFFICIENT_COUNTS[model] or len(values) > (4 if model == "fisheye" else 8):
        raise InputError(
            path,
            f"{count} distortion coefficients do not fit the {name} model",
            "Give 4, 5 or 8 for a pinhole and 4 for a fisheye, with a decimal point",
        )
    return model, tuple(values)
