"""The localizer: each frame gives a position with its covariance, or a named refusal."""

import math
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from onloc_edge.area.area import Area
from onloc_edge.embedding import Engine
from onloc_edge.errors import InputError
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.footprint import usable_ground
from onloc_edge.imaging.correlate import Correlator, correlate_blocks
from onloc_edge.localizer.estimator.estimator import Estimator
from onloc_edge.localizer.frontend.grey import GreyFrame
from onloc_edge.localizer.frontend.preview import Preview, Previewer
from onloc_edge.localizer.frontend.screening import screen
from onloc_edge.localizer.integrity.contest import Contest
from onloc_edge.localizer.integrity.hypothesis import Ratios
from onloc_edge.localizer.integrity.liveness import Liveness
from onloc_edge.localizer.integrity.output import Output
from onloc_edge.localizer.matching.blocks import Overlay
from onloc_edge.localizer.matching.matcher import Matcher, Stage
from onloc_edge.localizer.odometry.bundle import MIN_TRACKS
from onloc_edge.localizer.odometry.motion import Motion
from onloc_edge.localizer.odometry.odometry import VisualOdometry
from onloc_edge.localizer.odometry.stereo import find_obstacles
from onloc_edge.localizer.seeker import Seeker
from onloc_edge.localizer.sensors import Reading, SensorReader, sensed_rate_dps
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.localizer.unseen import unseen_travel_m
from onloc_edge.localizer.verdict import Gate, Status, Verdict
from onloc_edge.observation import Observation

