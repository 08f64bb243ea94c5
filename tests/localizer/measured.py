"""A true flight over level ground, and what the estimator is told of it. There are no pictures."""

import math
from dataclasses import dataclass

import numpy as np

from onloc_edge.geometry.attitude import (
    rotation_about_down,
    rotation_from_angles,
    rotation_from_vector,
    vector_between_rad,
)
from onloc_edge.geometry.plane import LocalPlane
from onloc_edge.localizer.estimator import state as at
from onloc_edge.localizer.estimator.estimator import Estimator
from onloc_edge.localizer.measurement import Correspondences, ground_tracks
from onloc_edge.localizer.odometry.motion import Lens, MeanVelocity, Motion
from onloc_edge.localizer.odometry.structure import Step
from onloc_edge.localizer.pose import Pose, view_centre_ne_m
from onloc_edge.localizer.sensors import Reading
from onloc_edge.localizer.settings import LocalizerSettings
from tests.localizer.world import CAMERA

PLANE, SETTINGS = LocalPlane(40, -35), LocalizerSettings(map_sigma_m=0)
HALF_VIEW = np.array([CAMERA.cx_px, CAMERA.cy_px]) / CAMERA.fx_px
PEAK_SIGMA_M, ROOF_SIGMA_M = 0.7, 3.0


@dataclass(frozen=True)
class Course:
    """A camera that is carried round a circle, or along a line, and rocks as it goes."""

    speed_mps: float = 12.0
    turn_dps: float = 6.0
    pitch_deg: float = -45.0
    sway_deg: float = 1.0
    height_m: float = 100.0

    def pose(self, time_s):
        turn_rad = math.radians(self.turn_dps * time_s)
        chord_m = self.speed_mps * time_s * np.sinc(turn_rad / 2 / np.pi)
        ned_m = [chord_m * math.cos(turn_rad / 2), chord_m * math.sin(turn_rad / 2), -self.height_m]
        sway_deg = self.sway_deg * np.sin(time_s / np.array([0.6, 0.9]))
        body = rotation_from_angles(*sway_deg, self.turn_dps * time_s)
        attitude = body @ rotation_from_angles(0, self.pitch_deg, 0)
        return Pose(np.array(ned_m), attitude, None, np.zeros(2))


class Autopilot:
    """Errors of the default sigmas, of which part stays, part wanders and part is white."""

    # About north, east and down in degrees, and of the height in metres.
    _WANDER, _WHITE = np.array([0.48, 0.48, 2.8, 2.0]), np.array([0.12, 0.12, 1.4, 0.2])

    def __init__(self, rng, fault_deg=None):
        self._rng, self._fault_deg = rng, fault_deg or (lambda time_s: np.zeros(3))
        self._mount = rotation_from_vector(np.radians(rng.normal(0, 0.33, 3)))
        self._compass_deg, self._wander, self._time_s = rng.normal(0, 2.4), np.zeros(4), -math.inf

    def read(self, time_s, pose):
        kept, self._time_s = math.exp((self._time_s - time_s) / 10), time_s
        self._wander = self._rng.normal(kept * self._wander, math.sqrt(1 - kept**2) * self._WANDER)
        errors = self._rng.normal(self._wander, self._WHITE)
        errors[:3] += self._fault_deg(time_s)
        tilt = rotation_from_vector(np.radians([*errors[:2], 0]))
        compass = rotation_about_down(errors[2] + self._compass_deg)
        stated = compass @ tilt @ pose.ned_from_camera @ self._mount
        sigmas_deg = SETTINGS.tilt_sigma_deg, SETTINGS.yaw_sigma_deg
        return Reading(time_s, stated, True, *sigmas_deg, pose.height_m + errors[3])


class Odometry:
    """Steps from key frames, in a unit that is some percent from a metre and creeps."""

    # Of the travel in metres and of the turn in radians, as 100 corners give them from 100 m.
    _SIGMAS = np.array([0.05] * 3 + [4e-4] * 3)
    _KEY_TRAVEL_M = 9.0

    def __init__(self, rng, first, roof_m=0.0):
        """Every corner stands on or above `roof_m`, which the unit takes for the ground."""
        self._rng, self._roof_m = rng, roof_m
        self._unit_m = math.exp(rng.normal(0, 0.06)) * (1 - roof_m / first.height_m)
        self._key, self._last, self._last_travel = None, first, np.zeros(3)

    def measure(self, pose, interval_s):
        rng, last, is_first = self._rng, self._last, self._key is None
        is_key_new = is_first or np.linalg.norm(self._last_travel) > self._KEY_TRAVEL_M
        if is_key_new:
            self._key, self._last_travel = last, np.zeros(3)
            self._unit_m *= math.exp(rng.normal(0, 0.002))
        key, errors = self._key, rng.normal(0, self._SIGMAS)
        travel_m = (pose.camera_ned_m - key.camera_ned_m) @ key.ned_from_camera + errors[:3]
        turn = key.ned_from_camera.T @ pose.ned_from_camera @ rotation_from_vector(errors[3:])
        covariance = np.diag(np.square(self._SIGMAS / ([self._unit_m] * 3 + [1] * 3)))
        velocity = MeanVelocity(
            (travel_m - self._last_travel) @ turn / interval_s / self._unit_m,
            2 * covariance[:3, :3] / interval_s**2,
            interval_s,
        )
        self._last, self._last_travel = pose, travel_m

        rays = np.column_stack([np.ones(40), rng.uniform(-HALF_VIEW, HALF_VIEW, (40, 2))])
        drops_m = pose.height_m - self._roof_m - rng.uniform(0, 10, 40) * (rng.random(40) < 0.4)
        depths = drops_m / (rays @ pose.ned_from_camera[2]) * rng.normal(1, 0.01, 40)
        return Motion(
            Step(travel_m / self._unit_m, turn),
            covariance,
            velocity,
            0.0,
            rays * depths[:, None] / self._unit_m,
            np.full(40, 0.1 if is_first else 0.01),
            Lens(0.0, 0.0, 0.0, 0.0, 0.02**2),
            is_key_new,
            0.002**2,
            last.height_m if is_first else None,
        )


