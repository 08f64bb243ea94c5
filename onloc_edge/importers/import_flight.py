"""`import-flight`: footage and its log in, a flight folder out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from onloc_edge.atomic import atomic_folder
from onloc_edge.errors import InputError
from onloc_edge.flight.writer import FlightWriter
from onloc_edge.formats.files import require_file
from onloc_edge.formats.image_file import IMAGE_SUFFIXES, VIDEO_SUFFIXES, list_images, read_image
from onloc_edge.formats.video_file import Video
from onloc_edge.geometry.camera import Camera
from onloc_edge.importers.autopilot_logs import read_dataflash, read_tlog, read_ulog
from onloc_edge.importers.clock import describe_span, footage_start_s, no_overlap
from onloc_edge.importers.dji_subtitles import read_subtitles
from onloc_edge.importers.lens import choose_camera
from onloc_edge.importers.options import ImportOptions
from onloc_edge.importers.photos import factory_camera, photo_telemetry, read_photos
from onloc_edge.importers.pointing import Pointing
from onloc_edge.importers.telemetry import Telemetry
from onloc_edge.observation import Observation

LOG_READERS: dict[str, Callable[[Path], Telemetry]] = {
    ".srt": read_subtitles,
    ".tlog": read_tlog,
    ".bin": read_dataflash,
    ".ulg": read_ulog,
}


@dataclass(frozen=True)
class _Footage:
    """A video or a run of photos, timed from its first frame."""

    size_px: tuple[int, int]
    duration_s: float | None
    frames: Iterator[tuple[float, np.ndarray]]
    frame_count: int | None
    created_unix_s: float | None = None
    factory_camera: Camera | None = None
    tags: Telemetry | None = None


def import_flight(files: Sequence[Path], out: Path, options: ImportOptions) -> list[str]:
    """Write the flight folder `out`. Returns a summary, then each thing that was assumed."""
    videos, photos, logs = _sort_files(files)
    log = LOG_READERS[logs[0].suffix.lower()](logs[0]) if logs else None
    if log and not videos and not photos:
        raise _log_alone(log)
    footage = _open_video(videos[0], options.rate_hz) if videos else _open_photos(photos)
    if (log := log or footage.tags) is None:
        raise InputError(
            videos[0],
            "comes with no log, and has no .SRT beside it",
            "Name its .SRT, .tlog, .bin or .ulg as well",
        )
    pointing = Pointing(log, options)
    start_s = footage_start_s(log, options.start, footage.created_unix_s)
    span_s = (start_s, start_s + (np.inf if footage.duration_s is None else footage.duration_s))
    if span_s[1] < pointing.span_s[0] or span_s[0] > pointing.span_s[1]:
        raise no_overlap(log, pointing.span_s, span_s)
    camera, lens_note = choose_camera(
        footage.size_px, options, footage.factory_camera, (footage.tags or log).focal_35mm
    )
    if camera.width_px > options.max_width_px:
        height_px = round(camera.height_px * options.max_width_px / camera.width_px)
        camera = camera.resized(options.max_width_px, height_px)

    notes = [lens_note, *log.notes, *pointing.notes]
    if options.start is None and not log.is_synchronised:
        notes.append(
            f"The video's own clock puts its start at {start_s:.1f} s in the log. Such clocks are"
            " often seconds off: check against the take-off, and correct it with --start."
        )
    observations, places, left_out = [], [], 0
    with atomic_folder(out) as draft:
        writer = FlightWriter(draft, camera, options.takeoff_elevation_m)
        progress = tqdm(footage.frames, "frames", footage.frame_count, leave=False, disable=None)
        for time_s, frame_bgr in progress:
            if (observation := pointing.observation(start_s + time_s)) is None:
                left_out += 1
                continue
            size_px = (camera.width_px, camera.height_px)
            frame_bgr = cv2.resize(frame_bgr, size_px, interpolation=cv2.INTER_AREA)
            observations.append(replace(observation, time_s=round(time_s, 6)))
            places.append(pointing.truth(start_s + time_s))
            writer.add(frame_bgr, observations[-1], places[-1])
        if not observations:
            raise no_overlap(log, pointing.span_s, span_s)
    if left_out:
        notes.append(f"{left_out} frames are left out: the log has no height or attitude for them.")
    return [_summary(out, camera, observations), _truth_note(log, places), *notes]


def _sort_files(files: Sequence[Path]) -> tuple[list[Path], list[Path], list[Path]]:
    """Videos, photos and logs: at most one video or some photos, and at most one log."""
    videos, photos, logs = [], [], []
    for path in list_images(files):
        require_file(path)
        if path.suffix.lower() in VIDEO_SUFFIXES:
            videos.append(path)
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            photos.append(path)
        elif path.suffix.lower() in LOG_READERS:
            logs.append(path)
        else:
            raise InputError(
                path,
                "is not a video, a photo or a log of a known kind",
                f"Logs are {', '.join(LOG_READERS)}; a calibration goes after --camera",
            )
    if len(videos) + bool(photos) > 1:
        raise InputError(videos[-1], "is not the only footage", "Give one video, or only photos")
    if len(logs) > 1:
        raise InputError(logs[1], "is a second log", "Give one log")
    if videos and not logs:
        beside = (videos[0].with_suffix(suffix) for suffix in (".SRT", ".srt"))
        logs = [path for path in beside if path.exists()][:1]
    return videos, photos, logs


def _open_video(path: Path, rate_hz: float) -> _Footage:
    video = Video.open(path)
    count = round(video.duration_s * rate_hz) if video.duration_s else None
    size_px = (video.width_px, video.height_px)
    return _Footage(size_px, video.duration_s, video.frames(rate_hz), count, video.created_unix_s)


def _open_photos(paths: list[Path]) -> _Footage:
    photos = read_photos(paths)
    return _Footage(
        photos[0].size_px,
        photos[-1].time_s,
        ((photo.time_s, read_image(photo.path)) for photo in photos),
        len(photos),
        factory_camera=factory_camera(photos[0]),
        tags=photo_telemetry(photos),
    )


def _log_alone(log: Telemetry) -> InputError:
    """Say what the log covers, which is what the user needs to line a video up with it."""
    heights = log.rel_alt_m or log.unreferenced_alt_m
    if not heights:
        Pointing(log, ImportOptions())
    span = describe_span(log, (heights.times_s[0], heights.times_s[-1]))
    return InputError(
        log.source,
        f"covers {span}{'' if log.position else ' with no position'}, but comes with no pictures",
        "Name the flight's video or photos as well",
    )


def _summary(out: Path, camera: Camera, observations: list[Observation]) -> str:
    heights_m = [observation.rel_alt_m for observation in observations]
    pitches_deg = [observation.pitch_deg for observation in observations]
    return (
        f"{out}: {len(observations)} frames of {camera.width_px} × {camera.height_px} px over"
        f" {observations[-1].time_s - observations[0].time_s:.1f} s,"
        f" {min(heights_m):.1f} to {max(heights_m):.1f} m above take-off,"
        f" pitch {min(pitches_deg):.0f}° to {max(pitches_deg):.0f}°."
    )


def _truth_note(log: Telemetry, places: list[tuple[float, float] | None]) -> str:
    known = [place for place in places if place]
    if not known:
        return (
            f"{log.source.name} has no position for these frames, so there is no truth.csv:"
            " the flight can be replayed but not scored."
        )
    lats_deg, lons_deg = zip(*known, strict=True)
    return (
        f"{len(known)} have a GNSS position, in latitudes {min(lats_deg):.5f} to"
        f" {max(lats_deg):.5f} and longitudes {min(lons_deg):.5f} to {max(lons_deg):.5f}."
    )
