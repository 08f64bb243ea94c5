"""`calibrate move-offset`: a map offset of version 1 goes into the area that the user names."""

from contextlib import nullcontext
from pathlib import Path

from onloc_calibration.mount.config_file import removing_offset
from onloc_edge.area.area import Area
from onloc_edge.area.layout import MapOffset
from onloc_edge.area.offset import store_offset
from onloc_edge.config import load_config
from onloc_edge.errors import InputError
from onloc_edge.flight.layout import NOTES_FILE, read_notes


def move_offset(source: Path, area_path: Path) -> MapOffset:
    """A config loses the offset only once the area has it. A recording is never changed."""
    folder = source.parent if source.name == NOTES_FILE else source
    stray = read_notes(folder)[1] if folder.is_dir() else load_config(source).stray_offset
    if stray is None:
        raise InputError(source, "holds no map offset", "See an area's with `onloc-edge inspect`")
    with Area.open(area_path) as area:
        if area.header.map_offset not in (None, stray.offset):
            raise InputError(
                area_path,
                f"has its own map offset of {area.header.map_offset}, which stays",
                f"Name the area that {source} was calibrated on, or leave its offset unused",
            )
        with nullcontext() if folder.is_dir() else removing_offset(source):
            store_offset(area, stray.offset)
    return stray.offset
