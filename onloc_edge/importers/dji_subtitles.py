"""DJI's subtitles, in an .SRT or in the video. Each generation words them differently."""

import math
import re
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from onloc_edge.errors import InputError
from onloc_edge.formats.files import MEGABYTE, read_text
from onloc_edge.importers.telemetry import (
    Telemetry,
    Track,
    heading_track,
    is_coarse,
    position_track,
)

# An hour at 60 Hz takes about 90 MB.
MAX_SUBTITLE_BYTES = 200 * MEGABYTE

_NUMBER = r"([-+]?\d+(?:\.\d+)?)"
_CUE_START = re.compile(r"^[ \t]*(\d+):(\d\d):(\d\d)[,.](\d{3}) *-->", re.MULTILINE)
_DATE = re.compile(r"(\d{4})[-.](\d\d?)[-.](\d\d?) +(\d\d?):(\d\d):(\d\d)(?:[,.](\d{3}))?")
# A cue begins at its times or, in files with none, at its date. A lone number may be inside one.
_TIMED_CUE = re.compile(r"^(?=[ \t]*\d+:\d\d:\d\d[,.]\d{3} *-->)", re.MULTILINE)
_DATED_CUE = re.compile(r"^(?=.*\b\d{4}[-.]\d\d?[-.]\d\d? +\d\d?:)", re.MULTILINE)
# A value counts only if something follows it: a file may end in the middle of a number.
_FIELD = re.compile(rf"\b([a-z_]+) *: *{_NUMBER}(?=[^\d.])")
_GPS = re.compile(rf"\b(?:gps|rtk) *\( *{_NUMBER} *, *{_NUMBER} *, *{_NUMBER}(m?) *\)")
_HEIGHT = re.compile(rf"(?:^|[ ,])h[ =]{_NUMBER}m", re.MULTILINE)
_GIMBAL = re.compile(rf"g\.pry *\( *{_NUMBER}°? *, *{_NUMBER}°? *, *{_NUMBER}°? *\)")
_NOSE = re.compile(rf"(?:drone *: *yaw *: *|f\.pry *\([^,()]*,[^,()]*, *){_NUMBER}(?=[^\d.])")
_ZOOM = re.compile(rf"\bdzoom(?:_ratio)?[ :]+{_NUMBER}(?=[^\d.])")
_SYNONYMS = {"longtitude": "longitude", "barometer": "rel_alt", "hb": "rel_alt"}
_SYNONYMS["altitude"] = "abs_alt"
# No digital zoom is written as 1.00 or as 10000, and none magnifies a thousand times.
_ZOOM_UNIT, _LARGEST_ZOOM = 10_000, 1000
# Focal lengths and zooms are written to about three digits.
_ZOOM_ROUNDING = 0.02


def read_subtitles(path: Path) -> Telemetry:
    """The telemetry of a DJI video, on the video's clock."""
    text = read_text(path, MAX_SUBTITLE_BYTES).replace("\N{NO-BREAK SPACE}", " ")
    blocks = (_TIMED_CUE if _TIMED_CUE.search(text) else _DATED_CUE).split(text)
    cues = [cue for cue in map(_parse_cue, blocks) if "start" in cue or "date" in cue]
    if not cues:
        raise InputError(path, "holds no subtitles", "Give the .SRT that the drone wrote")
    if not any("start" in cue for cue in cues):
        for cue in cues:
            cue["start"] = cue["date"] - cues[0]["date"]
    return _telemetry(path, cues)


def embedded_telemetry(video: Path, texts: list[tuple[float, str]]) -> Telemetry | None:
    """The same from a track of timed texts in the video, or None if they are other subtitles."""
    cues = [_parse_cue(f"{text}\n") | {"start": time_s} for time_s, text in texts]
    has_telemetry = any(cue.keys() & {"latitude", "rel_alt", "abs_alt"} for cue in cues)
    return _telemetry(video, cues) if has_telemetry else None


def _telemetry(path: Path, cues: list[dict[str, float]]) -> Telemetry:
    def samples(*names: str) -> list[list[float]]:
        return [[cue.get(name, math.nan) for name in ("start", *names)] for cue in cues]

    telemetry = Telemetry(
        path,
        position=position_track(samples("latitude", "longitude")),
        rel_alt_m=Track.of(samples("rel_alt")),
        unreferenced_alt_m=Track.of(samples("abs_alt")),
        heading_deg=heading_track(samples("drone_yaw")),
        is_synchronised=True,
    )
    telemetry.set_gimbal(samples("gb_roll", "gb_pitch", "gb_yaw"))
    _set_zoom(telemetry, Track.of(samples("focal_len")), Track.of(samples("zoom")))
    positions = telemetry.position.values
    if is_coarse(telemetry.position):
        telemetry.notes.append(
            f"{path.name} rounds positions to about 11 m, which adds to the errors in a report."
        )
    if incomplete := sum("latitude" not in cue for cue in cues) if len(positions) else 0:
        telemetry.notes.append(f"{incomplete} of the cues in {path.name} are incomplete.")
    return telemetry


def _parse_cue(block: str) -> dict[str, float]:
    block = block.lower()
    cue = {_SYNONYMS.get(name, name): float(value) for name, value in _FIELD.findall(block)}
    if start := _CUE_START.search(block):
        hours, minutes, seconds, milliseconds = map(int, start.groups())
        cue["start"] = hours * 3600 + minutes * 60 + seconds + milliseconds / 1000
    elif date := _DATE.search(block):
        year, month, day, hours, minutes, seconds, milliseconds = map(int, date.groups("0"))
        try:
            moment = datetime(year, month, day, hours, minutes, seconds, tzinfo=timezone.utc)
        except ValueError:
            return {}
        cue["date"] = moment.timestamp() + milliseconds / 1000
    if gps := _GPS.search(block):
        first, second = float(gps[1]), float(gps[2])
        # Longitude comes first, except in the dialect whose third value is a height in metres.
        latitude_first = abs(second) > 90 or (bool(gps[4]) and abs(first) <= 90)
        cue["latitude"], cue["longitude"] = (first, second) if latitude_first else (second, first)
    if height := _HEIGHT.search(block):
        cue["rel_alt"] = float(height[1])
    if gimbal := _GIMBAL.search(block):
        cue["gb_pitch"], cue["gb_roll"], cue["gb_yaw"] = map(float, gimbal.groups())
    if nose := _NOSE.search(block):
        cue["drone_yaw"] = float(nose[1])
    if zoom := max(map(float, _ZOOM.findall(block)), default=0.0):
        cue["zoom"] = zoom / _ZOOM_UNIT if zoom > _LARGEST_ZOOM else zoom
    # Those that write f/2.8 as 280 give the focal length in tenths of a millimetre.
    if "focal_len" in cue and not re.search(r"focal_len *: *\d+\.", block):
        cue["focal_len"] /= 10
    return cue


def _set_zoom(telemetry: Telemetry, focal_35mm: Track, digital: Track) -> None:
    telemetry.states_focal = bool(focal_35mm.values.any())
    telemetry.zoom = focal_35mm if telemetry.states_focal else digital
    pairs = Track.of(
        np.c_[focal_35mm.times_s, focal_35mm.values, digital.along(focal_35mm.times_s)]
    )
    if not (telemetry.states_focal and pairs):
        return
    focals, zooms = pairs.values.T
    # A focal length that keeps step with the digital zoom has it counted in already.
    if np.ptp(zooms) and np.allclose(focals / zooms, focals[0] / zooms[0], _ZOOM_ROUNDING):
        return
    telemetry.zoom = Track(pairs.times_s, (focals * zooms)[:, None])
