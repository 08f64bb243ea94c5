"""The localizer: each frame gives a position with its covariance, or a named refusal."""

import math
from concurrent.futures import Executor
from contextlib import nullcontext

import numpy as np

from onloc_edge.area.area import Area
from onloc_edge.embedding import Engine
from onloc_edge.errors import InputError
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.footprint import usable_ground
from onloc_edge.imaging.correlate import Correlator, correlate_blocks
from onloc_edge.imaging.pyramid import CpuPyramid, PyramidBuilder, PyramidOf
from onloc_edge.localizer.finding.finder import Finder
from onloc_edge.localizer.frontend.preview import Previewer
from onloc_edge.localizer.integrity.aspect import AspectCheck
from onloc_edge.localizer.integrity.diagnosis import Diagnosis
from onloc_edge.localizer.integrity.hypothesis import Ratios
from onloc_edge.localizer.integrity.output import Output
from onloc_edge.localizer.matching.blocks import Overlay
from onloc_edge.localizer.matching.matcher import Matcher, Stage
from onloc_edge.localizer.matching.register import Registration
from onloc_edge.localizer.odometry.stereo import find_obstacles
from onloc_edge.localizer.seeker import Seeker
from onloc_edge.localizer.sensors import Reading, SensorReader
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.localizer.timing.delay import MAX_DELAY_S
from onloc_edge.localizer.tracker import Tracked, Tracker
from onloc_edge.localizer.verdict import Gate, Status, Verdict
from onloc_edge.observation import Observation

# At this rate a usual exposure smears the picture and the timestamp no longer gives its attitude.
_MAX_RATE_DPS = 120.0
# Autopilots take ten positions a second, and in less time a slight motion adds only noise. This is
# every third frame at 30 Hz, even when their timestamps jitter.
SOLVE_INTERVAL_S = 0.083
# Frames closer together than the first show the map the same ground. While the map agrees,
# odometry drifts by centimetres over the second, so a match in between would add nothing.
_MATCH_INTERVAL_S, _AGREED_INTERVAL_S = 0.29, 0.45
# A take-off point farther than this outside the area is a mistake: odometry cannot bridge it.
_MAX_ANCHOR_OUTSIDE_M = 1000.0


