"""What an autopilot reports of a true pose."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from onloc_edge.geometry.attitude import angles_from_rotation, rotation_from_angles
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.plane import LocalPlane
from onloc_edge.localizer.settings import Calibration
from onloc_edge.observation import Observation


@dataclass(frozen=True)
class SensorErrors:
    """The flaws of a simulated aircraft. Sigmas are per axis."""

    tilt_sigma_deg: float = 0.5
    yaw_sigma_deg: float = 2.0
    height_sigma_m: float = 3.0
    # An attitude filter and a barometer wander; they do not jump. Zero makes the noise white.
    correlation_s: float = 10.0
    yaw_known: bool = True
    yaw_bias_deg: float = 0.0
    height_bias_m: float = 0.0
    # Errors of mount, delay, focal length and map, given as the calibration that undoes them.
    planted: Calibration = field(default_factory=Calibration)
    # One sigma of the time between a frame's timestamp and its exposure.
    jitter_s: float = 0.0
    # From the top row to the bottom one; zero is a global shutter.
    readout_s: float = 0.0


PERFECT_SENSORS = SensorErrors(tilt_sigma_deg=0.0, yaw_sigma_deg=0.0, height_sigma_m=0.0)


@dataclass
class Sensors:
    """Reports poses with errors that carry over from one call to the next."""

    plane: LocalPlane
    takeoff_elevation_m: float
    errors: SensorErrors
    rng: np.random.Generator
    _last_s: float = field(default=-math.inf, init=False)
    _noise: np.ndarray = field(default_factory=lambda: np.zeros(4), init=False)

    def real_camera(self, stated: Camera) -> Camera:
        """The lens that takes the pictures."""
        scale = self.errors.planted.focal_scale
        return replace(stated, fx_px=stated.fx_px * scale, fy_px=stated.fy_px * scale)

    def true_geodetic(self, camera_ned_m: np.ndarray) -> tuple[float, float]:
        """The latitude and longitude of a place on the scene, which may be shifted from them."""
        planted = self.errors.planted
        return self.plane.geodetic_from_ne(
            camera_ned_m[0] - planted.map_offset_north_m,
            camera_ned_m[1] - planted.map_offset_east_m,
        )

    def observe(
        self, time_s: float, camera_ned_m: np.ndarray, ned_from_camera: np.ndarray
    ) -> Observation:
        """The report of a pose on the plane, with yaw from true north."""
        errors = self.errors
        kept = (
            math.exp((self._last_s - time_s) / errors.correlation_s) if errors.correlation_s else 0
        )
        self._noise = kept * self._noise + math.sqrt(1 - kept**2) * self.rng.standard_normal(4)
        self._last_s = time_s

        tilt = Rotation.from_rotvec([*self._noise[:2] * errors.tilt_sigma_deg, 0], degrees=True)
        planted = errors.planted
        stated_from_real = rotation_from_angles(
            planted.roll_deg, planted.pitch_deg, planted.yaw_deg
        )
        stated = tilt.as_matrix() @ ned_from_camera @ stated_from_real.T
        roll_deg, pitch_deg, yaw_deg = angles_from_rotation(stated)
        yaw_deg += self.plane.convergence_deg(*camera_ned_m[:2])
        yaw_deg += errors.yaw_bias_deg + errors.yaw_sigma_deg * float(self._noise[2])
        alt_m = float(
            errors.height_bias_m + errors.height_sigma_m * self._noise[3] - camera_ned_m[2]
        )
        return Observation(
            time_s=time_s,
            rel_alt_m=alt_m - self.takeoff_elevation_m,
            roll_deg=roll_deg,
            pitch_deg=pitch_deg,
            yaw_deg=yaw_deg % 360 if errors.yaw_known else None,
            alt_m=alt_m,
        )