# At this rate a usual exposure smears the picture and the timestamp no longer gives its attitude.
_MAX_RATE_DPS = 120.0
# Lower, the landing gear's height and the barometer's noise are most of the scale.
_MIN_ODOMETRY_HEIGHT_M = 1.0
# Frames closer together than this show the map the same ground.
_MATCH_INTERVAL_S = 0.29
# A take-off point farther than this outside the area is a mistake: odometry cannot bridge it.
_MAX_ANCHOR_OUTSIDE_M = 1000.0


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
        scale = self._settings.calibration.focal_scale
        self._camera = replace(camera, fx_px=camera.fx_px * scale, fy_px=camera.fy_px * scale)
        self._correlate = (
            engine.correlate_blocks if isinstance(engine, Correlator) else correlate_blocks
        )
        self._takeoff_elevation_m = takeoff_elevation_m
        self._sensors = SensorReader(self._settings, area.terrain, takeoff_elevation_m)
        self._previewer = Previewer(self._camera)
        self.reset()

    def reset(self) -> None:
        """Forget every earlier frame."""
        settings = self._settings
        self._sensors.takeoff_elevation_m = self._takeoff_elevation_m
        self._output = Output(self._area, self._camera, settings)
        self._liveness = Liveness(settings.timing_sigma_s)
        self._odometry = VisualOdometry(settings.focal_sigma)
        self._seeker = Seeker(self._area, self._engine, settings.start, settings.max_speed_mps)
        self._contest: Contest | None = None
        self._anchor: tuple[np.ndarray, float, float] | None = None
        self._time_s = self._moved_s = self._matched_s = -math.inf
        self._map_refusal: Status | None = None

    def anchor(self, lat_deg: float, lon_deg: float, sigma_m: float, time_s: float) -> None:
        """State that the aircraft is at rest over its take-off point. Odometry goes on from it."""
        grid, terrain = self._area.grid, self._area.terrain
        ne_m = self._area.plane.ne_from_geodetic(lat_deg, lon_deg)
        reach_m = np.array([grid.rows, grid.cols]) * grid.resolution_m / 2 + _MAX_ANCHOR_OUTSIDE_M
        is_near = (np.abs(ne_m - grid.centre_ne_m) <= reach_m).all()
        if not (is_near and 0 <= sigma_m < math.inf and math.isfinite(time_s)):
            raise InputError(
                "the anchor",
                f"{lat_deg}, {lon_deg} with a sigma of {sigma_m} m at {time_s} s is not a point"
                f" within {_MAX_ANCHOR_OUTSIDE_M:.0f} m of the area",
                "Check the order and the signs of the latitude and longitude",
            )
        self._anchor = ne_m + self._area.map_offset_ne_m, sigma_m, time_s
        if terrain is not None and self._takeoff_elevation_m is None:
            self._sensors.takeoff_elevation_m = float(terrain.elevation_m(self._anchor[0]))

    def locate(self, frame_bgr: np.ndarray, observation: Observation) -> Verdict:
        """Take one (height, width, 3) uint8 frame. A time that does not advance starts afresh."""
        self._require_frame(frame_bgr)
        time_s = observation.time_s
        if not math.isfinite(time_s):
            return self._refusal(time_s, Status.NO_ATTITUDE)
        if time_s <= self._time_s:
            self.reset()
        self._time_s = time_s

        reading = self._sensors.read(observation)
        if isinstance(reading, Status):
            return self._refusal(time_s, reading)
        if len(usable_ground(self._camera, reading.ned_from_camera)[0]) == 0:
            return self._refusal(time_s, Status.NO_GROUND_IN_VIEW)
        with self._stage("screen"):
            frame = GreyFrame(frame_bgr, self._camera)
            preview = self._previewer(frame)
            if refusal := screen(preview):
                return self._refusal(time_s, refusal)
            if self._liveness.is_stuck(preview):
                return self._refusal(time_s, Status.FROZEN_CAMERA)

        ratios: Ratios = {}
        contest, motion, rate_dps = self._advance(preview, reading, ratios)
        ratios[Gate.REPEAT] = self._liveness.test_ratio(contest.believed.estimator, motion, preview)
        if ratios[Gate.REPEAT] > 1:
            contest.take_back_frame()
            self._odometry.forget()
            return replace(self._refusal(time_s, Status.FROZEN_CAMERA), test_ratios=ratios)
        if time_s - self._matched_s >= _MATCH_INTERVAL_S or motion is None:
            self._map_refusal = self._match(contest, frame_bgr, frame, preview, ratios)
        refused = Verdict(time_s, self._map_refusal or Status.NO_MATCH, test_ratios=ratios)
        return self._output.verdict(refused, contest, motion, observation, rate_dps)

    def _advance(
        self, preview: Preview, reading: Reading, ratios: Ratios
    ) -> tuple[Contest, Motion | None, float]:
        """Measure the motion since the last frame, and carry every estimate along it."""
        contest, motion, time_s = self._contest, None, reading.time_s
        if contest is None:
            first = Estimator(self._camera, self._settings, reading, self._area.plane)
            contest = self._contest = Contest(first, self._settings, self._area.terrain)
            self._odometry.start(time_s, preview)
            rate_dps = sensed_rate_dps(None, reading)
        else:
            estimator = contest.believed.estimator
            rate_dps = sensed_rate_dps(estimator.reading, reading)
            self._take_anchor(contest, before_s=(estimator.reading.time_s + time_s) / 2)
            with self._stage("odometry"):
                if estimator.pose.height_m >= _MIN_ODOMETRY_HEIGHT_M:
                    motion = self._odometry.measure(time_s, preview, estimator.expect(reading))
                    ratios[Gate.TRACKS] = MIN_TRACKS / max(self._odometry.tracked, 1)
                else:
                    self._odometry.start(time_s, preview)
            if motion is not None:
                self._moved_s, rate_dps = time_s, max(rate_dps, motion.rate_dps)
            with self._stage("estimate"):
                contest.advance(reading, motion, rate_dps)
        self._take_anchor(contest, before_s=math.inf)
        ratios[Gate.TURN_RATE] = rate_dps / _MAX_RATE_DPS
        contest.give_up_if_lost()
        return contest, motion, rate_dps

    def _take_anchor(self, contest: Contest, before_s: float) -> None:
        """An anchor holds for the frame nearest to it in time."""
        if self._anchor is None or self._anchor[2] > before_s:
            return
        (ne_m, sigma_m, time_s), self._anchor = self._anchor, None
        unseen_s = contest.believed.estimator.reading.time_s - time_s
        sigma_m = math.hypot(sigma_m, unseen_travel_m(unseen_s))
        contest.anchor(ne_m, sigma_m, time_s)

    def _match(
        self,
        contest: Contest,
        frame_bgr: np.ndarray,
        frame: GreyFrame,
        preview: Preview,
        ratios: Ratios,
    ) -> Status | None:
        """Hold the frame against the map. None means that the believed place took it."""
        if ratios[Gate.TURN_RATE] > 1:
            return Status.TURNING_TOO_FAST
        if contest.is_low:
            contest.drop_tentative()
            return Status.TOO_LOW
        self._matched_s = self._time_s
        estimator, obstacles = contest.believed.estimator, None
        if pair := self._odometry.stereo_pair():
            with self._stage("stereo"):
                down_camera = estimator.pose.ned_from_camera[2]
                obstacles = find_obstacles(pair, preview, down_camera, estimator.odometry_height)
        matcher = Matcher(Overlay(frame, self._area, self._correlate, obstacles), self._stage)
        refusal = contest.follow(matcher, ratios)
        if refusal is not None:
            contest.enter(self._seeker.seek(contest, matcher, frame_bgr, self._moved_s))
        return contest.decide(matcher, refusal, ratios)

    def _refusal(self, time_s: float, status: Status) -> Verdict:
        return Verdict(time_s, status, resets=self._contest.jumps if self._contest else 0)

    def _require_frame(self, frame_bgr: np.ndarray) -> None:
        wanted = (self._camera.height_px, self._camera.width_px, 3)
        is_array = isinstance(frame_bgr, np.ndarray)
        if not is_array or frame_bgr.shape != wanted or frame_bgr.dtype != np.uint8:
            given = f"{frame_bgr.dtype} {frame_bgr.shape}" if is_array else type(frame_bgr).__name__
            raise InputError(
                "the frame",
                f"is {given}, but the camera gives a uint8 array of {wanted}",
                "Check that it was read, and calibrate the camera at the size it delivers",
            )
