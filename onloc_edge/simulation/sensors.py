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
    # Errors of mount, delay and focal length, given as the calibration that undoes them.
    planted: Calibration = field(default_factory=Calibration)
    # The scene shows things this far from where they are.
    map_offset_ne_m: tuple[float, float] = (0.0, 0.0)
    # One sigma of the time between a frame's timestamp and its exposure.
    jitter_s: float = 0.0
    # From the top row to the bottom one; zero is a global shutter.
    readout_s: float = 0.0
    # Body rates: the vibration that an autopilot's filter lets through, and the constant bias that
    # its attitude filter has not yet removed.
    rates_known: bool = True
    gyro_sigma_dps: float = 0.3
    gyro_bias_sigma_dps: float = 0.1

    @property
    def stated_from_real(self) -> np.ndarray:
        """The (3, 3) error of the camera's mount."""
        planted = self.planted
        return rotation_from_angles(planted.roll_deg, planted.pitch_deg, planted.yaw_deg)


PERFECT_SENSORS = SensorErrors(
    tilt_sigma_deg=0.0,
    yaw_sigma_deg=0.0,
    height_sigma_m=0.0,
    gyro_sigma_dps=0.0,
    gyro_bias_sigma_dps=0.0,
)


class SimulatedGyro:
    """Adds body rates to observations, with a bias that lasts the flight."""

    def __init__(self, errors: SensorErrors, rng: np.random.Generator) -> None:
        self._errors, self._rng = errors, rng
        self._bias_dps = rng.normal(0, errors.gyro_bias_sigma_dps, 3)

    def with_rates(self, observation: Observation, rates_camera_rps: np.ndarray) -> Observation:
        """The report of the real camera's (3,) rates, about the axes of the stated one."""
        if not self._errors.rates_known:
            return observation
        rates_dps = np.degrees(self._errors.stated_from_real @ rates_camera_rps) + self._bias_dps
        roll, pitch, yaw = self._rng.normal(rates_dps, self._errors.gyro_sigma_dps).tolist()
        return replace(observation, roll_rate_dps=roll, pitch_rate_dps=pitch, yaw_rate_dps=yaw)


@dataclass
class SimulatedAutopilot:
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
        return self.plane.geodetic_from_ne(*(camera_ned_m[:2] - self.errors.map_offset_ne_m))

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
        stated = tilt.as_matrix() @ ned_from_camera @ errors.stated_from_real.T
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
