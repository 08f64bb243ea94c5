"""The calibration that best reconciles the sightings with what the aircraft reported."""

import math
from collections.abc import Collection, Mapping

import numpy as np
from scipy.spatial.transform import Rotation

from onloc_calibration.mount.motion import Reports, has_neighbours, headed_as, turning
from onloc_calibration.mount.noise import USUAL_TUNING, Noise, channel_effects, channel_steps, tune
from onloc_calibration.mount.sightings import DISTORTION, SIZE, Sighting
from onloc_calibration.mount.unknowns import CLEAR_SIGMAS, UNKNOWNS, Estimate, Measurement, Unknown
from onloc_edge.area.layout import MapOffset
from onloc_edge.geometry.attitude import angles_from_rotation, rotation_from_angles, wrap_deg
from onloc_edge.localizer.measurement import DOWN, FOCAL, HEADING, POSITION, TURN
from onloc_edge.localizer.settings import Calibration

# The last two are not stored, since the localizer learns them in each flight: the height of the
# ground's datum over take-off, and the lens's distortion, which would pass for focal length.
_MOUNT, _DELAY, _FOCAL, _OFFSET, _DATUM, _DISTORTION = slice(0, 3), 3, 4, slice(5, 7), 7, 8
_EXPECTED = np.array([*(unknown.expected for unknown in UNKNOWNS), 1000.0, 0.025])
_RADIAN = math.radians(1)
# A heading stated as this poor is usually the GNSS course, which lags the nose in every turn.
_COURSE_LIKE_SIGMA_DEG = 3.0
# One honest sighting in a thousand stands out by more; those that do are weighted down.
_OUTLIER_SQUARED_SIGMAS = 24.0
# Straight down from one height, a longer lens looks like a lower flight. All that tells them apart
# is then the DEM's errors and the buildings, which mislead. This slant or climb outweighs them.
_FOCAL_OFF_NADIR_DEG, _FOCAL_CLIMB_SHARE = 15.0, 0.3
_ROUNDS = 4
# Each is long enough to have errors of its own, and there are enough to give a scatter.
_JACKKNIFE_BLOCKS = 4
# How firmly each channel is held while the pictures alone give the attitude.
_PINNED_SIGMAS = np.array(
    [0.5, 0.5, 10.0, np.inf, np.inf, np.inf, 0.01, 0.04, 0.04, 0.01, 0.01, 0.02]
)


def estimate(
    reports: Reports,
    sightings: Mapping[int, Sighting],
    start: Calibration,
    start_offset: MapOffset,
    allowed_s: float = 0.0,
    held: Collection[Unknown] = (),
) -> Estimate:
    """Fit sightings, keyed by report. The reports already allow for a delay of `allowed_s`.

    Unknowns that are `held` keep their start, whatever the sightings say.
    """
    model = _Model(reports, sightings, allowed_s)
    first = model.values_of(start, start_offset)
    values, trust = first.copy(), np.ones(len(sightings))
    may_move = np.array([*(unknown not in held for unknown in UNKNOWNS), True, True])
    may_move[_FOCAL] &= model.shows_focal_length()
    # The first round is not tuned: a wander that was fitted to false fixes would hide them.
    tuning = USUAL_TUNING
    for round_number in range(_ROUNDS):
        residuals, jacobian, instruments = model.linearise(values)
        # From the start, in units of what is expected, so that every prior is one.
        residuals = residuals + jacobian @ (values - first)
        jacobian, instruments = jacobian * _EXPECTED, instruments * _EXPECTED
        information = model.information * trust[:, None, None]
        if 0 < round_number < _ROUNDS - 1:
            tuning = tune(model.steps, information, jacobian, residuals)
        noise = Noise(model.steps, information, tuning)
        columns = np.dstack([instruments, jacobian, residuals])
        change, sigmas, free = _solve_determined(noise.products(columns), may_move)
        values = first + change * _EXPECTED
        surprises = noise.surprises(residuals - jacobian @ change) / trust
        trust = 1 / np.maximum(surprises / _OUTLIER_SQUARED_SIGMAS, 1) ** 2

    scatter = _jackknife_sigmas(model.steps, information, tuning, columns, free)
    sigmas = np.minimum(np.maximum(sigmas, scatter), 1) * _EXPECTED
    calibration = model.calibration_of(values)
    if not free[_DELAY]:
        calibration = calibration.model_copy(update={"delay_s": start.delay_s})
    north_m, east_m = values[_OFFSET].round(2).tolist()
    return Estimate(
        calibration,
        MapOffset(north_m=north_m, east_m=east_m),
        [
            Measurement(
                unknown,
                float(values[i]),
                math.hypot(sigmas[i], unknown.floor),
                bool(free[i]),
                float(first[i]),
            )
            for i, unknown in enumerate(UNKNOWNS)
        ],
    )