class Landmarks:
    """Things that the map shows. Each is off its place by the same amount whenever it is seen."""

    def __init__(self, rng):
        axis_m = np.arange(-600, 600, 22.0)
        ne_m = rng.normal(np.dstack(np.meshgrid(axis_m, axis_m)).reshape(-1, 2), 4)
        self._rng, self._true_ned_m = rng, np.c_[ne_m, rng.normal(0, ROOF_SIGMA_M, len(ne_m))]
        # The map's warp: about 0.7 m each way, in waves that are a few views long.
        waves = np.sin(ne_m @ rng.normal(0, 1 / 150, (2, 8)) + rng.uniform(0, 7, 8))
        self._map_ne_m = rng.normal(ne_m + waves @ rng.normal(0, 0.35, (8, 2)), PEAK_SIGMA_M)

    def match(self, pose, near):
        """What a camera at `pose` shows, to be linearised at `near`."""
        rays = (self._true_ned_m - pose.camera_ned_m) @ pose.ned_from_camera
        seen = (np.abs(rays[:, 1:]) < HALF_VIEW * rays[:, :1]).all(axis=1)
        lean_m = ROOF_SIGMA_M * ground_tracks(near, rays[seen])
        covariance_m2 = PEAK_SIGMA_M**2 * np.eye(2) + lean_m[:, :, None] * lean_m[:, None, :]
        map_ne_m = self._rng.normal(self._map_ne_m[seen], 0.1)
        whiten = np.linalg.inv(np.linalg.cholesky(covariance_m2))
        return Correspondences(near, rays[seen], map_ne_m, whiten)


class Run:
    """An estimator that is placed by its first frame. `fault_deg(time_s)` spoils the attitude."""

    def __init__(self, course, seed, rate_hz=3.0, fault_deg=None):
        sensors, tracks, ground = np.random.default_rng(seed).spawn(3)
        self.course, self.interval_s, self.time_s = course, 1 / rate_hz, 0.0
        self.truth = course.pose(0.0)
        self._autopilot, self._odometry = (
            Autopilot(sensors, fault_deg),
            Odometry(tracks, self.truth),
        )
        self.landmarks = Landmarks(ground)
        self.estimator = Estimator(CAMERA, SETTINGS, self._autopilot.read(0.0, self.truth), PLANE)

    def place(self):
        pivot_ne_m = view_centre_ne_m(CAMERA, self.truth)
        found = Pose(self.truth.camera_ned_m, self.truth.ned_from_camera, None, pivot_ne_m)
        self.estimator.place(self.landmarks.match(self.truth, found))
        return self

    def lose_track(self, roof_m):
        """Coast through one frame, after which odometry starts again and sees only roofs."""
        self.estimator.advance(self.measure()[0], None, rate_dps=0.0)
        self._odometry = Odometry(self._odometry._rng, self.truth, roof_m)

    def measure(self):
        """Fly on to the next frame, and return its reading and motion."""
        self.time_s += self.interval_s
        before, self.truth = self.truth, self.course.pose(self.time_s)
        self.velocity_ne_mps = (self.truth.camera_ned_m - before.camera_ned_m)[:2] / self.interval_s
        self.motion = self._odometry.measure(self.truth, self.interval_s)
        return self._autopilot.read(self.time_s, self.truth), self.motion

    def frames(self, duration_s, matched=lambda matches: matches):
        """Yields itself after each frame. `matched` may change a view's matches, or drop them."""
        for _ in range(round(duration_s / self.interval_s)):
            self.estimator.advance(*self.measure(), rate_dps=0.0)
            near = self.estimator.predict_match().pose
            if matches := matched(self.landmarks.match(self.truth, near)):
                self.estimator.see_map(matches)
            yield self

    def position_error(self):
        """(2,) metres, and the covariance that is claimed for them."""
        estimator = self.estimator
        return estimator.position_ne_m - self.truth.camera_ned_m[:2], estimator.covariance_ne_m2

    def velocity_error(self):
        """(2,) m/s, and their covariance."""
        ne_mps, covariance = self.estimator.velocity_ne(self.motion)
        return ne_mps - self.velocity_ne_mps, covariance

    def attitude_error(self):
        """(3,) radians, and their covariance."""
        state = self.estimator.state
        error_rad = vector_between_rad(self.truth.ned_from_camera, state.ned_from_camera)
        return error_rad, state.covariance(at.ATTITUDE)


def nees(error, covariance):
    """For each dimension, so that an honest covariance gives one on average."""
    return error @ np.linalg.solve(covariance, error) / len(error)
