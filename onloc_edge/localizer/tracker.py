"""From one picture to the next: its time, its lens and its motion, each held against the rest."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np

from onloc_edge.area.area import Area
from onloc_edge.geometry.camera import Camera
from onloc_edge.imaging.pyramid import CpuPyramid, PyramidOf, RoughPyramid
from onloc_edge.localizer.estimator.estimator import Estimator
from onloc_edge.localizer.frontend.grey import GreyFrame
from onloc_edge.localizer.frontend.preview import Preview, Previewer
from onloc_edge.localizer.frontend.screening import screen
from onloc_edge.localizer.integrity.contest import Contest
from onloc_edge.localizer.integrity.hypothesis import Ratios
from onloc_edge.localizer.integrity.liveness import Liveness
from onloc_edge.localizer.matching.matcher import Stage
from onloc_edge.localizer.odometry.bundle import MIN_TRACKS
from onloc_edge.localizer.odometry.motion import Motion
from onloc_edge.localizer.odometry.odometry import VisualOdometry
from onloc_edge.localizer.sensors import Reading, sensed_rate_dps
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.localizer.timing.delay import MAX_DELAY_S, Delay
from onloc_edge.localizer.timing.lag import Lag
from onloc_edge.localizer.unseen import unseen_travel_m
from onloc_edge.localizer.verdict import Gate, Status

# Lower, the landing gear's height and the barometer's noise are most of the scale.
_MIN_ODOMETRY_HEIGHT_M = 1.0
# Slower, the travel says nothing of how much time lies between two pictures.
_LEAST_PACING_MPS = 1.5
# A zoom is measured this well. Focal lengths within the second are those of one lens.
_ZOOM_SIGMA, _SAME_LENS = 0.03, 0.06
# Odometry takes about half of what a learnt lens still lacks for distortion, until it starts again.
_SAME_LEARNT_LENS = 0.02


@dataclass(frozen=True, eq=False)
class Tracked:
    """A live picture, which every estimate has been carried on to."""

    frame: GreyFrame
    preview: Preview
    contest: Contest
    motion: Motion | None
    rate_dps: float


class Tracker:
    """Owns one flight's odometry and estimates. `previewer` is of the stated `lens`."""

    def __init__(
        self,
        area: Area,
        lens: Camera,
        previewer: Previewer,
        settings: LocalizerSettings,
        stage: Stage,
        pyramid_of: PyramidOf,
    ) -> None:
        self._area, self._lens, self._settings, self._stage = area, lens, settings, stage
        self._camera, self._previewer, self._pyramid_of = lens, previewer, pyramid_of
        self._liveness, self._lag = Liveness(settings.timing_sigma_s), Lag()
        self.delay = Delay(is_stated=settings.calibration.delay_s is not None)
        self.odometry = VisualOdometry(settings.focal_sigma)
        self.contest: Contest | None = None
        # A point on the map, its sigma and its time, for the frame that is nearest to that.
        self.anchor: tuple[np.ndarray, float, float] | None = None
        # When odometry last measured a motion.
        self.moved_s = -math.inf

    @property
    def is_reshaped(self) -> bool:
        """Whether the picture's aspect has been seen to change."""
        across, down = self._camera.fx_px / self._lens.fx_px, self._camera.fy_px / self._lens.fy_px
        return abs(math.log(across / down)) > _SAME_LENS

    @property
    def is_lag_disproved(self) -> bool:
        """Whether the turns show that what passed for a stall was an aircraft that stood still."""
        return self._lag.behind_s - self.delay.delay_s > MAX_DELAY_S

    def has_hardly_moved(self, frame_bgr: np.ndarray) -> bool:
        """Whether a picture holds no news since the last one that was tracked. Nothing changes."""
        pyramid_of = RoughPyramid if self._pyramid_of is CpuPyramid else self._pyramid_of
        with self._stage("screen"):
            preview = self._previewer(GreyFrame(frame_bgr, self._camera, pyramid_of))
        with self._stage("odometry"):
            return screen(preview) is None and self.odometry.has_hardly_moved(preview)

    def track(self, frame_bgr: np.ndarray, stamp_s: float, ratios: Ratios) -> Tracked | Status:
        """Take the picture of the newest reading that `delay` was given."""
        with self._stage("screen"):
            frame = self._grey(frame_bgr)
            preview = self._previewer(frame)
            if refusal := screen(preview):
                return refusal
            if self._liveness.is_stuck(preview):
                self._lag.note_repeat()
                return Status.FROZEN_CAMERA

        last = self.contest and self.contest.believed.estimator
        speed_mps, odometry = last.speed_mps if last else 0.0, copy.copy(self.odometry)
        if last and speed_mps > _LEAST_PACING_MPS:
            self._notice_stall(last, preview, stamp_s)
        tracked = self._advance(frame, preview, self._reading(stamp_s), ratios)
        contest, motion = tracked.contest, tracked.motion
        ratios[Gate.REPEAT] = self._liveness.test_ratio(
            contest.believed.estimator, motion, preview, self.odometry.jump_ratio
        )
        if ratios[Gate.REPEAT] > 1:
            contest.take_back_frame()
            self.odometry = odometry
            self._lag.note_repeat()
            return Status.FROZEN_CAMERA

        shown_s = contest.believed.estimator.progress_m / max(speed_mps, _LEAST_PACING_MPS)
        jump_ratio = self.odometry.jump_ratio
        if (scales := self.odometry.scales) is not None:
            tracked = self._change_lens(tracked, frame_bgr, self._zoomed(scales))
        elif not motion or jump_ratio > 1 or self._lag.has_skipped(shown_s, stamp_s, jump_ratio):
            tracked = self._coast(tracked, stamp_s)
        elif self._is_another_lens(contest.believed.estimator.pose.focal_scale):
            # Odometry would take so large an error of focal length for distortion.
            self.odometry = VisualOdometry(_SAME_LENS)
            scale = contest.believed.estimator.take_focal_scale()
            tracked = self._change_lens(tracked, frame_bgr, self._camera.zoomed(scale, scale))
        self._lag.note_picture(stamp_s)
        self.delay.add_turn(stamp_s, tracked.motion.turn_rad if tracked.motion else None)
        contest.doubt_scene(tracked.motion)
        return tracked

    def _grey(self, frame_bgr: np.ndarray) -> GreyFrame:
        return GreyFrame(frame_bgr, self._camera, self._pyramid_of)

    def _reading(self, stamp_s: float) -> Reading:
        """The sensors at this picture's exposure, on the pictures' own clock."""
        return replace(self.delay.reading_at(stamp_s), time_s=stamp_s - self._lag.behind_s)

    def _notice_stall(self, last: Estimator, preview: Preview, stamp_s: float) -> None:
        """After a pause in the pictures, see whether they go on from where they stopped."""
        lag = self._lag
        if lag.may_have_stalled(stamp_s, last.speed_mps):
            following = self._reading(last.reading.time_s + lag.behind_s + lag.step_s)
            shown_s = self.odometry.shown_s(preview, lag.step_s, last.expect(following))
            self.delay.lengthen(lag.stall(stamp_s, shown_s, last.pose.height_m / last.speed_mps))

    def _advance(
        self, frame: GreyFrame, preview: Preview, reading: Reading, ratios: Ratios
    ) -> Tracked:
        """Measure the motion since the last frame, and carry every estimate along it."""
        contest, motion, time_s = self.contest, None, reading.time_s
        if contest is None:
            first = Estimator(self._camera, self._settings, reading, self._area.plane)
            contest = self.contest = Contest(first, self._settings, self._area.terrain)
            self.odometry.start(time_s, preview)
            rate_dps = sensed_rate_dps(None, reading)
        else:
            estimator = contest.believed.estimator
            rate_dps = sensed_rate_dps(estimator.reading, reading)
            self._take_anchor(contest, before_s=(estimator.reading.time_s + time_s) / 2)
            with self._stage("odometry"):
                if estimator.pose.height_m >= _MIN_ODOMETRY_HEIGHT_M:
                    motion = self.odometry.measure(time_s, preview, estimator.expect(reading))
                    ratios[Gate.TRACKS] = MIN_TRACKS / max(self.odometry.tracked, 1)
                    ratios[Gate.JUMP] = self.odometry.jump_ratio
                else:
                    self.odometry.start(time_s, preview)
            if motion is not None:
                self.moved_s, rate_dps = time_s, max(rate_dps, motion.rate_dps)
            with self._stage("estimate"):
                contest.advance(reading, motion, rate_dps)
        self._take_anchor(contest, before_s=math.inf)
        contest.give_up_if_lost()
        return Tracked(frame, preview, contest, motion, rate_dps)

    def _coast(self, tracked: Tracked, stamp_s: float) -> Tracked:
        """This picture does not follow from the last, and that is also how a lag ends."""
        behind_s, self._lag.behind_s = self._lag.behind_s, 0.0
        self.delay.catch_up(behind_s)
        if behind_s:
            self._liveness.note_skip()
        reading = self._reading(stamp_s)
        if tracked.motion or behind_s:
            tracked.contest.take_back_frame()
            tracked.contest.advance(reading, None, tracked.rate_dps)
            self.odometry.start(reading.time_s, tracked.preview)
        return replace(tracked, motion=None)

    def _is_another_lens(self, focal_scale: float) -> bool:
        """A lens that had to be learnt is corrected sooner than the stated one."""
        limit = _SAME_LENS if self._camera is self._lens else _SAME_LEARNT_LENS
        return abs(math.log(focal_scale)) > limit

    def _zoomed(self, scales: np.ndarray) -> Camera:
        """The lens of a picture that has just grown by (2,) `scales`, across and down."""
        lens, camera = self._lens, self._camera.zoomed(*scales)
        changes = np.log([camera.fx_px / lens.fx_px, camera.fy_px / lens.fy_px])
        return lens if np.abs(changes).max() < _SAME_LENS else camera

    def _change_lens(self, tracked: Tracked, frame_bgr: np.ndarray, camera: Camera) -> Tracked:
        self._camera, estimator = camera, tracked.contest.believed.estimator
        self._previewer, frame = Previewer(self._camera), self._grey(frame_bgr)
        preview = self._previewer(frame)
        tracked.contest.change_lens(self._camera, _ZOOM_SIGMA)
        self.odometry.start(estimator.reading.time_s, preview)
        return replace(tracked, frame=frame, preview=preview, motion=None)

    def _take_anchor(self, contest: Contest, before_s: float) -> None:
        if self.anchor is None or self.anchor[2] - self._lag.behind_s > before_s:
            return
        (ne_m, sigma_m, stamp_s), self.anchor = self.anchor, None
        time_s = stamp_s - self._lag.behind_s
        unseen_s = contest.believed.estimator.reading.time_s - time_s
        contest.anchor(ne_m, math.hypot(sigma_m, unseen_travel_m(unseen_s)), time_s)
