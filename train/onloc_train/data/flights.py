"""Views from a flight folder, placed on a map by the flight's truth, attitude and height."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from onloc_edge.errors import InputError
from onloc_edge.flight.folder import Flight, FrameRecord
from onloc_edge.flight.layout import CAMERA_FILE, TRUTH_FILE
from onloc_edge.flight.truth import truth_at_exposure
from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.geometry.footprint import ground_windows
from onloc_edge.geometry.rectify import GroundWindow, rectify
from onloc_edge.geometry.terrain import Terrain
from onloc_edge.maps.dem import read_terrain
from onloc_edge.observation import Observation
from onloc_train.data.patches import MIN_IOU, Survey
from onloc_train.data.pictures import (
    GROUND_SAMPLES,
    Footprint,
    Group,
    Kind,
    Located,
    Picture,
    Shot,
    file_key,
    iou,
)
from onloc_train.data.rasters import SharedMosaic
from onloc_train.data.styles import restyled
from onloc_train.data.views import window_rays

# The steepest of the paper's views is 85°; past this the axis meets no ground worth naming.
_MIN_AXIS_DEPRESSION_DEG = 4.0
# From lower down a frame shows a few of the model's cells.
_MIN_HEIGHT_M = 20.0
# Each halves the error or better on slopes that can be matched at all.
_TERRAIN_STEPS = 4


class FlownViews:
    """The frames that have a truth, a full attitude and ground in view.

    Only those after the first time of `span_s`, and up to its second, are used.
    """

    def __init__(
        self,
        folder: Path,
        maps: Sequence[Path],
        dem: Path | None,
        span_s: tuple[float, float] = (-math.inf, math.inf),
    ) -> None:
        self._span_s = span_s
        self._flight, self._map = Flight.open(folder), SharedMosaic(maps)
        self._terrain: Terrain | None = None
        if dem:
            self._terrain = read_terrain(dem, self._map.plane, self._map.grid)
        self._frames = list(self._usable_frames())
        if not self._frames:
            raise InputError(
                folder,
                f"has no frame with a position in {TRUTH_FILE}, a yaw, a height of"
                f" {_MIN_HEIGHT_M:.0f} m or more and ground in view",
                "Use a flight, or a part of one, that logged its position and its camera's heading",
            )

    def survey(self) -> Survey:
        """Each frame raw and rectified, labelled with the square round its axis's ground."""
        views = [
            Located(picture, aimed)
            for record, window, _, aimed in self._frames
            for picture in (self._raw(record), self._rectified(record, window))
        ]
        return Survey(self._flight.path.resolve().name, self._map.basemap, views)

    def groups(self) -> list[Group]:
        """For each frame over the map, the crop under its window and the views that show it."""
        groups = []
        for record, window, shown, aimed in self._frames:
            if self._map.read(shown.grid(2))[1].all():
                views = [self._rectified(record, window)]
                views += [self._raw(record)] if iou([shown], [aimed]).item() > MIN_IOU else []
                crop = self._map.basemap.crop(shown)
                groups.append(Group(shown, [crop, restyled(crop, record.image)], views))
        return groups

    def _usable_frames(self) -> Iterator[tuple[FrameRecord, GroundWindow, Footprint, Footprint]]:
        """Each with its window, that window's square, and the square that its axis meets."""
        truth, plane = truth_at_exposure(self._flight), self._map.plane
        for record in self._flight.frames:
            seen = record.observation
            if not self._span_s[0] < seen.time_s <= self._span_s[1]:
                continue
            if record.image not in truth or seen.yaw_deg is None:
                continue
            if not (seen.pitch_deg <= -_MIN_AXIS_DEPRESSION_DEG and np.isfinite(seen.roll_deg)):
                continue
            camera_ne_m = plane.ne_from_geodetic(*truth[record.image])
            yaw_deg = seen.yaw_deg - plane.convergence_deg(*camera_ne_m)
            rotation = rotation_from_angles(seen.roll_deg, seen.pitch_deg, yaw_deg)
            aim_ne = rotation[:2, 0] / rotation[2, 0]
            height_m = self._height_m(seen, camera_ne_m, aim_ne)
            if not height_m >= _MIN_HEIGHT_M:
                continue
            for window in ground_windows(self._flight.camera, rotation, height_m):
                offsets_m = ([window.centre_north_m, window.centre_east_m], aim_ne * height_m)
                shown, aimed = (
                    Footprint(self._map.basemap.name, *(camera_ne_m + offset_m).tolist())
                    for offset_m in offsets_m
                )
                yield record, window, shown, aimed

    def _height_m(self, seen: Observation, camera_ne_m: np.ndarray, aim_ne: np.ndarray) -> float:
        """Above the ground that the axis meets."""
        if self._terrain is None:
            return seen.agl_m or seen.rel_alt_m
        takeoff_m, altitude_m = self._flight.takeoff_elevation_m, seen.alt_m
        if altitude_m is None and takeoff_m is not None:
            altitude_m = takeoff_m + seen.rel_alt_m
        if altitude_m is None:
            raise InputError(
                self._flight.path,
                "has neither alt_m nor a take-off elevation, so the DEM cannot be used",
                "Add one of them, or leave `dem` out",
            )
        height_m = 0.0
        for _ in range(_TERRAIN_STEPS):
            ground_ne_m = camera_ne_m + aim_ne * height_m
            height_m = altitude_m - float(self._terrain.elevation_m(ground_ne_m))
        return height_m

    def _raw(self, record: FrameRecord) -> Picture:
        return Picture.of_file(self._flight.path / record.image, Kind.RAW)

    def _rectified(self, record: FrameRecord, window: GroundWindow) -> Picture:
        flight = self._flight

        def shoot(side_px: int) -> Shot:
            _, seen = flight.camera.pixels_from_rays(window_rays(window))
            ground_ne_m = Footprint("").ground_ne_m(GROUND_SAMPLES)
            return Shot(
                rectify(flight.read_frame(record), flight.camera, window, side_px),
                np.where(seen[..., None], ground_ne_m, np.nan),
            )

        files = file_key(flight.path / record.image, flight.path / CAMERA_FILE)
        pose = [*window.ned_from_camera.flat, window.height_agl_m]
        pose += [window.centre_north_m, window.centre_east_m]
        return Picture(f"{files} {np.round(pose, 3).tolist()}", Kind.RECTIFIED, shoot)
