"""The camera's delay: the shift in time at which the pictures turn as the sensors do."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from onloc_edge.geometry.attitude import vector_between_rad
from onloc_edge.geometry.interpolation import Blend, blend_at
from onloc_edge.localizer.sensors import GYRO_MAX_INTERVAL_S, Reading

# Cameras on a cable are within a tenth of a second, and network cameras within half a second.
_UNKNOWN_SIGMA_S, _LEAST_SIGMA_S = 0.2, 0.01
# An aircraft can stray too far from its course in a longer delay than this.
MAX_DELAY_S = 1.0
# A backlog that has outlived a reopening lies this many sigmas out.
_BACKLOG_SIGMAS = 2.0
# Fine where a camera's own delay lies, and coarse as far as a filled buffer reaches.
_CANDIDATES_S = np.concatenate([np.arange(-0.1, 1.0, 0.02), np.arange(1.0, 5.01, 0.1)])
# The share of cameras whose delay is far from what is believed of it.
_WRONG_SHARE = 1e-5
# One turn may match another by chance, so its log likelihood ratio counts for no more than this.
_MOST_GAIN = 4.0
# Turns are compared over this time, and so many seconds of them are compared so often.
_BASELINE_S, _WINDOW_S, _TEST_INTERVAL_S = 0.3, 10.0, 0.25
# So many windows in a row hold about as much as one.
_OVERLAP = 10
# Shares of the stated tilt's and heading's sigmas that are new in a turn, and a gyro's error in it.
_TILT_SHARE, _YAW_SHARE, _GYRO_SIGMA_DEG = 0.35, 0.6, 0.12
# A wrong lens or mount misjudges a turn by this share. Larger misses follow Student's t.
_TURN_SHARE, _DEGREES_OF_FREEDOM = 0.1, 4.0
# The pictures must explain the sensors' turns this well, or the sensors are simply wrong.
_EXPLAINED_SHARE, _LEAST_EXPLAINED = 0.6, 6.0
# A window moves the delay when it shows it this well, or shows it out by this many sigmas.
_CLEAR_SIGMA_S, _SIGMAS = 0.04, 3.0
# Across a longer gap, two readings say nothing of the time between them.
_MAX_GAP_S = 2.5


@dataclass(frozen=True, eq=False)
class _Sample:
    """`swept_rad`, (3,), sums the turns about the camera's axes, and `sigmas_rad` are a turn's."""

    reading: Reading
    swept_rad: np.ndarray
    sigmas_rad: tuple[float, float]


class Delay:
    """`delay_s` is on top of any that was stated. Give it each reading, then the picture's turn."""

    def __init__(self, is_stated: bool) -> None:
        self._first_sigma_s = _LEAST_SIGMA_S if is_stated else _UNKNOWN_SIGMA_S
        self._samples: deque[_Sample] = deque()
        # Each picture's time, the sum of its turns, and how often they were not measured.
        self._pictures: deque[np.ndarray] = deque()
        self._tested_s, self._doubted_s = -math.inf, 0.0
        self.delay_s, self.sigma_s = 0.0, self._first_sigma_s

    @property
    def _window_s(self) -> float:
        """Long enough for the present delay and every candidate to see the same turns."""
        return _WINDOW_S + max(self.delay_s - _CANDIDATES_S[-1], 0.0)

    def catch_up(self, lost_s: float) -> None:
        """The pictures have skipped, which makes up the time that they lost, and any backlog."""
        self.lengthen(-min(lost_s, max(self.delay_s, 0.0)))
        if self.delay_s > MAX_DELAY_S:
            self.delay_s, self.sigma_s = 0.0, max(self.sigma_s, self._first_sigma_s)
            self._pictures.clear()

    def doubt(self, backlog_s: float) -> None:
        """The camera was reopened. Only turns can show what is left of its delay and backlog."""
        behind_s = min(backlog_s + max(self.delay_s, 0.0), _CANDIDATES_S[-1])
        # A few seconds between two reopenings can show that video is late, but not how late.
        self._doubted_s = max(behind_s, self._doubted_s if self.delay_s > MAX_DELAY_S else 0.0)
        self.sigma_s = max(self.sigma_s, self._doubted_s / _BACKLOG_SIGMAS)
        self._pictures.clear()

    def lengthen(self, lost_s: float) -> None:
        """The pictures from now on are this much later than those so far."""
        self.delay_s += lost_s
        for picture in self._pictures:
            picture[0] += lost_s

    def add_reading(self, reading: Reading) -> None:
        """Take the sensors at a frame's timestamp."""
        samples = self._samples
        samples.append(_sample(samples[-1] if samples else None, reading))
        while reading.time_s - samples[0].reading.time_s > self._window_s + _CANDIDATES_S[-1]:
            samples.popleft()

    def reading_at(self, picture_s: float) -> Reading:
        """The sensors as they stood when the picture of this time was exposed."""
        samples = self._samples
        times_s = [each.reading.time_s for each in samples]
        exposure_s = max(picture_s - self.delay_s, times_s[0])
        reading = samples[int(np.abs(np.subtract(times_s, exposure_s)).argmin())].reading
        if reading.time_s != exposure_s and (
            blend := blend_at(times_s, exposure_s, _MAX_GAP_S, step=-(exposure_s > times_s[-1]))
        ):
            pair = samples[blend.before].reading, samples[blend.after].reading
            reading = _blended(reading, *pair, blend)
        sigmas_deg = self._spread_deg(reading, np.subtract(times_s, exposure_s))
        return replace(
            reading, time_s=picture_s, delay_sigma_s=self.sigma_s, delay_sigmas_deg=sigmas_deg
        )

    def add_turn(self, picture_s: float, turn_rad: np.ndarray | None) -> None:
        """Take the (3,) turn about the camera's axes since the last picture, if it was measured."""
        pictures = self._pictures
        step = np.array([0, 0, 0, 1]) if turn_rad is None else np.append(turn_rad, 0)
        pictures.append(np.append(picture_s, step + (pictures[-1][1:] if pictures else 0)))
        while picture_s - pictures[0][0] > self._window_s:
            pictures.popleft()
        if picture_s - self._tested_s >= _TEST_INTERVAL_S:
            self._tested_s = picture_s
            self._test()

    def _spread_deg(self, chosen: Reading, offsets_s: np.ndarray) -> np.ndarray:
        """(3,) sigmas such that no reading is more of them away in attitude than it is in time.

        A rate would miss a quick lean that is over before the pictures show it.
        """
        ratios, spread_rad = np.abs(offsets_s) / self.sigma_s, np.zeros(3)
        for index in np.flatnonzero(ratios < _SIGMAS):
            other = self._samples[index].reading
            if (other.has_tilt, other.has_heading) == (chosen.has_tilt, chosen.has_heading):
                turn_rad = vector_between_rad(chosen.ned_from_camera, other.ned_from_camera)
                spread_rad = np.maximum(spread_rad, np.abs(turn_rad) / max(ratios[index], 1.0))
        return np.degrees(spread_rad)

    def _test(self) -> None:
        """A window that knows more, or that rules the old delay out, replaces what was known."""
        delays_s = np.append(_CANDIDATES_S, self.delay_s)
        fits, unexplained, shares = self._fits(delays_s)
        gains = self._gains(fits, shares)
        # No candidate stands for a delay beyond them all, so one must beat it at the prior's odds.
        if self.delay_s > _CANDIDATES_S[-1] and gains.max() < -math.log(_WRONG_SHARE):
            return
        ratios = (_CANDIDATES_S - self.delay_s) / max(self.sigma_s, _UNKNOWN_SIGMA_S)
        widths_s = np.gradient(_CANDIDATES_S)
        weights = np.exp(gains - gains.max()) * (np.exp(-(ratios**2) / 2) + _WRONG_SHARE) * widths_s
        best = weights.argmax()
        signal = -unexplained @ shares[best]
        explained = signal + fits[best] @ shares[best]
        noise = np.count_nonzero(shares[best]) * 3 / 2
        if explained < max(_LEAST_EXPLAINED, _EXPLAINED_SHARE * (signal - noise)):
            return
        mean_s = float(np.average(_CANDIDATES_S, weights=weights))
        variance = np.average((_CANDIDATES_S - mean_s) ** 2 + widths_s**2 / 12, weights=weights)
        sigma_s = max(math.sqrt(variance), _LEAST_SIGMA_S)
        apart_s = abs(mean_s - self.delay_s)
        is_ruled_out = apart_s > _SIGMAS * math.hypot(sigma_s, self.sigma_s)
        # The mean of a vague window lies far from nil only because delays are positive.
        is_clear = sigma_s < _CLEAR_SIGMA_S or apart_s > _SIGMAS * sigma_s
        if is_ruled_out or (is_clear and 2 * sigma_s < self.sigma_s):
            self.delay_s, self.sigma_s = mean_s, sigma_s
        elif is_clear:
            share = self.sigma_s**2 / (self.sigma_s**2 + _OVERLAP * sigma_s**2)
            self.delay_s += share * (mean_s - self.delay_s)
        self.sigma_s = min(self.sigma_s, math.hypot(sigma_s, mean_s - self.delay_s))

    def _gains(self, fits: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Each candidate's log likelihood ratio over the old delay, which is the last row.

        A delay must not win by pairing off what fits badly anyway. So the two are compared on the
        same readings and on the same pictures, and only what both show counts.
        """
        ends_s = np.array([each.reading.time_s for each in self._samples])
        readings = np.arange(len(ends_s))
        pictures = np.interp(ends_s + _CANDIDATES_S[:, None] - self.delay_s, ends_s, readings)
        gains = []
        for same in (readings, np.rint(pictures).astype(int)):
            each = shares[:-1] * (shares[-1, same] > 0) * (fits[:-1] - fits[-1, same])
            gains.append(np.clip(each, -_MOST_GAIN, _MOST_GAIN).sum(axis=1))
        return np.median([*gains, np.zeros(len(_CANDIDATES_S))], axis=0)

    def _fits(self, delays_s: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For D delays and N turns of the sensors: (D, N) log likelihoods and their weights.

        Between the two come the (N,) log likelihoods had the pictures not turned at all. It is the
        pictures that are interpolated, since that would smooth the sensors' noise.
        """
        samples, pictures = self._samples, np.array(self._pictures)
        ends_s = np.array([each.reading.time_s for each in samples])
        starts = np.maximum(np.searchsorted(ends_s, ends_s - _BASELINE_S + 1e-3) - 1, 0)
        swept_rad = np.array([each.swept_rad for each in samples])
        downs = np.array([each.reading.ned_from_camera[2] for each in samples])
        sensed_rad = swept_rad - swept_rad[starts]
        sigmas_rad = np.array([each.sigmas_rad for each in samples])
        sigmas_rad = np.array(
            [sigmas_rad[first : end + 1].max(axis=0) for end, first in enumerate(starts)]
        )
        variances = sigmas_rad**2 + _TURN_SHARE**2 * (sensed_rad**2).sum(axis=1, keepdims=True)

        def fit(misses_rad: np.ndarray) -> np.ndarray:
            yaws2 = (misses_rad * downs).sum(axis=-1) ** 2
            tilts2 = (misses_rad**2).sum(axis=-1) - yaws2
            squares = tilts2 / variances[:, 0] + yaws2 / variances[:, 1]
            return -(_DEGREES_OF_FREEDOM + 3) / 2 * np.log1p(squares / _DEGREES_OF_FREEDOM)

        shown_s = ends_s + delays_s[:, None]
        shown = np.dstack([np.interp(shown_s, pictures[:, 0], each) for each in pictures.T[1:]])
        turns = shown - shown[:, starts]
        is_inside = (shown_s[:, starts] >= pictures[0, 0]) & (shown_s <= pictures[-1, 0])
        # Turns that overlap count together as one.
        shares = np.diff(ends_s, prepend=ends_s[0]) / np.maximum(ends_s - ends_s[starts], 1e-9)
        is_seen = is_inside & (turns[..., 3] == 0)
        return fit(sensed_rad - turns[..., :3]), fit(sensed_rad), shares * is_seen


def _sample(last: _Sample | None, now: Reading) -> _Sample:
    if last is None:
        return _Sample(now, np.zeros(3), (math.radians(_GYRO_SIGMA_DEG),) * 2)
    before, interval_s = last.reading, now.time_s - last.reading.time_s
    rates_rps = before.rates_camera_rps, now.rates_camera_rps
    if rates_rps[0] is not None and rates_rps[1] is not None and interval_s <= GYRO_MAX_INTERVAL_S:
        turn_rad, sigmas_deg = (rates_rps[0] + rates_rps[1]) / 2 * interval_s, [_GYRO_SIGMA_DEG] * 2
    else:
        turn_rad = vector_between_rad(np.eye(3), before.ned_from_camera.T @ now.ned_from_camera)
        has_headings = before.has_heading and now.has_heading
        yaw_sigma_deg = _YAW_SHARE * now.yaw_sigma_deg if has_headings else 1e6
        has_tilts = before.has_tilt and now.has_tilt
        sigmas_deg = [_TILT_SHARE * now.tilt_sigma_deg if has_tilts else 1e6, yaw_sigma_deg]
    return _Sample(now, last.swept_rad + turn_rad, tuple(np.radians(sigmas_deg)))


def _blended(nearest: Reading, before: Reading, after: Reading, blend: Blend) -> Reading:
    if (before.has_tilt, before.has_height) != (after.has_tilt, after.has_height):
        return nearest
    rel_alt_m = float(blend.linear(before.rel_alt_m, after.rel_alt_m))
    blended = replace(nearest, rel_alt_m=rel_alt_m)
    if before.has_heading == after.has_heading:
        attitude = blend.rotation(before.ned_from_camera, after.ned_from_camera)
        blended = replace(blended, ned_from_camera=attitude)
    if before.rates_camera_rps is not None and after.rates_camera_rps is not None:
        rates_rps = blend.linear(before.rates_camera_rps, after.rates_camera_rps)
        blended = replace(blended, rates_camera_rps=rates_rps)
    return blended
