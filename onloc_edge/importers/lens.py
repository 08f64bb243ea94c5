"""The best description of the lens that the flags and the footage offer."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from onloc_edge.errors import InputError
from onloc_edge.formats.camera_file import (
    NOMINAL_FOCAL_SIGMA,
    camera_from_field_of_view,
    read_camera,
    read_focal_sigma,
)
from onloc_edge.geometry.camera import Camera
from onloc_edge.importers.footage import Footage
from onloc_edge.importers.options import ImportOptions
from onloc_edge.importers.telemetry import Telemetry, Track

# Rounding a resized frame to even pixels changes its shape by less than this.
_SHAPE_TOLERANCE = 0.005
# A 35 mm equivalent compares diagonals. These are the widths of a 3:2 and of a 4:3 sensor with
# that diagonal; 16:9 pictures are nearly always cut from 4:3.
_FILM_WIDTH_MM = {"3:2": 36.0, "4:3": 34.6}
# Surveys that calibrate in flight find the factory's focal length up to this far out.
_FACTORY_FOCAL_SIGMA = 0.01
# Well under what a calibration can tell.
_SAME_ZOOM = 1e-3


@dataclass(frozen=True)
class Lens:
    """A camera at the footage's size, one relative sigma of its focal length, and its source."""

    camera: Camera
    focal_sigma: float
    note: str


def choose_zoom(zoom: Track, options: ImportOptions) -> float | None:
    """The one zoom whose frames are kept. A stated lens is that of the widest."""
    levels, counts = np.unique(zoom.values[zoom.values > 0], return_counts=True)
    if not levels.size:
        return None
    is_stated = options.camera_file or options.fov_deg is not None
    return float(levels[0 if is_stated else counts.argmax()])


def is_at_zoom(zoom: Track, level: float | None, time_s: float) -> bool:
    """Whether the lens was at that level. One that never moves is, even between samples."""
    if level is None or (zoom.values == level).all():
        return True
    now = zoom.at(time_s)
    return now is not None and math.isclose(now[0], level, rel_tol=_SAME_ZOOM)


def choose_lens(
    footage: Footage, tags: Telemetry, zoom: float | None, options: ImportOptions
) -> Lens:
    """From a flag, else from the factory's calibration, else from the stated focal length."""
    if options.camera_file:
        return _calibrated(options.camera_file, footage)
    width_px, height_px = footage.size_px
    factory = None if tags.focal_fault else footage.factory_camera
    if options.fov_deg is not None:
        camera = camera_from_field_of_view(width_px, height_px, options.fov_deg, "--fov")
        source = "--fov"
    elif factory and _has_shape(factory, width_px / height_px):
        note = "The lens is the factory calibration in the photos."
        return Lens(factory.resized(width_px, height_px), _FACTORY_FOCAL_SIGMA, note)
    elif tags.states_focal and zoom and not tags.focal_fault:
        field_deg = _field_deg(zoom, width_px * footage.pixel_aspect, height_px)
        camera = Camera.from_field_of_view(width_px, height_px, field_deg)
        source = f"the stated focal length, {zoom:g} mm with any zoom ({field_deg:.0f}° across)"
    else:
        raise InputError(
            footage.path,
            tags.focal_fault or "states no focal length",
            "Give --camera with a calibration, or --fov with the degrees of view across, as filmed",
        )
    return Lens(
        replace(camera, fy_px=camera.fx_px * footage.pixel_aspect),
        NOMINAL_FOCAL_SIGMA,
        f"The lens is a rough start from {source}, recorded as uncertain by"
        f" {NOMINAL_FOCAL_SIGMA:.0%}; `calibrate lens` measures it.",
    )


def _calibrated(path: Path, footage: Footage) -> Lens:
    camera, focal_sigma = read_camera(path), read_focal_sigma(path)
    width_px, height_px = footage.size_px
    stored = width_px / height_px
    if not any(_has_shape(camera, shape) for shape in (stored, stored * footage.pixel_aspect)):
        raise InputError(
            path,
            f"is a calibration for {camera.width_px} × {camera.height_px} px, a different"
            f" shape from the footage's {width_px} × {height_px}",
            "Calibrate in the mode that you film in",
        )
    note = f"The lens is that of {path.name}"
    if camera.height_px != height_px:
        # Another size is often another mode, which crops the sensor differently.
        focal_sigma = max(focal_sigma, NOMINAL_FOCAL_SIGMA)
        note += f", scaled from {camera.width_px} px wide"
    if focal_sigma:
        note += f", and recorded as uncertain by {focal_sigma:.0%}"
    return Lens(camera.resized(width_px, height_px), focal_sigma, f"{note}.")


def _field_deg(focal_35mm: float, width: float, height: float) -> float:
    longer, shorter = max(width, height), min(width, height)
    shape = "3:2" if math.isclose(longer / shorter, 1.5, rel_tol=0.03) else "4:3"
    return math.degrees(2 * math.atan(width / longer * _FILM_WIDTH_MM[shape] / 2 / focal_35mm))


def _has_shape(camera: Camera, width_per_height: float) -> bool:
    aspect = camera.width_px / camera.height_px
    return math.isclose(aspect, width_per_height, rel_tol=_SHAPE_TOLERANCE)
