"""What any log gives, in this project's units and conventions."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from onloc_edge.geometry.interpolation import blend_at

# The slowest logs run at 1 Hz; this bridges one lost sample.
MAX_GAP_S = 2.5
# About a video frame: a sample this near stands for the moment itself.
_NEAR_S = 0.04
# Four decimals of a degree are 11 m.
_COARSE_DECIMALS = 4
ALL_ZERO = "has gimbal angles that are all zero, so they were not recorded"


@dataclass(frozen=True, eq=False)
class Track:
    """(N, K) values at (N,) rising times. It knows nothing inside a gap or past its ends."""

    times_s: np.ndarray
    values: np.ndarray
    max_gap_s: float = MAX_GAP_S

    @classmethod
    def of(cls, samples: ArrayLike) -> "Track":
        """From rows of a time and its values, in any order. Rows with a NaN are left out."""
        rows = np.array(samples, dtype=float, ndmin=2)
        if not rows.size:
            return cls(np.empty(0), np.empty((0, 1)))
        rows = rows[np.isfinite(rows).all(axis=1)]
        times_s, firsts = np.unique(rows[:, 0], return_index=True)
        return cls(times_s, rows[firsts, 1:])

    def __len__(self) -> int:
        return len(self.times_s)

    def at(self, time_s: float) -> np.ndarray | None:
        """The (K,) values at a time, or None."""
        if blend := blend_at(self.times_s, time_s, self.max_gap_s):
            return blend.linear(self.values[blend.before], self.values[blend.after])
        after = int(np.searchsorted(self.times_s, time_s))
        for index in (after, after - 1):
            if 0 <= index < len(self) and abs(self.times_s[index] - time_s) <= _NEAR_S:
                return self.values[index]
        return None

    def along(self, times_s: np.ndarray) -> np.ndarray:
        """(N, K) values at (N,) times, NaN where there are none."""
        unknown = np.full(self.values.shape[1], np.nan)
        rows = [unknown if (row := self.at(time_s)) is None else row for time_s in times_s]
        return np.array(rows).reshape(len(times_s), len(unknown))


def position_track(samples: ArrayLike) -> Track:
    """From rows of time, latitude and longitude. Longitudes run on across the antimeridian."""
    track = Track.of(samples)
    if not track:
        return track
    # A receiver with no fix reports 0, 0.
    real = track.values.any(axis=1) & (np.abs(track.values) <= [90, 180]).all(axis=1)
    return Track(track.times_s[real], np.unwrap(track.values[real], period=360, axis=0))


def is_coarse(position: Track) -> bool:
    """Whether a `position_track` was rounded to about 11 m."""
    rounded = position.values.round(_COARSE_DECIMALS)
    return len(position) > 1 and np.array_equal(position.values, rounded)


def attitude_track(samples: ArrayLike) -> Track:
    """From rows of time, roll, pitch and yaw in degrees, as quaternions that blend linearly."""
    track = Track.of(samples)
    if not track:
        return track
    attitudes = Rotation.from_euler("ZYX", track.values[:, ::-1], degrees=True)
    return quaternion_track(track.times_s, attitudes)


def quaternion_track(
    times_s: np.ndarray, attitudes: Rotation, max_gap_s: float = MAX_GAP_S
) -> Track:
    """An `attitude_track` of rotations at rising times."""
    quaternions = attitudes.as_quat()
    agreement = np.einsum("ij,ij->i", quaternions[:-1], quaternions[1:])
    quaternions[1:] *= np.cumprod(np.where(agreement < 0, -1.0, 1.0))[:, None]
    return Track(times_s, quaternions, max_gap_s)


def rotation_at(attitudes: Track, time_s: float) -> np.ndarray | None:
    """The (3, 3) `ned_from_frd` of an `attitude_track` at a time, or None."""
    quaternion = attitudes.at(time_s)
    return None if quaternion is None else Rotation.from_quat(quaternion).as_matrix()


def heading_track(samples: ArrayLike) -> Track:
    """From rows of time and true yaw, running on across north. Only zeros mean no record."""
    track = Track.of(samples)
    if not track.values.any():
        return _no_samples()
    return Track(track.times_s, np.unwrap(track.values, period=360, axis=0))


def _no_samples() -> Track:
    return Track.of([])


@dataclass(frozen=True, eq=False)
class Mount:
    """What a gimbal reported, and the airframe that carried it."""

    # (N, 5): time, roll, pitch, yaw, and 1 where that yaw is from north and not from the nose.
    reports: np.ndarray
    ned_from_body: Track
    # What it is, if its kind may count roll and pitch from the airframe and not the horizon.
    doubt: str | None = None


@dataclass
class Telemetry:
    """A log's tracks on its own clock. Any of them may be empty."""

    source: Path
    position: Track = field(default_factory=_no_samples)
    rel_alt_m: Track = field(default_factory=_no_samples)
    # Above sea level, from an autopilot.
    alt_m: Track = field(default_factory=_no_samples)
    # DJI's absolute altitude: barometric or ellipsoidal, so often tens of metres from sea level.
    unreferenced_alt_m: Track = field(default_factory=_no_samples)
    ned_from_body: Track = field(default_factory=_no_samples)
    # About the airframe's forward, right and down axes.
    body_rates_dps: Track = field(default_factory=_no_samples)
    # Where the nose points, from a drone whose gimbal follows it.
    heading_deg: Track = field(default_factory=_no_samples)
    # The camera's own attitude. Without `has_gimbal_yaw` its yaw is zero and means nothing.
    ned_from_gimbal: Track = field(default_factory=_no_samples)
    has_gimbal_yaw: bool = True
    # Gimbals, by number, whose reports still have to be joined with the airframe's attitude.
    mounts: dict[int, Mount] = field(default_factory=dict)
    # Why there are no gimbal angles, to follow the log's name in a message.
    gimbal_fault: str = "has no camera angles"
    # Subtitles and photo tags share the footage's clock; an autopilot's log does not.
    is_synchronised: bool = False
    # The Unix time at which the log's clock read zero.
    unix_offset_s: float | None = None
    # The 35 mm focal length, digital zoom included; without `states_focal`, that zoom alone.
    zoom: Track = field(default_factory=_no_samples)
    states_focal: bool = False
    # Why the stated focal length cannot be used, to follow the footage's name in a message.
    focal_fault: str | None = None
    notes: list[str] = field(default_factory=list)

    def set_gimbal(self, samples: ArrayLike) -> None:
        """Take rows of time, roll, pitch and true yaw, after `heading_deg` has been set."""
        rows = np.array(samples, dtype=float).reshape(-1, 4)
        tilts, yaws = Track.of(rows[:, :3]), Track.of(rows[:, ::3])
        if tilts and not (tilts.values.any() or yaws.values.any()):
            self.gimbal_fault = ALL_ZERO
            return
        # Some aircraft record the gimbal's pitch, and leave its yaw at zero or out.
        self.has_gimbal_yaw = bool(yaws.values.any() or (yaws and not self.heading_deg))
        if not self.has_gimbal_yaw:
            rows[:, 3] = 0
        self.ned_from_gimbal = attitude_track(rows)
