"""What the aircraft's sensors say of a frame."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Observation:
    """The camera's attitude and height at the exposure. It never holds a position."""

    time_s: float
    rel_alt_m: float
    roll_deg: float
    pitch_deg: float
    yaw_deg: float | None = None
    alt_m: float | None = None
    agl_m: float | None = None
    tilt_sigma_deg: float | None = None
    yaw_sigma_deg: float | None = None
    # When absent, it is taken from the change of attitude between frames.
    angular_rate_dps: float | None = None
    # Gyro rates at the exposure, about the camera's own forward, right and down axes.
    roll_rate_dps: float | None = None
    pitch_rate_dps: float | None = None
    yaw_rate_dps: float | None = None
    # Only on the first frame after the camera was opened again: how far behind it had been, unless
    # the frame's time allows for that. It may still be.
    backlog_s: float | None = None
