"""Rendered frames with what the autopilot said and what was true."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.footprint import ground_windows
from onloc_edge.geometry.plane import Grid
from onloc_edge.observation import Observation
from onloc_edge.simulation.conditions import Conditions
from onloc_edge.simulation.renderer import RollingShutter, render
from onloc_edge.simulation.route import STEP_S, Route
from onloc_edge.simulation.scene import Scene
from onloc_edge.simulation.sensors import SensorErrors, SimulatedAutopilot, SimulatedGyro

# The aircraft follows the terrain as averaged over this long.
_TERRAIN_SMOOTHING_S = 3.0
# Periods of the sway in roll and pitch; they share no small multiple, so it never repeats.
_SWAY_PERIODS_S = np.array([3.7, 5.3])
_PLACEMENT_TRIES = 1000
_USUAL_ERRORS = SensorErrors()


@dataclass(frozen=True, eq=False)
class Shot:
    """A frame and its observation. The rest is the truth at its timestamp, on the scene's plane."""

    frame_bgr: np.ndarray
    observation: Observation
    camera_ned_m: np.ndarray
    ned_from_camera: np.ndarray
    velocity_ned_mps: np.ndarray
    lat_deg: float
    lon_deg: float


@dataclass(frozen=True, eq=False)
class SimulatedFlight:
    """Iterate for `Shot`s. The camera faces along the route, from `height_m` over the terrain."""

    scene: Scene
    camera: Camera
    route: Route
    height_m: float = 120.0
    off_nadir_deg: float = 45.0
    rate_hz: float = 1.0
    roll_deg: float = 0.0
    # The amplitude of real rocking in roll and pitch, which the autopilot reports.
    sway_deg: float = 1.5
    errors: SensorErrors = field(default_factory=SensorErrors)
    conditions: Conditions = field(default_factory=Conditions)
    seed: int = 0
    # Other conditions from one time until another, such as a bank of cloud.
    spell: tuple[float, float, Conditions] | None = None

    @property
    def takeoff_elevation_m(self) -> float:
        """The ground under the start of the route."""
        return self.scene.ground_m(*self.route.ne_m[0])

    def __len__(self) -> int:
        return math.floor(self.route.duration_s * self.rate_hz + 1e-6) + 1

    def __iter__(self) -> Iterator[Shot]:
        scene, errors = self.scene, self.errors
        sensor_rng, timing_rng, image_rng, gyro_rng = (
            np.random.default_rng([self.seed, stream]) for stream in range(4)
        )
        sensors = SimulatedAutopilot(scene.plane, self.takeoff_elevation_m, errors, sensor_rng)
        gyro = SimulatedGyro(errors, gyro_rng)
        camera, track = sensors.real_camera(self.camera), self._track()
        for index in range(len(self)):
            stamp_s = index / self.rate_hz
            exposure_s = (
                stamp_s - (errors.planted.delay_s or 0) + timing_rng.normal(0, errors.jitter_s)
            )
            shutter = RollingShutter(errors.readout_s, *self._rates(track, exposure_s))
            exposed = self._pose(track, exposure_s)
            ned_m, ned_from_camera = self._pose(track, stamp_s)
            velocity_ned_mps, rates_ned_rps = self._rates(track, stamp_s)
            observation = sensors.observe(stamp_s, ned_m, ned_from_camera)
            conditions = self.conditions
            if self.spell and self.spell[0] <= stamp_s < self.spell[1]:
                conditions = self.spell[2]
            yield Shot(
                render(scene, camera, *exposed, conditions, image_rng, shutter),
                gyro.with_rates(observation, ned_from_camera.T @ rates_ned_rps),
                ned_m,
                ned_from_camera,
                velocity_ned_mps,
                *sensors.true_geodetic(ned_m),
            )

    def _rates(self, track: np.ndarray, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Velocity and angular velocity, both north-east-down."""
        before, after = (self._pose(track, time_s + side * STEP_S / 2) for side in (-1, 1))
        turn_rad = Rotation.from_matrix(after[1] @ before[1].T).as_rotvec()
        return (after[0] - before[0]) / STEP_S, turn_rad / STEP_S

    def _track(self) -> np.ndarray:
        """(N, 4) north, east, down and course."""
        ne_m, terrain = self.route.ne_m, self.scene.terrain
        ground_m = terrain.elevation_m(ne_m).astype(float) if terrain else np.zeros(len(ne_m))
        ground_m = gaussian_filter1d(ground_m, _TERRAIN_SMOOTHING_S / STEP_S, mode="nearest")
        altitude_m = ground_m + self.height_m + self.route.climbed_m
        return np.column_stack([ne_m, -altitude_m, self.route.course_deg])

    def _pose(self, track: np.ndarray, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Interpolated along the track, which carries straight on past its ends."""
        index = int(np.clip(time_s / STEP_S, 0, len(track) - 2))
        state = track[index] + (track[index + 1] - track[index]) * (time_s / STEP_S - index)
        roll_deg, pitch_deg = self.sway_deg * np.sin(2 * np.pi * time_s / _SWAY_PERIODS_S)
        ned_from_body = rotation_from_angles(roll_deg, pitch_deg, state[3])
        body_from_camera = rotation_from_angles(self.roll_deg, self.off_nadir_deg - 90, 0)
        return state[:3], ned_from_body @ body_from_camera


def scattered_shots(
    scene: Scene,
    camera: Camera,
    count: int,
    height_m: float,
    off_nadir_deg: float,
    errors: SensorErrors = _USUAL_ERRORS,
    conditions: Conditions | None = None,
    max_roll_deg: float = 5.0,
    seed: int = 0,
    within: Scene | None = None,
) -> Iterator[Shot]:
    """Unrelated frames for cold starts, from random places and headings, on random days.

    The point under the camera and the nearest 200 m of ground in view are both on the map, or on
    the part of it that `within` maps. Take-off is the ground at the scene's centre.
    """
    rng = np.random.default_rng(seed)
    takeoff_m = scene.ground_m(*scene.grid.centre_ne_m)
    sensors = SimulatedAutopilot(scene.plane, takeoff_m, replace(errors, correlation_s=0.0), rng)
    camera = sensors.real_camera(camera)
    for index in range(count):
        ned_from_camera = rotation_from_angles(
            rng.uniform(-max_roll_deg, max_roll_deg), off_nadir_deg - 90, rng.uniform(0, 360)
        )
        north_m, east_m = _place(within or scene, camera, ned_from_camera, height_m, rng)
        ned_m = np.array([north_m, east_m, -scene.ground_m(north_m, east_m) - height_m])
        yield Shot(
            render(
                scene, camera, ned_m, ned_from_camera, conditions or Conditions.random(rng), rng
            ),
            sensors.observe(float(index), ned_m, ned_from_camera),
            ned_m,
            ned_from_camera,
            np.zeros(3),
            *sensors.true_geodetic(ned_m),
        )


def _place(
    scene: Scene,
    camera: Camera,
    ned_from_camera: np.ndarray,
    height_m: float,
    rng: np.random.Generator,
) -> np.ndarray:
    windows = ground_windows(camera, ned_from_camera, height_m)
    squares = [(0.0, 0.0, 1.0), *((w.centre_north_m, w.centre_east_m, w.side_m) for w in windows)]
    grid = scene.grid
    for _ in range(_PLACEMENT_TRIES):
        ne_m = grid.ne_from_pixels(rng.uniform(0, (grid.cols, grid.rows)))
        if all(
            scene.mapped(Grid.around(ne_m[0] + north_m, ne_m[1] + east_m, side_m / 8, 8, 8)).all()
            for north_m, east_m, side_m in squares
        ):
            return ne_m
    raise ValueError("the scene is too small to hold both the camera and the ground that it sees")
