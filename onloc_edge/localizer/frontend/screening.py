"""Frames that are not worth matching: dark, blank or frozen."""

import math

import cv2
import numpy as np

from onloc_edge.geometry.attitude import vector_between_rad
from onloc_edge.localizer.frontend.preview import Preview
from onloc_edge.localizer.sensors import Reading
from onloc_edge.localizer.verdict import Status

# With 99 % of the picture under this grey level, what remains is noise and a few lamps.
_DARKEST_LEVEL = 16
# Mean absolute detail, in grey levels, of fog, cloud or a covered lens.
_LEAST_DETAIL = 0.5
# A live sensor's noise, and the least vibration, change the preview by more than this.
_LEAST_CHANGE_LEVELS = 0.01
# A stuck picture that is compressed again gains noise but moves less than this.
_STILL_PX = 0.1
_STILL_PROBES_ACROSS = 6
# No multicopter brakes harder, so a picture that stops sooner has frozen.
_MAX_BRAKING_MPS2 = 10.0
# Motion that the other sensors report while the picture stands still, past their own noise.
_UNSEEN_TURN_SIGMAS, _UNSEEN_CLIMB_M = 5.0, 15.0
# The speed must have been plain to see, in preview pixels a frame, for its end to mean anything.
_PLAIN_MOTION_PX = 0.5


class Screen:
    """Judges each picture alone and against the one before."""

    def __init__(self) -> None:
        self._last: Preview | None = None
        self._last_time_s = 0.0
        self._last_shift_px = 0.0
        self._still_since: tuple[Preview, Reading] | None = None
        self._frozen = False

    def refusal(self, preview: Preview, reading: Reading, speed_mps: float) -> Status | None:
        """Why this frame is useless, if it is. `speed_mps` is the last one measured."""
        last, self._last = self._last, preview
        interval_s, self._last_time_s = reading.time_s - self._last_time_s, reading.time_s
        if (preview.grey > _DARKEST_LEVEL).mean() < 0.01:
            return Status.TOO_DARK
        if cv2.mean(cv2.absdiff(preview.detail, 128))[0] < _LEAST_DETAIL:
            return Status.FEATURELESS
        if last is None:
            return None
        if cv2.mean(cv2.absdiff(preview.grey, last.grey))[0] < _LEAST_CHANGE_LEVELS:
            return Status.FROZEN_CAMERA

        # Measured from where the stillness began, so that a slow drift adds up and ends it.
        shift_px = _median_shift_px(self._still_since[0] if self._still_since else last, preview)
        was_moving, self._last_shift_px = self._last_shift_px > _PLAIN_MOTION_PX, shift_px
        if shift_px > _STILL_PX:
            self._still_since, self._frozen = None, False
            return None
        self._still_since = self._still_since or (preview, reading)
        stopped_dead = was_moving and speed_mps > _MAX_BRAKING_MPS2 * interval_s
        self._frozen |= stopped_dead or _moved_unseen(self._still_since[1], reading)
        return Status.FROZEN_CAMERA if self._frozen else None


def _moved_unseen(before: Reading, now: Reading) -> bool:
    turn_rad = vector_between_rad(before.ned_from_camera, now.ned_from_camera)
    about_north, about_east, about_down = np.degrees(turn_rad)
    about_down *= before.has_heading and now.has_heading
    noise = _UNSEEN_TURN_SIGMAS * math.sqrt(2)
    return bool(
        math.hypot(about_north, about_east) > noise * now.tilt_sigma_deg
        or abs(about_down) > noise * now.yaw_sigma_deg
        or abs(now.rel_alt_m - before.rel_alt_m) > _UNSEEN_CLIMB_M
    )


def _median_shift_px(before: Preview, after: Preview) -> float:
    rows, cols = before.detail.shape
    shares = (np.arange(_STILL_PROBES_ACROSS) + 0.5) / _STILL_PROBES_ACROSS
    probes = np.stack(np.meshgrid(shares * cols, shares * rows), -1).reshape(-1, 1, 2)
    probes = probes.astype(np.float32)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before.detail, after.detail, probes, None, maxLevel=0
    )
    shifts_px = np.linalg.norm(moved - probes, axis=-1)[found.astype(bool)]
    return float(np.median(shifts_px)) if len(shifts_px) else math.inf