class Localizer:
    """Locates one camera's frames, given in order, on one area.

    `stage`, if given, is entered around each step by name, so that a caller can time them.
    `executor` runs searches beside tracking. It changes only how long `locate` takes.
    `find_attitude` locates frames with no tilt or height too. That is too slow for flight.
    """

    def __init__(
        self,
        area: Area,
        engine: Engine,
        camera: Camera,
        settings: LocalizerSettings | None = None,
        takeoff_elevation_m: float | None = None,
        stage: Stage = nullcontext,
        executor: Executor | None = None,
        find_attitude: bool = False,
    ) -> None:
        area.require_model(engine.model)
        self._area, self._engine, self._stage, self._executor = area, engine, stage, executor
        self._settings = settings or LocalizerSettings()
        scale = self._settings.calibration.focal_scale
        self._lens = camera.zoomed(scale, scale)
        self._correlate = (
            engine.correlate_blocks if isinstance(engine, Correlator) else correlate_blocks
        )
        self._pyramid_of: PyramidOf = (
            engine.pyramid if isinstance(engine, PyramidBuilder) else CpuPyramid
        )
        self._takeoff_elevation_m = takeoff_elevation_m
        self._sensors = SensorReader(
            self._settings, area.terrain, takeoff_elevation_m, find_attitude
        )
        self._previewer = Previewer(self._lens)
        self.reset()

    def reset(self) -> None:
        """Forget every earlier frame."""
        settings = self._settings
        self._sensors.takeoff_elevation_m = self._takeoff_elevation_m
        self._output, self._diagnosis = Output(self._area, settings), Diagnosis(self._lens)
        self._seeker = Seeker(self._area, self._engine, settings, self._executor)
        self._finder, self._sensors.assumed = Finder(self._engine, self._seeker), None
        self._aspect = AspectCheck(self._lens)
        self._time_s = self._matched_s = -math.inf
        self._map_refusal: Status | None = None
        self._last: Verdict | None = None
        self._start_tracking()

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
        on_map_ne_m = ne_m + self._area.map_offset_ne_m
        self._tracker.anchor = on_map_ne_m, sigma_m, time_s
        if terrain is not None and self._takeoff_elevation_m is None:
            self._sensors.takeoff_elevation_m = float(terrain.elevation_m(on_map_ne_m))

    def locate(self, frame_bgr: np.ndarray, observation: Observation) -> Verdict:
        """Take one (height, width, 3) uint8 frame. A time that does not advance starts afresh."""
        self._require_frame(frame_bgr)
        time_s = observation.time_s
        if not math.isfinite(time_s):
            return self._refusal(time_s, Status.NO_ATTITUDE)
        if time_s <= self._time_s:
            self.reset()
        self._time_s = time_s
        if observation.backlog_s is not None and observation.backlog_s >= 0:
            self._tracker.delay.doubt(observation.backlog_s)

        reading = self._sensors.read(observation)
        if isinstance(reading, Status):
            return self._refusal(time_s, reading)
        if carried := self._carried(frame_bgr, time_s):
            return carried
        self._last = self._solve(frame_bgr, observation, reading)
        return self._last

    def _carried(self, frame_bgr: np.ndarray, time_s: float) -> Verdict | None:
        """A frame that follows a solved one closely only confirms it, and changes nothing."""
        last, contest = self._last, self._tracker.contest
        if last is None or contest is None or time_s - last.time_s >= SOLVE_INTERVAL_S:
            return None
        carried = self._output.carried(last, contest, time_s)
        return carried if carried and self._tracker.has_hardly_moved(frame_bgr) else None

    def _solve(self, frame_bgr: np.ndarray, observation: Observation, reading: Reading) -> Verdict:
        time_s = observation.time_s
        if self._has_gained_a_sensor(reading):
            self._start_tracking()
        self._tracker.delay.add_reading(reading)
        if len(usable_ground(self._lens, reading.ned_from_camera)[0]) == 0:
            return self._refusal(time_s, Status.NO_GROUND_IN_VIEW)
        ratios: Ratios = {}
        tracked = self._tracker.track(frame_bgr, time_s, ratios)
        if isinstance(tracked, Status):
            return self._refusal(time_s, tracked, ratios)
        if self._tracker.is_lag_disproved:
            # The estimates have been fed readings of the wrong time, so only the delay is kept.
            delay = self._tracker.delay
            self._start_tracking()
            self._tracker.delay = delay
            return self._refusal(time_s, Status.LATE_VIDEO, ratios)

        self._seeker.note(tracked)
        delay_s = self._tracker.delay.delay_s
        ratios[Gate.TURN_RATE] = tracked.rate_dps / _MAX_RATE_DPS
        ratios[Gate.DELAY] = delay_s / MAX_DELAY_S
        interval_s = _MATCH_INTERVAL_S if self._map_refusal else _AGREED_INTERVAL_S
        if time_s - self._matched_s >= interval_s or tracked.motion is None:
            found = None
            if not (reading.is_whole or tracked.contest.is_placed):
                tracked, found = self._find_first(tracked, frame_bgr, observation)
            self._map_refusal = self._match(tracked, frame_bgr, observation, ratios, found)
        if self._aspect.is_wrong or self._map_refusal is Status.WRONG_LENS:
            # All that was learnt through a squeeze is wrong, also when it ends.
            if self._aspect.take_verdict():
                self._start_tracking()
            elif self._tracker.is_reshaped or self._map_refusal is Status.WRONG_LENS:
                self._start_tracking()
                self._aspect = AspectCheck(self._lens)
            return self._refusal(time_s, Status.WRONG_LENS, ratios)
        if ratios[Gate.DELAY] > 1:
            return self._refusal(time_s, Status.LATE_VIDEO, ratios)
        refused = Verdict(time_s, self._map_refusal or Status.NO_MATCH, test_ratios=ratios)
        contest, aspect = tracked.contest, self._aspect
        mimicry_ne_m = aspect.mimicry_doubt_ne_m(contest.believed)
        doubts_ne_m = contest.focal.doubt_ne_m, aspect.doubt_ne_m, mimicry_ne_m
        verdict = self._output.verdict(
            refused, contest, tracked.motion, observation, tracked.rate_dps, delay_s, doubts_ne_m
        )
        return self._diagnosed(verdict)

    def _start_tracking(self) -> None:
        self._tracker = Tracker(
            self._area, self._lens, self._previewer, self._settings, self._stage, self._pyramid_of
        )

    def _has_gained_a_sensor(self, reading: Reading) -> bool:
        """Whether an estimate with no place rests on a guess that is now measured."""
        contest = self._tracker.contest
        if contest is None or contest.is_placed:
            return False
        last = contest.believed.estimator.reading
        return reading.has_tilt > last.has_tilt or reading.has_height > last.has_height

    def _find_first(
        self, tracked: Tracked, frame_bgr: np.ndarray, seen: Observation
    ) -> tuple[Tracked, list[Registration]]:
        """Search with no tilt or no height, and track afresh if the guess at them was far out."""
        if tracked.contest.is_low:
            return tracked, []
        matcher = Matcher(Overlay(tracked.frame, self._area, self._correlate), self._stage)
        found = self._finder.find(tracked, matcher, frame_bgr, seen)
        if assumed := self._finder.better_start(tracked.contest, found):
            self._sensors.assumed = assumed
            self._start_tracking()
            reading = self._sensors.read(seen)
            assert isinstance(reading, Reading)
            self._tracker.delay.add_reading(reading)
            again = self._tracker.track(frame_bgr, seen.time_s, {})
            tracked = again if isinstance(again, Tracked) else tracked
        return tracked, found

    def _match(
        self,
        tracked: Tracked,
        frame_bgr: np.ndarray,
        seen: Observation,
        ratios: Ratios,
        found: list[Registration] | None,
    ) -> Status | None:
        """Hold the frame against the map. None means that the believed place took it.

        It is searched for if need be, unless that has been done and has `found` these places.
        """
        contest, tracker = tracked.contest, self._tracker
        if ratios[Gate.TURN_RATE] > 1:
            return Status.TURNING_TOO_FAST
        if contest.is_low:
            contest.drop_tentative()
            return Status.TOO_LOW
        self._matched_s = self._time_s
        estimator, obstacles = contest.believed.estimator, None
        if pair := tracker.odometry.stereo_pair():
            with self._stage("stereo"):
                down_camera, drop = estimator.pose.ned_from_camera[2], estimator.odometry_height
                obstacles = find_obstacles(pair, tracked.preview, down_camera, drop)
        overlay = Overlay(tracked.frame, self._area, self._correlate, obstacles)
        matcher = Matcher(overlay, self._stage)
        refusal = contest.follow(matcher, ratios, self._seeker.late_places())
        if refusal is not None:
            if self._aspect.has_reverted(matcher, contest):
                return Status.WRONG_LENS
            if found is None and estimator.reading.is_whole:
                found = self._seeker.seek(tracked, matcher, frame_bgr, tracker.moved_s)
            elif found is None:
                found = self._finder.find(tracked, matcher, frame_bgr, seen)
            contest.enter(found)
        refusal = contest.decide(matcher, refusal, ratios)
        self._aspect.check(matcher, contest.believed, ratios)
        contest.focal.check(matcher, contest.believed)
        return refusal

    def _refusal(self, time_s: float, status: Status, ratios: Ratios | None = None) -> Verdict:
        return self._diagnosed(Verdict(time_s, status, test_ratios=ratios or {}))

    def _diagnosed(self, verdict: Verdict) -> Verdict:
        return self._diagnosis(verdict, self._tracker.contest, self._tracker.delay)

    def _require_frame(self, frame_bgr: np.ndarray) -> None:
        wanted = (self._lens.height_px, self._lens.width_px, 3)
        is_array = isinstance(frame_bgr, np.ndarray)
        if not is_array or frame_bgr.shape != wanted or frame_bgr.dtype != np.uint8:
            given = f"{frame_bgr.dtype} {frame_bgr.shape}" if is_array else type(frame_bgr).__name__
            raise InputError(
                "the frame",
                f"is {given}, but the camera gives a uint8 array of {wanted}",
                "Check that it was read, and calibrate the camera at the size it delivers",
            )