def _jackknife_sigmas(
    steps: np.ndarray,
    information: np.ndarray,
    tuning: np.ndarray,
    columns: np.ndarray,
    free: np.ndarray,
) -> np.ndarray:
    """From how far the parts of the flight disagree, which shows errors that no model names."""
    changes = []
    for block in np.array_split(np.arange(len(steps)), _JACKKNIFE_BLOCKS):
        without = information.copy()
        without[block] = 0
        changes.append(_solve(Noise(steps, without, tuning).products(columns), free)[0])
    return np.std(changes, axis=0) * math.sqrt(_JACKKNIFE_BLOCKS - 1)


def _solve_determined(
    products: np.ndarray, may_move: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The change, its sigmas, and which unknowns are determined. The others are held.

    Holding one can cost another its determination, so they are held one at a time, worst first.
    """
    limits = np.array([*(unknown.limit for unknown in UNKNOWNS), np.inf, np.inf]) / _EXPECTED
    free, sigmas = may_move.copy(), np.ones(len(limits))
    while True:
        change, free_sigmas = _solve(products, free)
        sigmas = np.where(free, free_sigmas, sigmas)
        excess = free * sigmas / np.maximum(limits, np.abs(change) / CLEAR_SIGMAS)
        if excess.max() <= 1:
            return change, sigmas, free
        free[excess.argmax()] = False


def _solve(products: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The change of the free unknowns, and its sigmas, which count the doubt in the held ones.

    `products` are those of the instruments, the Jacobian and the residuals, in that order.
    """
    count = len(free)
    spread, coupling = products[:count, :count][free], products[:count, count:-1][free]
    prior = np.eye(free.sum())
    gain = np.linalg.inv(coupling[:, free] + prior)
    doubt = spread[:, free] + prior + coupling[:, ~free] @ coupling[:, ~free].T
    change, sigmas = np.zeros(count), np.ones(count)
    change[free] = gain @ products[:count, -1][free]
    sigmas[free] = np.sqrt(np.diag(gain @ doubt @ gain.T))
    return change, sigmas


class _Model:
    """Predicts each sighting from its report and the unknowns' values."""

    def __init__(self, reports: Reports, sightings: Mapping[int, Sighting], allowed_s: float):
        self._reports, self._allowed_s = reports, allowed_s
        self._rows = rows = np.array(sorted(sightings))
        seen = [sightings[row] for row in rows]
        self.times_s = reports.times_s[rows]
        self._axes = reports.level_axes()
        self._attitudes = np.array([sighting.ned_from_camera for sighting in seen])
        self._seen = np.array([sighting.step for sighting in seen])
        self._seen[:, :3] += [sighting.camera_ned_m for sighting in seen]
        self._log_scale = np.log([sighting.focal_scale for sighting in seen])
        self._seen[:, FOCAL] += self._log_scale
        self._datum_m = np.median([s.camera_ned_m[DOWN] for s in seen] - reports.ned_m[rows, DOWN])
        self._heights_m = [sighting.height_agl_m for sighting in seen]
        self.steps = channel_steps(self.times_s, np.array([s.view_centre_ne_m for s in seen]))
        self.information = np.array([sighting.information for sighting in seen])

        # Noise in a reported rate of turn would pass for motion, and so for a measured delay.
        # The rate in the pictures shares the motion and not the noise: it is the instrument.
        seen_turn = turning(self.times_s, self._attitudes_at_gnss(), np.ones(len(rows), bool))
        self._seen_rates = seen_turn.rate(self.times_s) * has_neighbours(self.times_s)[:, None]
        no_compass = reports.yaw_sigmas_deg[rows] >= _COURSE_LIKE_SIGMA_DEG
        self._seen_rates[no_compass | ~reports.has_yaw[rows], 2] = 0

        for index in np.flatnonzero(~reports.has_yaw[rows]):
            heading = self.information[index, HEADING].copy()
            self.information[index] -= np.outer(heading, heading) / (heading[HEADING] + 1e-3)

        effects = np.array([channel_effects(sighting) for sighting in seen])
        self.information = effects.swapaxes(1, 2) @ self.information @ effects
        self._channels_from_sighting = np.linalg.pinv(effects)

    def _attitudes_at_gnss(self) -> np.ndarray:
        """(N, 3, 3) attitudes that the pictures give from the reported positions."""
        pinned = np.diag(_PINNED_SIGMAS**-2)
        wanted = -self._seen
        wanted[:, :3] += self._reports.ned_m[self._rows] + [0, 0, self._datum_m]
        wanted[:, FOCAL] += self._log_scale
        change = np.linalg.solve(self.information + pinned, pinned @ wanted[..., None])[..., 0]
        return Rotation.from_rotvec((self._seen + change)[:, TURN]).as_matrix() @ self._attitudes

    def shows_focal_length(self) -> bool:
        descent = np.median(self._attitudes[:, 2, 0])
        low_m, high_m = np.quantile(self._heights_m, [0.05, 0.95])
        is_oblique = descent < math.cos(math.radians(_FOCAL_OFF_NADIR_DEG))
        climb_m = np.diff(np.quantile(self._reports.ned_m[self._rows, DOWN], [0.05, 0.95]))[0]
        return bool(is_oblique or min(climb_m, high_m - low_m) > _FOCAL_CLIMB_SHARE * high_m)

    def values_of(self, calibration: Calibration, offset: MapOffset) -> np.ndarray:
        mount = rotation_from_angles(
            calibration.roll_deg, calibration.pitch_deg, calibration.yaw_deg
        )
        return np.array(
            [
                *Rotation.from_matrix(mount).as_rotvec(degrees=True) @ self._axes,
                1000 * (self._allowed_s if calibration.delay_s is None else calibration.delay_s),
                100 * (calibration.focal_scale - 1),
                offset.north_m,
                offset.east_m,
                self._datum_m,
                0.0,
            ]
        )

    def calibration_of(self, values: np.ndarray) -> Calibration:
        """Raises pydantic's `ValidationError` for values that no aircraft has."""
        roll_deg, pitch_deg, yaw_deg = angles_from_rotation(self._mount(values))
        return Calibration(
            roll_deg=round(roll_deg, 3) + 0.0,
            pitch_deg=round(pitch_deg, 3) + 0.0,
            yaw_deg=round(wrap_deg(yaw_deg), 3) + 0.0,
            delay_s=round(float(values[_DELAY]) / 1000, 4),
            focal_scale=round(1 + float(values[_FOCAL]) / 100, 5),
        )

    def linearise(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(N, SIZE) sightings less predictions, the Jacobian and its instruments, by channel."""
        reports, rows, times_s = self._reports, self._rows, self.times_s
        delay_s = values[_DELAY] / 1000 - self._allowed_s
        earlier = Rotation.from_rotvec(reports.turn.change(times_s, delay_s)).as_matrix()
        attitudes = earlier @ reports.attitudes[rows] @ self._mount(values)

        residuals = self._seen.copy()
        residuals[:, :3] -= reports.ned_m[rows] + reports.travel.change(times_s, delay_s)
        residuals[:, :3] -= [*values[_OFFSET], values[_DATUM]]
        # A heading far off must not leak into the tilt, so it is taken out first.
        aligned = np.array(
            [headed_as(*pair) for pair in zip(attitudes, self._attitudes, strict=True)]
        )
        heading = Rotation.from_matrix(aligned @ attitudes.swapaxes(1, 2))
        tilt = Rotation.from_matrix(self._attitudes @ aligned.swapaxes(1, 2))
        residuals[:, TURN] += tilt.as_rotvec() + heading.as_rotvec() * reports.has_yaw[rows, None]
        residuals[:, FOCAL] -= math.log(max(1 + values[_FOCAL] / 100, 0.1))
        residuals[:, DISTORTION] -= values[_DISTORTION]

        jacobian = np.zeros((len(rows), SIZE, len(values)))
        jacobian[:, TURN, _MOUNT] = aligned @ self._axes * _RADIAN
        jacobian[:, :3, _DELAY] = -reports.travel.rate(times_s - delay_s) / 1000
        jacobian[:, TURN, _DELAY] = -heading.apply(reports.turn.rate(times_s - delay_s)) / 1000
        jacobian[:, FOCAL, _FOCAL] = 1 / (100 + values[_FOCAL])
        jacobian[:, POSITION, _OFFSET] = np.eye(2)
        jacobian[:, DOWN, _DATUM] = jacobian[:, DISTORTION, _DISTORTION] = 1
        instruments = jacobian.copy()
        instruments[:, TURN, _DELAY] = -self._seen_rates / 1000
        channels = self._channels_from_sighting
        return (
            (channels @ residuals[..., None])[..., 0],
            channels @ jacobian,
            channels @ instruments,
        )

    def _mount(self, values: np.ndarray) -> np.ndarray:
        return Rotation.from_rotvec(self._axes @ values[_MOUNT], degrees=True).as_matrix()
