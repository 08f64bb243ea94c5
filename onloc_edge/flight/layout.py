"""The names, columns and notes of a flight folder, shared by its reader and its writer."""

from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from onloc_edge.area.stray_offset import StrayOffset, take_stray_offset
from onloc_edge.formats.table import Column
from onloc_edge.formats.yaml_file import parse_settings, read_yaml, require_version
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.localizer.verdict import Learnt
from onloc_edge.settings import Settings

FORMAT_VERSION = 2
FRAMES_FILE = "frames.csv"
CAMERA_FILE = "camera.yaml"
NOTES_FILE = "flight.yaml"
TRUTH_FILE = "truth.csv"
EVENTS_FILE = "events.csv"
LEARNT_FILE = "learnt.csv"
IMAGE_FOLDER = "frames"

# Above any UAV's ceiling; more than this is a height in centimetres or millimetres.
_CEILING_M = 20_000.0

# After `image`, these are the fields of `Observation`.
FRAME_COLUMNS = (
    Column("image", is_text=True),
    Column("time_s"),
    Column("rel_alt_m", -_CEILING_M, _CEILING_M, may_be_blank=True),
    Column("roll_deg", -360, 360, may_be_blank=True),
    Column("pitch_deg", -90, 90, may_be_blank=True),
    Column("yaw_deg", -360, 360, may_be_blank=True),
    Column("alt_m", -_CEILING_M, _CEILING_M, may_be_blank=True, may_be_absent=True),
    Column("agl_m", 0, _CEILING_M, may_be_blank=True, may_be_absent=True),
    Column("tilt_sigma_deg", 0, 180, may_be_blank=True, may_be_absent=True),
    Column("yaw_sigma_deg", 0, 360, may_be_blank=True, may_be_absent=True),
    Column("angular_rate_dps", 0, may_be_blank=True, may_be_absent=True),
    Column("roll_rate_dps", may_be_blank=True, may_be_absent=True),
    Column("pitch_rate_dps", may_be_blank=True, may_be_absent=True),
    Column("yaw_rate_dps", may_be_blank=True, may_be_absent=True),
    Column("backlog_s", 0, may_be_blank=True, may_be_absent=True),
)
TRUTH_COLUMNS = (
    Column("image", is_text=True),
    Column("lat_deg", -90, 90, may_be_blank=True, is_grouped=True),
    Column("lon_deg", -180, 180, may_be_blank=True, is_grouped=True),
)
# After `reset`, these are the fields of `Anchor`.
EVENT_COLUMNS = (
    Column("image", is_text=True),
    Column("reset", 0, 1),
    *TRUTH_COLUMNS[1:],
    Column("sigma_m", 0, may_be_blank=True, is_grouped=True),
    Column("time_s", may_be_blank=True, is_grouped=True),
)
LEARNT_COLUMNS = (
    Column("time_s"),
    Column("faults", is_text=True, may_be_blank=True),
    *(Column(field.name) for field in fields(Learnt)),
)


class Anchor(NamedTuple):
    """The arguments of `Localizer.anchor`."""

    lat_deg: float
    lon_deg: float
    sigma_m: float
    time_s: float


class FlightNotes(Settings):
    """flight.yaml. Only a recording made by `run` has `localizer`."""

    version: int = Field(default=FORMAT_VERSION, ge=1)
    # From the Dead Sea's shore to above the highest summit.
    takeoff_elevation_m: float | None = Field(default=None, ge=-500, le=9000)
    localizer: LocalizerSettings | None = None

    @property
    def is_recording(self) -> bool:
        """A recording may have been ended by a power cut."""
        return self.localizer is not None


def read_notes(folder: Path) -> tuple[FlightNotes, StrayOffset | None]:
    """The folder's flight.yaml, or the defaults where it has none, and any offset of version 1."""
    path = folder / NOTES_FILE
    if not path.exists():
        return FlightNotes(), None
    content = read_yaml(path)
    require_version(path, content.get("version"), FORMAT_VERSION)
    stray_offset = take_stray_offset(content, path)
    return parse_settings(content, FlightNotes, path), stray_offset
