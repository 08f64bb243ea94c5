"""Whether the camera is live. A picture may repeat only if the aircraft can be where it was."""

import math
import zlib

import cv2
import numpy as np

from onloc_edge.geometry.attitude import turn_between_deg
from onloc_edge.localizer.estimator.estimator import Estimator
from onloc_edge.localizer.frontend.preview import Preview
from onloc_edge.localizer.integrity.stillness import Standstill, unseen_stop
from onloc_edge.localizer.odometry.motion import Motion
from onloc_edge.localizer.sensors import Reading
from onloc_edge.localizer.unseen import STOPPING_MPS2
from onloc_edge.localizer.verdict import worst_sigma

# The frames that are remembered, which bounds the length of a loop that can be seen.
_FRAMES = 512
# Pictures are compared so coarsely that noise and jitter do not hide a repeat. Two that correlate
# this well are within about half a pixel of each other.
_COLS, _ROWS, _DETAIL_PX, _SAME_CORRELATION, _SAME_PX = 40, 24, 5, 0.8, 0.5
# A stuck camera must show a picture that is newer than any jitter makes it.
_STILL_STUCK_CORRELATION = 0.55
# Odometry's travel may be this many sigmas short, and jitter moves it by this share of the height.
_SIGMAS, _JITTER_SHARE = 3.0, 0.003
# What the sensors may show between two equal pictures: sigmas of a turn, and a climb in metres or
# as a share of the height.
_TURN_SIGMAS, _CLIMB_M, _CLIMB_SHARE = 7.0, 15.0, 0.2
# A step that lands on an earlier picture is suspect, so it may use only this share of its reach.
_RETURN_JUMP_RATIO = 0.6
# A stop, and the pictures that judge it, lie within this time, also when some of them are black.
_STOP_S = 10.0

_RECORD = np.dtype(
    [
        ("time_s", float),
        ("checksum", np.int64),
        # The distance flown until now, the measured speed, and the least that it can have ended at.
        ("flown_m", float),
        ("mean_speed_mps", float),
        ("speed_mps", float),
        ("ned_from_camera", float, (3, 3)),
        ("has_heading", bool),
        ("rel_alt_m", float),
        # The sensors' turns and climbs until this frame, without their steps.
        ("swept", float, 5),
    ]
)


