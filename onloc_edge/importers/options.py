"""What a user adds to footage and its log."""

import math
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from onloc_edge.errors import InputError


class RotationTag(str, Enum):
    """Whether angles describe the picture as players turn it, or as it is stored."""

    APPLY = "apply"
    IGNORE = "ignore"


class MountAngles(str, Enum):
    """What a gimbal counts its roll and pitch from."""

    AIRFRAME = "airframe"
    HORIZON = "horizon"


@dataclass(frozen=True)
class ImportOptions:
    """The flags of `import-flight`, which its help describes."""

    camera_file: Path | None = None
    fov_deg: float | None = None
    roll_deg: float | None = None
    pitch_deg: float | None = None
    yaw_deg: float | None = None
    gimbal: bool = False
    yaw_from_course: bool = False
    takeoff_elevation_m: float | None = None
    start: str | None = None
    rate_hz: float = 2.0
    max_width_px: int = 1280
    rotation_tag: RotationTag | None = None
    mount: int | None = None
    mount_angles: MountAngles | None = None

    def __post_init__(self) -> None:
        for flag, value, low, high in (
            ("--roll", self.roll_deg, -180, 180),
            ("--pitch", self.pitch_deg, -90, 90),
            ("--yaw", self.yaw_deg, -360, 360),
            ("--takeoff-elevation", self.takeoff_elevation_m, -500, 9000),
            ("--rate", self.rate_hz, 0.01, 240),
            ("--width", self.max_width_px, 64, math.inf),
        ):
            if value is not None and not low <= value <= high:
                raise InputError(flag, f"{value:g} is outside {low:g} to {high:g}", "Correct it")
        if self.pitch_deg is not None and self.pitch_deg > 0:
            raise InputError(
                "--pitch",
                f"{self.pitch_deg:g} points the camera at the sky",
                "Down is negative: -90 is straight down",
            )
        if self.camera_file and self.fov_deg is not None:
            raise InputError("--fov", "describes the lens, as --camera does", "Give one of them")
        if self.pitch_deg is not None and (self.mount, self.mount_angles) != (None, None):
            raise InputError(
                "--pitch",
                "replaces the angles of the log's mount",
                "Leave it out, or --mount and --mount-angles",
            )
        if self.yaw_from_course and self.yaw_deg is not None:
            raise InputError("--yaw", "contradicts --yaw-from-course", "Give one of them")
