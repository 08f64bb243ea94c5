"""The localizer: each frame gives a position with its covariance, or a named refusal."""

import math
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from onloc_edge.area.area import Area
from onloc_edge.embedding import Engine
from onloc_edge.errors import InputError
from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.footprint import usable_ground
from onloc_edge.imaging.correlate import Correlator, correlate_blocks
from onloc_edge.localizer.blocks import Overlay
from onloc_edge.localizer.drape import GreyFrame
from onloc_edge.localizer.judge import SEARCH_EVIDENCE
from onloc_edge.localizer.odometry import Motion, Odometer
from onloc_edge.localizer.pose import Pose
from onloc_edge.localizer.preview import Preview, Previewer
from onloc_edge.localizer.screening import Screen
from onloc_edge.localizer.search import MIN_MATCH_HEIGHT_M, Finding, Matcher, Stage
from onloc_edge.localizer.sensors import Sensors, level_elevation_m
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.localizer.stance import Stance, turn_between_deg
from onloc_edge.localizer.tracker import Tracker
from onloc_edge.localizer.verdict import (
    Match,
    Status,
    Velocity,
    Verdict,
)
from onloc_edge.observation import Observation

# At this rate a usual exposure smears the picture and the timestamp no longer gives its attitude.
_MAX_RATE_DPS = 120.0
# Lower, the landing gear's height and the barometer's noise are most of the scale.
_MIN_ODOMETRY_HEIGHT_M = 1.0
# Registration reaches a pose this far off by itself; alignment, about two of the larger sigma.
_PRECISE_SIGMA_M, _FOLLOW_SIGMA_M = 5.0, 20.0
# While odometry is steering, a search is taken one step at a time and this seldom, because a
# whole search would hold up the next velocity.
_SEARCH_STEP_INTERVAL_S = 2.0
# Odometry that has missed for no longer than this usually resumes, if it is not kept waiting.
_BRIEF_GAP_S = 0.6
# A fix that changes the heading or the height by more than this outdates earlier key frames.
_KEY_TURN_DEG, _KEY_HEIGHT_SHARE = 3.0, 0.1
# How often a track that odometry predicts well is checked against look-alikes beside it.
_REPEAT_CHECK_INTERVAL_S = 0.9


