"""The believed estimate in a user's terms: true north, the map's offset, and the limits."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onloc_edge.area.area import Area
from onloc_edge.geometry.attitude import angles_from_rotation, rotation_about_down, turn_between_deg
from onloc_edge.localizer.estimator.estimator import Estimator
from onloc_edge.localizer.estimator.faults import unsettled_focal
from onloc_edge.localizer.integrity.contest import Contest
from onloc_edge.localizer.integrity.jitter import Jitter
from onloc_edge.localizer.matching.register import Registration
from onloc_edge.localizer.odometry.motion import Motion
from onloc_edge.localizer.pose import view_centre_ne_m
from onloc_edge.localizer.sensors import stated_attitude
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.localizer.unseen import UNSEEN_ACCELERATION_MPS2, unseen_travel_m
from onloc_edge.localizer.verdict import (
    Found,
    Gate,
    Match,
    Position,
    Status,
    Velocity,
    Verdict,
    worst_sigma,
)
from onloc_edge.observation import Observation

# A position is a fix for this long after a match.
_FIX_S = 0.5
# Until the frames show more, this share of the timing error is new in each of them.
_JITTER_SHARE = 0.35
# Should the other side of a seam be the right one, the position is out by this many sigmas.
_SEAM_SIGMAS = 3.4
# Nearer to straight down, roll and yaw are much the same turn.
_NADIR_PITCH_DEG = -70.0


class Output:
    """Gives the verdicts of one flight."""

    def __init__(self, area: Area, settings: LocalizerSettings) -> None:
        self._area, self._settings = area, settings
        self._jitter = Jitter()

    def verdict(
        self,
        refused: Verdict,
        contest: Contest,
        motion: Motion | None,
        seen: Observation,
        rate_dps: float,
        delay_s: float,
        lens_doubts_ne_m: Sequence[np.ndarray],
    ) -> Verdict:
        """A position if one may be given, or else `refused`, which says why the map gave none.

        Each of `lens_doubts_ne_m`, (2,), is one sigma towards where another lens puts the camera.
        """
        believed, limits, ratios = contest.believed, self._settings, refused.test_ratios
        velocity = self._velocity(believed.estimator, motion, delay_s) if motion else None
        # Until there is a place, a missing tilt or height is a guess, and so is the speed.
        if not (believed.estimator.reading.is_whole or contest.is_placed):
            velocity = None
        refused = replace(refused, velocity=velocity)
        is_measured = velocity is not None or believed.match is not None
        if not contest.is_placed or contest.is_contradicted or not is_measured:
            return refused

        position = self._position(contest, rate_dps, delay_s, lens_doubts_ne_m)
        found = _found(believed.estimator)
        age_s = believed.estimator.reading.time_s - contest.known_s
        if contest.is_on_map and age_s <= _FIX_S:
            ratios[Gate.SIGMA] = position.sigma_m / limits.max_sigma_m
            if not ratios[Gate.SIGMA] <= 1:
                return replace(refused, status=Status.TOO_UNCERTAIN)
            # Nothing speaks against this lens, so it must not cost a fix.
            position = _with_unproven_lens(position, believed.estimator, limits.max_sigma_m)
            match = (
                self._match(believed.match, believed.estimator, seen) if believed.match else None
            )
            return replace(refused, status=Status.FIX, position=position, match=match, found=found)
        position = _with_unproven_lens(position, believed.estimator, math.inf)
        ratios[Gate.SIGMA] = position.sigma_m / limits.odometry_max_sigma_m
        ratios[Gate.FIX_AGE] = age_s / max(contest.odometry_max_s, _FIX_S)
        if not ratios[Gate.SIGMA] <= 1 or age_s > contest.odometry_max_s:
            return refused
        return replace(
            refused, status=Status.ODOMETRY, position=position, refusal=refused.status, found=found
        )

    def carried(self, solved: Verdict, contest: Contest, time_s: float) -> Verdict | None:
        """The last verdict moved on along its velocity, unless it would no longer hold by then."""
        ahead_s, velocity, position = time_s - solved.time_s, solved.velocity, solved.position
        age_s = contest.believed.estimator.reading.time_s + ahead_s - contest.known_s
        lasts_s = _FIX_S if solved.status is Status.FIX else contest.odometry_max_s
        if velocity is None or (position and age_s > lasts_s):
            return None
        if position:
            plane, ne_mps = self._area.plane, contest.believed.estimator.last_velocity_ne_mps
            ne_m = plane.ne_from_geodetic(position.lat_deg, position.lon_deg) + ne_mps * ahead_s
            strayed_m2 = (velocity.sigma_mps * ahead_s) ** 2 * np.eye(2)
            covariance = position.covariance_ne_m2 + strayed_m2
            position = Position(*plane.geodetic_from_ne(*ne_m), covariance)
        velocity = replace(velocity, interval_s=velocity.interval_s + 2 * ahead_s)
        return replace(
            solved, time_s=time_s, position=position, velocity=velocity, match=None, is_carried=True
        )

    def _position(
        self,
        contest: Contest,
        rate_dps: float,
        delay_s: float,
        lens_doubts_ne_m: Sequence[np.ndarray],
    ) -> Position:
        """At the timestamp, with what an uncertain exposure does to a moving, turning camera."""
        estimator, pose = contest.believed.estimator, contest.believed.estimator.pose
        sweep_mps = math.radians(rate_dps) * np.linalg.norm(pose.rays_to(pose.pivot_ne_m))
        late_m = math.hypot(sweep_mps, estimator.speed_mps) * self._settings.timing_sigma_s
        # The estimate is on the map. One that comes from a surveyed point is off the map by the
        # map's offset, and not off the truth.
        offset_m2 = self._settings.map_sigma_m**2 * (1 if contest.is_on_map else -1)
        turn = _true_from_plane(estimator)
        ne_mps, delay_sigma_s = estimator.last_velocity_ne_mps, estimator.reading.delay_sigma_s
        round_m2 = late_m**2 + unseen_travel_m(math.hypot(delay_s, delay_sigma_s)) ** 2
        doubts_m = np.array(
            [
                ne_mps * delay_sigma_s,
                contest.seam_ne_m / _SEAM_SIGMAS,
                *lens_doubts_ne_m,
                unsettled_focal(estimator.state) * pose.sight_ned_m[:2],
            ]
        )
        covariance = estimator.covariance_ne_m2 + estimator.suspected_ne_m2 + doubts_m.T @ doubts_m
        covariance = turn @ covariance @ turn.T + (round_m2 + offset_m2) * np.eye(2)
        true_ne_m = estimator.position_ne_m + ne_mps * delay_s - self._area.map_offset_ne_m
        return Position(*self._area.plane.geodetic_from_ne(*true_ne_m), covariance)

    def _velocity(self, estimator: Estimator, motion: Motion, delay_s: float) -> Velocity | None:
        """With what the error of two timestamps does to the interval between them."""
        if motion.unit_height_m is None:
            self._jitter.add(estimator.reading.time_s, estimator.progress_m)
        if not estimator.has_north or motion.is_doubtful:
            return None
        (ne_mps, covariance), interval_s = estimator.velocity_ne(motion), motion.velocity.interval_s
        stated_m = math.hypot(*ne_mps) * _JITTER_SHARE * self._settings.timing_sigma_s
        late_mps = math.sqrt(2) * max(stated_m, self._jitter.sigma_m) / interval_s
        north_mps, east_mps = (_true_from_plane(estimator) @ ne_mps).tolist()
        stale_mps = UNSEEN_ACCELERATION_MPS2 * estimator.reading.delay_sigma_s
        sigma_mps = math.hypot(worst_sigma(covariance), late_mps, stale_mps)
        # The mean of an interval that ends at the timestamp, and has the same middle.
        return Velocity(north_mps, east_mps, sigma_mps, interval_s + 2 * max(delay_s, 0.0))

    def _match(self, found: Registration, estimator: Estimator, seen: Observation) -> Match:
        pose, matches = found.pose, found.correspondences
        # Taken at the stated roll and pitch: straight down, roll and yaw are otherwise one angle.
        facing_north = stated_attitude(seen, 0.0)
        yaw_deg = turn_between_deg(facing_north, pose.ned_from_camera) + estimator.convergence_deg
        return Match(
            camera_ned_m=pose.camera_ned_m,
            ned_from_camera=pose.ned_from_camera,
            yaw_deg=yaw_deg % 360.0,
            height_agl_m=pose.height_m,
            view_centre_ne_m=view_centre_ne_m(estimator.camera, pose),
            pixels_xy=estimator.camera.pixels_from_rays(matches.rays_camera[found.inliers])[0],
            ground_ned_m=pose.ground_ned_m(matches.map_ne_m[found.inliers]),
            score=found.log_likelihood_ratio,
            candidate_rank=found.candidate_rank,
        )


def _with_unproven_lens(position: Position, estimator: Estimator, limit_m: float) -> Position:
    """Widened by what a wrong lens file may have done, but not past a sigma of `limit_m`."""
    turn = _true_from_plane(estimator)
    unproven_m2 = turn @ estimator.unproven_ne_m2 @ turn.T
    wanted_m2, room_m2 = np.trace(unproven_m2), limit_m**2 - position.sigma_m**2
    share = room_m2 / wanted_m2 if wanted_m2 > room_m2 else 1.0
    return replace(position, covariance_ne_m2=position.covariance_ne_m2 + share * unproven_m2)


def _found(estimator: Estimator) -> Found | None:
    """What the estimate has in place of the values that this frame lacks."""
    reading, pose = estimator.reading, estimator.pose
    if reading.is_whole:
        return None
    found = Found()
    if not reading.has_tilt:
        roll_deg, pitch_deg, _ = angles_from_rotation(pose.ned_from_camera)
        roll = roll_deg if pitch_deg > _NADIR_PITCH_DEG else None
        found = Found(roll, pitch_deg, float(estimator.attitude_sigmas_deg[0]))
    return found if reading.has_height else replace(found, height_agl_m=pose.height_m)


def _true_from_plane(estimator: Estimator) -> np.ndarray:
    return rotation_about_down(estimator.convergence_deg)[:2, :2]
