"""A map offset that version 1 kept in a config or a recording, with no word of which map."""

import math
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from onloc_edge.area.layout import MAX_OFFSET_M, MapOffset
from onloc_edge.formats.yaml_file import parse_settings
from onloc_edge.settings import Settings


class _Keys(Settings):
    map_offset_north_m: float = Field(default=0.0, ge=-MAX_OFFSET_M, le=MAX_OFFSET_M)
    map_offset_east_m: float = Field(default=0.0, ge=-MAX_OFFSET_M, le=MAX_OFFSET_M)


# Under `localizer.calibration`.
KEYS = tuple(_Keys.model_fields)


@dataclass(frozen=True)
class StrayOffset:
    """`path` is the file that holds it."""

    path: Path
    offset: MapOffset

    @property
    def sigma_m(self) -> float:
        """The error along each axis that leaving it out may cause."""
        return math.hypot(self.offset.north_m, self.offset.east_m) / math.sqrt(2)

    def command(self, area: Path | str) -> str:
        """What moves it into an area."""
        words = ["onloc-edge", "calibrate", "move-offset", str(self.path), "--index", str(area)]
        return shlex.join(words)


def take_stray_offset(content: dict[str, Any], path: Path) -> StrayOffset | None:
    """Remove the offset's keys from what was read from `path`. A nil offset is none."""
    localizer = content.get("localizer")
    section = localizer.get("calibration") if isinstance(localizer, dict) else None
    if not isinstance(section, dict):
        return None
    keys = parse_settings({key: section.pop(key) for key in KEYS if key in section}, _Keys, path)
    offset = MapOffset(north_m=keys.map_offset_north_m, east_m=keys.map_offset_east_m)
    return None if offset == MapOffset() else StrayOffset(path, offset)