class Liveness:
    """Call `is_stuck` with each picture, and then `test_ratio` if the estimate has taken it."""

    def __init__(self, timing_sigma_s: float) -> None:
        self._timing_sigma_s = timing_sigma_s
        self._thumbnails = np.zeros((_FRAMES, _ROWS * _COLS), np.float32)
        self._records, self._count = np.zeros(_FRAMES, _RECORD), 0
        self._thumbnail, self._checksum = self._thumbnails[0].copy(), 0
        self._same = self._records[:0]
        self._is_stuck = False
        self._standstill: Standstill | None = None

    def is_stuck(self, preview: Preview) -> bool:
        """Whether this picture is a copy, or one more from a camera that has failed the test."""
        self._thumbnail, self._checksum = _thumbnail(preview), zlib.crc32(preview.grey.data)
        correlations = self._thumbnails @ self._thumbnail
        self._same = self._records[correlations >= _SAME_CORRELATION]
        self._is_stuck &= bool(correlations.max() >= _STILL_STUCK_CORRELATION)
        if self._standstill and not self._standstill.holds(self._thumbnail):
            self._standstill = None
        return bool(self._is_stuck or self._standstill) or self._checksum in self._same["checksum"]

    def test_ratio(
        self, estimator: Estimator, motion: Motion | None, preview: Preview, jump_ratio: float
    ) -> float:
        """How far the aircraft has moved since this picture was new, over how far it may have.

        `jump_ratio` is odometry's, which tests the last step alone.
        """
        record = self._record(estimator, motion)
        ratio = 0.0
        if len(self._same):
            turned = self._sensed_ratio(record, estimator)
            ratio = max(turned, self._travel_ratio(record, estimator, motion, preview))
            since = self._records[: self._count]
            since = since[since["time_s"] > self._same["time_s"].max()]
            # A hover comes back to its earlier pictures all the time.
            is_return = np.isfinite(since["speed_mps"]).any()
            ratio = max(ratio, is_return * jump_ratio / _RETURN_JUMP_RATIO)
        self._is_stuck = ratio > 1
        if self._is_stuck:
            return ratio
        slot, self._count = self._count % _FRAMES, self._count + 1
        self._records[slot], self._thumbnails[slot] = record, self._thumbnail
        if len(self._same) and (standstill := self._unseen_stop()):
            ratio = max(ratio, standstill.test_ratio)
            self._standstill = standstill if ratio > 1 else None
        return ratio

    def note_skip(self) -> None:
        """The last picture's step was a skip in time, so it showed no speed."""
        last = self._records[(self._count - 1) % _FRAMES]
        last["speed_mps"] = last["mean_speed_mps"] = math.nan

    def _unseen_stop(self) -> Standstill | None:
        slots = np.arange(max(self._count - _FRAMES, 0), self._count) % _FRAMES
        slots = slots[self._records["time_s"][slots] >= self._records["time_s"].max() - _STOP_S]
        recent = (self._records[name][slots] for name in ("time_s", "mean_speed_mps", "flown_m"))
        return unseen_stop(lambda chosen: self._thumbnails[slots[chosen]], *recent)

    def _record(self, estimator: Estimator, motion: Motion | None) -> np.ndarray:
        reading, last = estimator.reading, self._records[(self._count - 1) % _FRAMES]
        speed_mps, swept = math.nan, np.zeros(5)
        if motion is not None:
            # The velocity is a mean, and the aircraft may have been braking all through it.
            mean_mps, covariance = estimator.velocity_ne(motion)
            if (sure_mps := math.hypot(*mean_mps) - _SIGMAS * worst_sigma(covariance)) > 0:
                speed_mps = sure_mps - STOPPING_MPS2 * motion.velocity.interval_s / 2
        if self._count:
            # No single step counts for a whole limit, since a sensor may reset in a true hover.
            half = _limits(estimator) / 2
            swept = last["swept"] + np.clip(_sensed_change(last, reading), -half, half)
        flown_m = last["flown_m"] + estimator.progress_m
        sensed = reading.ned_from_camera, reading.has_heading, reading.rel_alt_m
        return np.array(
            (
                reading.time_s,
                self._checksum,
                flown_m,
                estimator.speed_mps,
                speed_mps,
                *sensed,
                swept,
            ),
            _RECORD,
        )

    def _sensed_ratio(self, record: np.ndarray, estimator: Estimator) -> float:
        """The turn or climb that the sensors show since the picture was first seen."""
        first = self._same[self._same["time_s"].argmin()]
        changes = record["swept"] - first["swept"], _sensed_change(first, estimator.reading)
        # A camera that flies on keeps its picture by tilting towards the same ground.
        flown_m, limits = abs(record["flown_m"] - first["flown_m"]), _limits(estimator)
        limits[:3] += math.degrees(flown_m / estimator.pose.height_m)
        # A camera that is later than believed has yet to show the last of the turn.
        late_deg = _SIGMAS * estimator.reading.delay_sigmas_deg
        limits[:4] += [*[math.hypot(*late_deg[:2])] * 3, late_deg[2]]
        return float((np.abs(changes).min(axis=0) / limits).max())

    def _travel_ratio(
        self, record: np.ndarray, estimator: Estimator, motion: Motion | None, preview: Preview
    ) -> float:
        """Each frame since the picture was first seen sets a least distance that must follow it."""
        since = self._records[: self._count]
        since = since[
            (since["time_s"] >= self._same["time_s"].min()) & np.isfinite(since["speed_mps"])
        ]
        pose, flown_m = estimator.pose, record["flown_m"]
        if motion is None:
            flown_m = self._same["flown_m"].max() + pose.height_m * _same_share(
                preview, pose.ned_from_camera[2]
            )
        speeds_mps, ages_s = since["speed_mps"], record["time_s"] - since["time_s"]
        # One that may already have stopped may also be on its way back.
        braking_s = np.minimum(ages_s, np.where(speeds_mps > 0, speeds_mps / STOPPING_MPS2, np.inf))
        least_m = speeds_mps * braking_s - STOPPING_MPS2 * braking_s**2 / 2
        allowed_m = (
            _JITTER_SHARE * pose.height_m + _SIGMAS * self._timing_sigma_s * since["mean_speed_mps"]
        )
        return float(((least_m - (flown_m - since["flown_m"])) / allowed_m).max(initial=0.0))


def _thumbnail(preview: Preview) -> np.ndarray:
    """Of unit length. Its contrast is even, so that a horizon counts no more than the ground."""
    small = cv2.resize(preview.grey, (_COLS, _ROWS), interpolation=cv2.INTER_AREA).astype(
        np.float32
    )
    detail = small - cv2.blur(small, (_DETAIL_PX,) * 2)
    detail /= cv2.blur(np.abs(detail), (_DETAIL_PX,) * 2) + 1
    return detail.ravel() / (np.linalg.norm(detail) + 1e-6)


def _same_share(preview: Preview, down_camera: np.ndarray) -> float:
    """The travel, as a share of the height, over which a picture may still look the same."""
    camera = preview.camera
    same_rad = _SAME_PX * camera.width_px / _COLS / camera.fx_px
    descents = np.maximum(preview.rays[::16, ::16] @ down_camera, 0)
    return same_rad / float(np.mean(descents**2))


def _sensed_change(before: np.ndarray, now: Reading) -> np.ndarray:
    """(5,) degrees of tilt along the camera's axes, degrees of heading, and metres of climb."""
    tilt_deg = np.degrees(now.ned_from_camera[2] - before["ned_from_camera"][2])
    turn_deg = turn_between_deg(before["ned_from_camera"], now.ned_from_camera)
    has_headings = before["has_heading"] and now.has_heading
    return np.array([*tilt_deg, turn_deg * has_headings, now.rel_alt_m - before["rel_alt_m"]])


def _limits(estimator: Estimator) -> np.ndarray:
    reading = estimator.reading
    turns_deg = _TURN_SIGMAS * np.array([*[reading.tilt_sigma_deg] * 3, reading.yaw_sigma_deg])
    return np.append(turns_deg, max(_CLIMB_M, _CLIMB_SHARE * estimator.pose.height_m))
