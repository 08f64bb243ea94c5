"""The believed estimate in a user's terms: true north, the map's offset, and the limits."""

import math

import numpy as np

from onloc_edge.geometry.attitude import rotation_about_down, rotation_from_angles, turn_between_deg
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.plane import LocalPlane
from onloc_edge.localizer.estimator.estimator import Estimator
from onloc_edge.localizer.integrity.contest import Contest
from onloc_edge.localizer.matching.register import Registration
from onloc_edge.localizer.odometry.motion import Motion
from onloc_edge.localizer.pose import view_centre_ne_m
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.localizer.verdict import Match, Position, Velocity, worst_sigma
from onloc_edge.observation import Observation


def position(
    contest: Contest, plane: LocalPlane, settings: LocalizerSettings, rate_dps: float
) -> Position:
    """With what an uncertain exposure time does to a moving, turning camera."""
    estimator, pose = contest.believed.estimator, contest.believed.estimator.pose
    sweep_mps = math.radians(rate_dps) * np.linalg.norm(pose.rays_to(pose.pivot_ne_m))
    late_m = math.hypot(sweep_mps, estimator.speed_mps) * settings.timing_sigma_s
    # The estimate is on the map. One that comes from a surveyed point is off the map by the map's
    # offset, and not off the truth.
    offset_m2 = settings.map_sigma_m**2 * (1 if contest.is_on_map else -1)
    turn = _true_from_plane(estimator)
    covariance = turn @ estimator.covariance_ne_m2 @ turn.T + (late_m**2 + offset_m2) * np.eye(2)
    true_ne_m = estimator.position_ne_m - map_offset_ne_m(settings)
    return Position(*plane.geodetic_from_ne(*true_ne_m), covariance)


def velocity(estimator: Estimator, motion: Motion, settings: LocalizerSettings) -> Velocity:
    """With what the error of two timestamps does to the interval between them."""
    ne_mps, covariance = estimator.velocity_ne(motion)
    interval_s = motion.velocity.interval_s
    late_mps = np.linalg.norm(ne_mps) * settings.timing_sigma_s / interval_s / 2
    north_mps, east_mps = (_true_from_plane(estimator) @ ne_mps).tolist()
    return Velocity(north_mps, east_mps, math.hypot(worst_sigma(covariance), late_mps), interval_s)


def match(found: Registration, estimator: Estimator, camera: Camera, seen: Observation) -> Match:
    """The matches behind a fix."""
    pose, matches = found.pose, found.correspondences
    # Taken at the stated roll and pitch: straight down, roll and yaw are otherwise one angle.
    facing_north = rotation_from_angles(seen.roll_deg, seen.pitch_deg, 0.0)
    yaw_deg = turn_between_deg(facing_north, pose.ned_from_camera) + estimator.convergence_deg
    return Match(
        camera_ned_m=pose.camera_ned_m,
        ned_from_camera=pose.ned_from_camera,
        yaw_deg=yaw_deg % 360.0,
        height_agl_m=pose.height_m,
        view_centre_ne_m=view_centre_ne_m(camera, pose),
        pixels_xy=camera.pixels_from_rays(matches.rays_camera[found.inliers])[0],
        ground_ned_m=pose.ground_ned_m(matches.map_ne_m[found.inliers]),
        score=found.log_likelihood_ratio,
        candidate_rank=found.candidate_rank,
    )


def map_offset_ne_m(settings: LocalizerSettings) -> np.ndarray:
    """(2,) where the map shows things, from where they are."""
    known = settings.calibration
    return np.array([known.map_offset_north_m, known.map_offset_east_m])


def _true_from_plane(estimator: Estimator) -> np.ndarray:
    return rotation_about_down(estimator.convergence_deg)[:2, :2]