class Localizer:
    """Locates one camera's frames, given in order, on one area.

    `stage`, if given, is entered around each step by name, so that a caller can time them.
    """

    def __init__(
        self,
        area: Area,
        engine: Engine,
        camera: Camera,
        settings: LocalizerSettings | None = None,
        takeoff_elevation_m: float | None = None,
        stage: Stage = nullcontext,
    ) -> None:
        area.require_model(engine.model)
        self._area, self._engine, self._stage = area, engine, stage
        self._settings = settings or LocalizerSettings()
        known = self._settings.calibration
        self._camera = replace(
            camera, fx_px=camera.fx_px * known.focal_scale, fy_px=camera.fy_px * known.focal_scale
        )
        self._correlate = (
            engine.correlate_blocks if isinstance(engine, Correlator) else correlate_blocks
        )
        self._takeoff_elevation_m = takeoff_elevation_m
        self._level_elevation_m = level_elevation_m(area.terrain)
        self._previewer = Previewer(self._camera)
        self.reset()

    def reset(self) -> None:
        """Forget every earlier frame."""
        self._sensors = Sensors(self._settings, self._area.terrain, self._takeoff_elevation_m)
        self._screen, self._odometer = Screen(), Odometer()
        self._tracker = Tracker(self._area, self._camera, self._settings)
        self._last_search_s = self._last_repeat_check_s = self._time_s = -math.inf
        self._search_steps = 0
        # Whether the key frames' headings and heights descend from a match with the map.
        self._keys_matched = False
        self._speed_mps = 0.0

    def anchor(self, lat_deg: float, lon_deg: float, sigma_m: float, time_s: float) -> None:
        """State that the aircraft is at rest over its take-off point. Odometry goes on from it."""
        ne_m = self._tracker.anchor(lat_deg, lon_deg, sigma_m, time_s)
        if self._area.terrain is not None and self._takeoff_elevation_m is None:
            self._sensors.takeoff_elevation_m = float(self._area.terrain.elevation_m(ne_m))

    def locate(self, frame_bgr: np.ndarray, observation: Observation) -> Verdict:
        """Judge one (height, width, 3) uint8 frame. A time that does not advance starts afresh."""
        self._require_size(frame_bgr)
        time_s = observation.time_s
        if not math.isfinite(time_s):
            return Verdict(time_s, Status.NO_ATTITUDE)
        if time_s <= self._time_s:
            self.reset()
        self._time_s = time_s
        if self._tracker.drop_if_lost(time_s):
            self._sensors.forget_biases()

        stance = self._sensors.read(observation, self._level_elevation_m)
        if isinstance(stance, Status):
            return Verdict(time_s, stance)
        if len(usable_ground(self._camera, stance.ned_from_camera)[0]) == 0:
            return Verdict(time_s, Status.NO_GROUND_IN_VIEW)
        with self._stage("screen"):
            frame = GreyFrame(frame_bgr, self._camera)
            preview = self._previewer(frame)
            rel_alt_m = observation.rel_alt_m
            refusal = self._screen.refusal(time_s, preview, stance, rel_alt_m, self._speed_mps)
        if refusal is not None:
            return Verdict(time_s, refusal)

        stance, motion = self._dead_reckon(preview, stance, rel_alt_m)
        expected = self._expected_pose(stance, observation)
        overlay = Overlay(frame, self._area, self._correlate)
        matcher = Matcher(overlay, self._engine, frame_bgr, self._stage)
        outcome = self._match(matcher, stance, expected, motion)
        if isinstance(outcome, Finding):
            motion = self._reconcile(expected, outcome.registration.pose, motion)
            expected = outcome.registration.pose
        self._keys_matched = isinstance(outcome, Finding) or (
            self._keys_matched and motion is not None
        )
        has_heading = self._sensors.attitude is not None or observation.yaw_deg is not None
        if has_heading and expected.height_m >= _MIN_ODOMETRY_HEIGHT_M:
            self._odometer.remember(time_s, preview, expected, rel_alt_m, motion)
        else:
            self._odometer.forget()
        return self._verdict(observation, outcome, motion)

    def _dead_reckon(
        self, preview: Preview, stance: Stance, rel_alt_m: float
    ) -> tuple[Stance, Motion | None]:
        """Measure the motion since the last frames, and carry the track and the heading on."""
        time_s, track, motion = self._time_s, self._tracker.track, None
        if stance.yaw_known:
            with self._stage("odometry"):
                motion = self._odometer.measure(time_s, preview, stance, rel_alt_m)
        if motion is not None:
            self._speed_mps = float(np.linalg.norm(motion.velocity_ne_mps))
            if track is not None and time_s > track.time_s:
                track.advance(time_s, motion)
        return self._sensors.settle(stance, motion.ned_from_camera if motion else None), motion

    def _reconcile(self, expected: Pose, found: Pose, motion: Motion | None) -> Motion | None:
        """The motion as it would have been measured at the found heading and height."""
        turn_deg = turn_between_deg(expected.ned_from_camera, found.ned_from_camera)
        scale = found.height_m / expected.height_m
        if abs(turn_deg) <= _KEY_TURN_DEG and abs(scale - 1) <= _KEY_HEIGHT_SHARE:
            return motion
        self._odometer.forget()
        track = self._tracker.track
        # After a lock the keys had poses of their own, and the change is the ground's or a turn's.
        if motion is None or track is None or self._keys_matched:
            return motion
        motion = motion.corrected(scale, turn_deg)
        track.velocity_ne_mps = motion.velocity_ne_mps
        return motion

    def _require_size(self, frame_bgr: np.ndarray) -> None:
        wanted = (self._camera.height_px, self._camera.width_px, 3)
        if frame_bgr.shape != wanted or frame_bgr.dtype != np.uint8:
            raise InputError(
                "the frame",
                f"is {frame_bgr.dtype} {frame_bgr.shape}, but the camera gives uint8 {wanted}",
                "Calibrate the camera at the size it delivers",
            )

    def _expected_pose(self, stance: Stance, observation: Observation) -> Pose:
        """The best guess before matching. With no track, only its height and attitude mean much."""
        if self._sensors.attitude is not None:
            stance = replace(stance, ned_from_camera=self._sensors.attitude)
        track = self._tracker.track
        ne_m = np.zeros(2) if track is None else track.predict(self._time_s)[0]
        pose = stance.pose_at(self._camera, ne_m)
        local_m = observation.agl_m or observation.rel_alt_m
        near_ground = max(pose.height_m, local_m) < MIN_MATCH_HEIGHT_M
        if stance.terrain is not None and (track is None or near_ground):
            # The DEM is no use at an unknown place, and its errors swamp a height of a few metres.
            level = replace(stance, terrain=None, altitude_m=local_m, follows_ground=False)
            return level.pose_at(self._camera, ne_m)
        return pose if track is None else replace(pose, slope_ne=track.slope_ne, zoom=track.zoom)

    def _match(
        self, matcher: Matcher, stance: Stance, expected: Pose, motion: Motion | None
    ) -> Finding | Status:
        """Follow the track if there is one, else search. A finding renews the track."""
        time_s, track = self._time_s, self._tracker.track
        if self._sensors.angular_rate_dps > _MAX_RATE_DPS:
            return Status.TURNING_TOO_FAST
        height_known = track is not None or stance.terrain is None
        self._tracker.near_ground = height_known and expected.height_m < MIN_MATCH_HEIGHT_M
        if self._tracker.near_ground:
            return Status.TOO_LOW

        followed: Finding | Status = Status.NO_MATCH
        sigma_m = math.inf if track is None else track.predict(time_s)[1]
        if track is not None and sigma_m <= _FOLLOW_SIGMA_M and stance.yaw_known:
            precise = motion is not None and sigma_m <= _PRECISE_SIGMA_M
            lately_unique = time_s - self._last_repeat_check_s < _REPEAT_CHECK_INTERVAL_S
            followed = matcher.follow(stance, expected, precise, lately_unique)
            if isinstance(followed, Finding):
                followed = self._accept(followed, followed=True)
            if isinstance(followed, Finding) and self._tracker.locked:
                return followed

        only_trial = None
        steering = track and self._tracker.odometry_position(track.time_s)
        if track and steering and time_s - track.time_s <= _BRIEF_GAP_S:
            if time_s - self._last_search_s < _SEARCH_STEP_INTERVAL_S:
                return followed
            only_trial, self._search_steps = self._search_steps, self._search_steps + 1
        self._last_search_s = time_s
        searched = matcher.search(
            stance, self._tracker.patches_in_reach(time_s, expected), only_trial
        )
        if isinstance(searched, Status):
            return followed if followed is not Status.NO_MATCH else searched
        if searched.registration.evidence < SEARCH_EVIDENCE and (
            isinstance(followed, Finding) or (track is not None and track.confirmed)
        ):
            return followed
        return self._accept(searched, followed=False)

    def _accept(self, finding: Finding, followed: bool) -> Finding | Status:
        """Renew the track from a finding and learn the sensors' biases, unless it is refused."""
        found = finding.registration
        refusal = self._tracker.renew(self._time_s, found, self._fix_covariance(finding), followed)
        if refusal is not None:
            return refusal
        if finding.checked_for_repeats:
            self._last_repeat_check_s = self._time_s
        if not followed:
            self._sensors.forget_biases()
        self._sensors.learn(found.pose.ned_from_camera, found.pose.camera_ned_m)
        return finding

    def _fix_covariance(self, finding: Finding) -> np.ndarray:
        """The solver's, plus what an uncertain exposure time does to a moving, turning camera."""
        pose = finding.registration.pose
        sweep_mps = math.radians(self._sensors.angular_rate_dps) * np.linalg.norm(
            pose.rays_to(pose.pivot_ne_m)
        )
        late_m = math.hypot(sweep_mps, self._speed_mps) * self._settings.timing_sigma_s
        return finding.registration.solution.covariance_ne_m2 + late_m**2 * np.eye(2)

    def _velocity(self, motion: Motion | None) -> Velocity | None:
        if motion is None:
            return None
        share = math.hypot(
            motion.scale_sigma, self._settings.timing_sigma_s / motion.interval_s / 2
        )
        sigma_mps = math.hypot(motion.travel_sigma_m / motion.interval_s, share * self._speed_mps)
        north_mps, east_mps = motion.velocity_ne_mps.tolist()
        return Velocity(north_mps, east_mps, sigma_mps, motion.interval_s)

    def _verdict(
        self, observation: Observation, outcome: Finding | Status, motion: Motion | None
    ) -> Verdict:
        time_s, velocity = self._time_s, self._velocity(motion)
        if isinstance(outcome, Finding):
            if (position := self._tracker.position()) is not None:
                return Verdict(
                    time_s, Status.FIX, position, velocity, self._describe(outcome, observation)
                )
            outcome = Status.NO_MATCH
        position = self._tracker.odometry_position(time_s) if motion else None
        if position is None:
            return Verdict(time_s, outcome, velocity=velocity)
        return Verdict(time_s, Status.ODOMETRY, position, velocity, refusal=outcome)

    def _describe(self, finding: Finding, observation: Observation) -> Match:
        registration, pose = finding.registration, finding.registration.pose
        inliers = registration.solution.inliers
        convergence_deg = self._area.plane.convergence_deg(*pose.camera_ned_m[:2])
        # Taken at the stated roll and pitch: straight down, roll and yaw are otherwise one angle.
        facing_north = rotation_from_angles(observation.roll_deg, observation.pitch_deg, 0.0)
        return Match(
            camera_ned_m=pose.camera_ned_m,
            ned_from_camera=pose.ned_from_camera,
            yaw_deg=(turn_between_deg(facing_north, pose.ned_from_camera) + convergence_deg)
            % 360.0,
            height_agl_m=pose.height_m,
            view_centre_ne_m=pose.pivot_ne_m,
            pixels_xy=self._camera.pixels_from_rays(registration.rays_camera[inliers])[0],
            ground_ned_m=pose.ground_ned_m(registration.map_ne_m[inliers]),
            score=registration.evidence,
            candidate_rank=finding.candidate_rank,
        )
