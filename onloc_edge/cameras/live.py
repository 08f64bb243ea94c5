"""A camera that is drained by its own thread and reopened whenever it fails."""

import logging
import math
import threading
import time

import cv2
import numpy as np

from onloc_edge.cameras.frame import Frame
from onloc_edge.cameras.names import read_source
from onloc_edge.cameras.recent_views import RecentViews
from onloc_edge.cameras.sources import Source
from onloc_edge.config import CameraSettings
from onloc_edge.errors import InputError, OnlocError
from onloc_edge.geometry.camera import Camera

_log = logging.getLogger(__name__)

_RETRY_S = 1.0
# OpenCV gives up on a silent USB camera after 10 s. Past this the driver itself has hung.
_HUNG_S = 15.0
# It waits 30 s for a pipeline to start, whatever it is told.
_HUNG_OPENING_S = 35.0
# This long with no whole picture is a stall: ten frames of the slowest camera that is of use.
_STALLED_S = 2.5
# Time for a few tries at opening a CSI camera, which takes about three seconds.
_STARTING_S = 10.0
_CLOSE_WAIT_S = 1.0
# Frames this late are not located. A backlog that has not drained by then goes with a reopening.
_BEHIND_S, _BEHIND_FOR_S = 1.0, 1.5
# A backlog that has shrunk by this in that time is draining. Less is jitter.
_DRAINED_S = 0.1
_TO_BGR = {1: cv2.COLOR_GRAY2BGR, 4: cv2.COLOR_BGRA2BGR}


def open_camera(settings: CameraSettings, lens: Camera) -> "LiveCamera":
    """Start the configured camera. One that is not there yet is waited for."""
    source = Source.parse(read_source(settings), lens, settings.rate_hz)
    source.require_backend()
    return LiveCamera(source, lens)


class LiveCamera:
    """Keeps only the newest frame, so a slow reader never works through a backlog."""

    def __init__(self, source: Source, lens: Camera) -> None:
        self.name, self._source, self.lens = source.name, source, lens
        self._frame: Frame | None = None
        self._clock, self._views = source.clock(), RecentViews()
        self._fault: OnlocError | None = None
        self._is_flowing, self._reopenings = False, 0
        self._hung_at_s = time.monotonic() + _HUNG_OPENING_S
        # Once for each outage, so that a missing camera does not keep upsetting its neighbours.
        self._revive_at_s = time.monotonic() + _STARTING_S
        self._closed, self._wants_reopening = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="camera", daemon=True)
        self._thread.start()

    def newest(self) -> Frame | None:
        """The last frame to arrive. Raises `OnlocError` if there will be no more."""
        if self._fault:
            raise self._fault
        now_s = time.monotonic()
        if now_s > self._revive_at_s:
            self._is_flowing, self._revive_at_s = False, math.inf
            self._source.revive()
        if now_s > self._hung_at_s:
            raise InputError(self.name, "has hung in its driver", "Check the camera and its cable")
        return self._frame

    def reopen(self) -> None:
        """Close and open the device at its next frame."""
        self._wants_reopening.set()

    def close(self) -> None:
        """Release the device, unless its driver will not let go."""
        self._closed.set()
        self._thread.join(_CLOSE_WAIT_S)

    def _run(self) -> None:
        is_first = True
        while not self._closed.is_set():
            before = self._frame
            self._wants_reopening.clear()
            self._hung_at_s = time.monotonic() + _HUNG_OPENING_S
            capture = self._source.open()
            try:
                self._drain(capture)
            except cv2.error:
                pass  # A damaged picture: the device is opened afresh.
            except InputError as fault:
                self._fault = fault
                return
            finally:
                if self._is_flowing:
                    self._is_flowing, self._revive_at_s = False, time.monotonic() + _STARTING_S
                capture.release()
            if (is_first or self._frame is not before) and not self._closed.is_set():
                _log.warning("%s delivers no frames; trying again each second", self.name)
            is_first, self._hung_at_s = False, time.monotonic() + _HUNG_S
            self._closed.wait(_RETRY_S)

    def _drain(self, capture: cv2.VideoCapture) -> None:
        backlog: _Backlog | None = None
        whole_at_s = time.monotonic()
        self._hung_at_s = whole_at_s + _HUNG_S
        while not (self._closed.is_set() or self._wants_reopening.is_set()) and capture.grab():
            arrival_s = time.monotonic()
            self._hung_at_s = arrival_s + _HUNG_S
            stamp_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1e3
            is_whole, picture = capture.retrieve()
            if not is_whole:
                # A pipeline's `grab` succeeds even when it has timed out.
                if arrival_s - whole_at_s > _STALLED_S:
                    return
                continue
            whole_at_s, self._revive_at_s = arrival_s, arrival_s + _STALLED_S
            self._is_flowing = True
            frame_bgr = self._as_bgr(picture)
            if backlog is None:
                self._reopenings += self._frame is not None
                self._clock.reconnect(self._views.seen_at_s(frame_bgr))
            time_s = self._clock(stamp_s, arrival_s)
            self._views.add(time_s, frame_bgr)
            if not self._clock.is_on_trial:
                self._publish(time_s, frame_bgr)
            backlog = backlog or _Backlog(has_survived=arrival_s - time_s > _BEHIND_S)
            if backlog.needs_reopening(arrival_s - time_s, arrival_s):
                _log.warning("%s is %.1f s behind", self.name, arrival_s - time_s)
                return

    def _publish(self, time_s: float, frame_bgr: np.ndarray) -> None:
        self._frame = Frame(time_s, lambda: frame_bgr, None, self._reopenings, self._clock.hidden_s)

    def _as_bgr(self, frame_bgr: np.ndarray) -> np.ndarray:
        channels = np.atleast_3d(frame_bgr).shape[2]
        if frame_bgr.dtype != np.uint8 or channels not in (3, *_TO_BGR):
            cause = f"delivers {channels} channels of {frame_bgr.dtype}"
            raise InputError(self.name, cause, "Have it deliver 8-bit BGR or grey")
        if channels in _TO_BGR:
            frame_bgr = cv2.cvtColor(frame_bgr, _TO_BGR[channels])
        (height_px, width_px), lens = frame_bgr.shape[:2], self.lens
        if (width_px, height_px) != (lens.width_px, lens.height_px):
            raise InputError(
                self.name,
                f"delivers {width_px} × {height_px} px, but camera.calibration is for"
                f" {lens.width_px} × {lens.height_px}",
                "Calibrate the camera at a size that it offers",
            )
        return frame_bgr


class _Backlog:
    """Of one connection. Reopening only adds to a backlog that survives it, so that may drain."""

    def __init__(self, has_survived: bool) -> None:
        self._has_survived = has_survived
        self._since_s, self._first_age_s = math.inf, math.inf

    def needs_reopening(self, age_s: float, now_s: float) -> bool:
        if age_s <= _BEHIND_S:
            self._since_s, self._has_survived = math.inf, False
        elif self._since_s > now_s or (
            self._has_survived and age_s < self._first_age_s - _DRAINED_S
        ):
            self._since_s, self._first_age_s = now_s, age_s
        return now_s - self._since_s > _BEHIND_FOR_S
