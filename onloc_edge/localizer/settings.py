"""The settings that users may want to change. Thresholds of the method sit beside their code."""

from pydantic import Field

from onloc_edge.settings import Settings


class StartHint(Settings):
    """A rough start position. It narrows the first search and never enters a fix."""

    lat_deg: float = Field(ge=-90, le=90)
    lon_deg: float = Field(ge=-180, le=180)
    radius_m: float = Field(default=500.0, gt=0)


class Rig(Settings):
    """What a calibration was measured with. A part that is None is unknown, and binds nothing."""

    mount: str | None = None
    # From the lens's axis to the picture's left, right, top and bottom.
    lens_deg: tuple[float, ...] | None = Field(default=None, min_length=4, max_length=4)
    # The source and its mode, with no secret.
    camera: str | None = None


class Calibration(Settings):
    """Corrections that `calibrate mount` measures."""

    # The real camera is the stated one turned by these, about its own forward-right-down axes.
    roll_deg: float = Field(default=0.0, ge=-30, le=30)
    pitch_deg: float = Field(default=0.0, ge=-30, le=30)
    yaw_deg: float = Field(default=0.0, ge=-30, le=30)
    # A frame was exposed this long before its timestamp. None means not yet measured.
    delay_s: float | None = Field(default=None, ge=-2, le=2)
    focal_scale: float = Field(default=1.0, ge=0.5, le=2)
    measured_with: Rig | None = None


class LocalizerSettings(Settings):
    """How far the inputs are trusted, and how long odometry may stand in for the map."""

    # Web imagery is commonly this far from the truth; survey orthophotos are within a metre.
    map_sigma_m: float = Field(default=5.0, ge=0)
    # For frames that state none: an autopilot's attitude, with a calibrated mount.
    tilt_sigma_deg: float = Field(default=0.6, gt=0)
    yaw_sigma_deg: float = Field(default=4.0, gt=0)
    # The relative error of the lens file's focal length, where it is known to be poor.
    focal_sigma: float = Field(default=0.0, ge=0, le=0.5)
    # Timestamp jitter and the readout of a rolling shutter, together.
    timing_sigma_s: float = Field(default=0.02, ge=0)
    # Faster than most survey aircraft; a larger jump between fixes is a false match.
    max_speed_mps: float = Field(default=50.0, gt=0)
    # Past this, three sigmas reach the 50 m at which a position counts as false.
    max_sigma_m: float = Field(default=15.0, gt=0)
    odometry_max_s: float = Field(default=30.0, ge=0)
    # Too low to match the map, the limit must cover a landing: 20 m at 0.5 m/s, with a pause.
    low_odometry_max_s: float = Field(default=90.0, ge=0)
    odometry_max_sigma_m: float = Field(default=15.0, gt=0)
    start: StartHint | None = None
    calibration: Calibration = Calibration()
