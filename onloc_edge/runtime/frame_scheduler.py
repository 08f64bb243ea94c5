"""Pairs each frame with the attitude at its exposure, and skips those that grow stale."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from onloc_edge.autopilot.vehicle import Vehicle
from onloc_edge.cameras.frame import Frame, FrameSource
from onloc_edge.config import Config
from onloc_edge.errors import OnlocError
from onloc_edge.localizer.verdict import Status
from onloc_edge.observation import Observation
from onloc_edge.runtime.ground_hold import GroundHold
from onloc_edge.runtime.worker import MAX_BACKLOG_S, Job, Result, Worker

# An older frame could not be located before its position is too old to send.
_MAX_FRAME_AGE_S = 1.0
_CAMERA_SILENT_S = 2.0
# Telemetry for an exposure comes within this, or not at all.
_TELEMETRY_WAIT_S = 0.3
# Far longer than a search of the largest area.
_HUNG_S = 30.0
_REOPEN_FROZEN_S = 2.0


class FrameScheduler:
    """Nothing is located on the ground, and each lift-off starts the localizer afresh."""

    def __init__(
        self, config: Config, camera: FrameSource, worker: Worker, hold: GroundHold
    ) -> None:
        self._camera, self._worker, self._hold = camera, worker, hold
        self._mount, self._delay_s = config.mount, config.localizer.calibration.delay_s or 0.0
        self.has_camera = False
        # Whether the last frame could be given an attitude.
        self.has_attitude = True
        # Frames that wait for their telemetry, and then for the localizer.
        self._waiting: deque[Frame] = deque()
        self._due: deque[Frame] = deque()
        self._taken_s = self._exposure_s = -math.inf
        self._busy_since_s: float | None = None
        self._frozen_since_s, self._reopenings = math.inf, 0
        self._needs_reset = self._is_lagging = False

    @property
    def is_busy(self) -> bool:
        """Whether a frame is being located."""
        return self._busy_since_s is not None

    def submit(self, vehicle: Vehicle, now_s: float) -> None:
        """Take the camera's newest frame, and start on the oldest one if the localizer is free."""
        frame, waiting, due = self._camera.newest(), self._waiting, self._due
        self.has_camera = frame is not None and now_s - frame.time_s < _CAMERA_SILENT_S
        if vehicle.is_landed(now_s):
            self._needs_reset = True
            waiting.clear()
            due.clear()
        elif frame and frame.time_s > self._taken_s:
            self._taken_s = frame.time_s
            waiting.append(frame)
        while waiting and self._has_telemetry(waiting[0], vehicle, now_s):
            # Once the backlog is too long, only the newest frame counts until the next job.
            self._is_lagging |= bool(due) and waiting[0].time_s - due[0].time_s > MAX_BACKLOG_S
            if self._is_lagging:
                due.clear()
            due.append(waiting.popleft())
        if self._busy_since_s is None and due:
            self._is_lagging = False
            self._offer(due.popleft(), vehicle, now_s)

    def collect(self, now_s: float) -> Result | None:
        """The result, if there is one."""
        if (busy_since_s := self._busy_since_s) is None:
            return None
        if (result := self._worker.poll()) is None:
            if now_s - busy_since_s > _HUNG_S:
                raise OnlocError(
                    "the localizer has hung. Check the engine with `onloc-edge doctor`."
                )
            return None
        self._busy_since_s = None
        is_frozen = result.verdict.status in (Status.FROZEN_CAMERA, Status.LATE_VIDEO)
        self._frozen_since_s = min(self._frozen_since_s, now_s) if is_frozen else math.inf
        if now_s - self._frozen_since_s > _REOPEN_FROZEN_S:
            self._frozen_since_s = math.inf
            self._camera.reopen()
        return result

    def view(
        self, vehicle: Vehicle, now_s: float
    ) -> tuple[Callable[[], np.ndarray] | None, Observation | None]:
        """The newest frame, with the attitude as near its exposure as telemetry has come."""
        if not (self.has_camera and (frame := self._camera.newest())):
            return None, None
        if frame.observation or not vehicle.is_streaming(now_s):
            return frame.read, frame.observation
        exposure_s = frame.time_s - self._delay_s
        time_s = max(
            min(exposure_s, vehicle.reached_s(self._mount)), exposure_s - _TELEMETRY_WAIT_S
        )
        return frame.read, vehicle.observe(time_s, self._mount)

    def _has_telemetry(self, frame: Frame, vehicle: Vehicle, now_s: float) -> bool:
        """Or has waited as long as any would take."""
        exposure_s = frame.time_s - self._delay_s
        has_come = frame.observation or vehicle.has_reached(exposure_s, self._mount)
        return bool(has_come) or now_s - exposure_s >= _TELEMETRY_WAIT_S

    def _offer(self, frame: Frame, vehicle: Vehicle, now_s: float) -> None:
        exposure_s = frame.time_s - self._delay_s
        if now_s - frame.time_s > _MAX_FRAME_AGE_S:
            return
        if frame.observation:
            observation = replace(frame.observation, time_s=exposure_s)
        else:
            observed = vehicle.observe(exposure_s, self._mount)
            self.has_attitude = observed is not None
            if observed is None:
                return
            observation = observed
        if frame.reopenings != self._reopenings:
            self._reopenings = frame.reopenings
            observation = replace(observation, backlog_s=frame.backlog_s)
        # Odometry's first step runs from the frame before, so that is when the anchor holds.
        anchor = self._hold.anchor(max(self._exposure_s, exposure_s - _MAX_FRAME_AGE_S))
        self._worker.submit(Job(frame.read, observation, self._needs_reset, anchor))
        self._busy_since_s, self._exposure_s, self._needs_reset = now_s, exposure_s, False
