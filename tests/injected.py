"""Faults of the camera and the telemetry, laid over any flight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from onloc_edge.geometry.attitude import rotation_from_angles
from onloc_edge.geometry.camera import Camera
from onloc_edge.observation import Observation


@dataclass(frozen=True)
class Moment:
    """Frame `now` of a flight, in a fault that began with frame `first`.

    Some faults need the `camera`, and each frame's true place in `track_ne_m`, (N, 2).
    """

    picture_at: Callable[[int], np.ndarray]
    observations: Sequence[Observation]
    first: int
    now: int
    camera: Camera | None = None
    track_ne_m: np.ndarray | None = None

    @property
    def picture(self):
        return self.picture_at(self.now)

    @property
    def seen(self):
        return self.observations[self.now]

    @property
    def before(self):
        """The last observation before the fault."""
        return self.observations[max(self.first - 1, 0)]

    @property
    def elapsed_s(self):
        return self.seen.time_s - self.before.time_s


Fault = Callable[[Moment], tuple[np.ndarray, Observation]]


def loop(frames, noise=2.0, jitter_share=0.0, black_every=None) -> Fault:
    """The last `frames` pictures come round again. Jitter is a share of the picture's width."""

    def fault(at):
        rng, step = np.random.default_rng(at.now), at.now - at.first
        picture = at.picture_at(max(at.first - frames + step % frames, 0))
        if black_every and step % black_every == black_every - 1:
            return np.zeros_like(picture), at.seen
        shift_px = rng.normal(0, jitter_share * picture.shape[1], 2)
        moved = _warped(picture, np.column_stack([np.eye(2), shift_px]), cv2.BORDER_REPLICATE)
        noisy = moved + noise * rng.standard_normal(picture.shape[:2], np.float32)[..., None]
        return np.clip(noisy, 0, 255).astype(np.uint8), at.seen

    return fault


def scaled(across, down) -> Fault:
    """A zoom, or a picture that a link has squeezed."""

    def fault(at):
        picture, scales = at.picture, np.array([across, down])
        centre_xy = (np.array(picture.shape[1::-1]) - 1) / 2
        return _warped(
            picture, np.column_stack([np.diag(scales), (1 - scales) * centre_xy])
        ), at.seen

    return fault


def bumped(roll_deg=0.0, pitch_deg=0.0, yaw_deg=0.0) -> Fault:
    """The camera turns on its mount, and no sensor shows it."""

    def fault(at):
        lens, turn = at.camera.pixel_from_ray(), rotation_from_angles(roll_deg, pitch_deg, yaw_deg)
        picture, moved = at.picture, lens @ turn.T @ np.linalg.inv(lens)
        return cv2.warpPerspective(picture, moved, picture.shape[1::-1]), at.seen

    return fault


def moving_scene(flow_ne_mps, height_share=0.0, entry_s=2.0) -> Fault:
    """A flowing layer, this share of the way up, that covers the view from the top down."""
    noise = np.random.default_rng(0).standard_normal((1024, 1024), np.float32)
    layers = [cv2.GaussianBlur(noise, (0, 0), size) * size for size in (1.5, 4, 12)]
    texture = np.clip(140 + 50 * sum(layers), 0, 255).astype(np.uint8)

    def fault(at):
        seen, picture = at.seen, at.picture.copy()
        headed = (
            each.yaw_deg for each in at.observations[at.now :: -1] if each.yaw_deg is not None
        )
        attitude = rotation_from_angles(seen.roll_deg, seen.pitch_deg, next(headed, 0.0))
        drop_m = seen.rel_alt_m - height_share * at.before.rel_alt_m
        ne_m = at.track_ne_m[at.now] - np.multiply(flow_ne_mps, at.elapsed_s)
        layer_from_ned = np.array([[drop_m, 0, ne_m[0]], [0, drop_m, ne_m[1]], [0, 0, 0.4]])
        from_pixel = layer_from_ned @ attitude @ np.linalg.inv(at.camera.pixel_from_ray())
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        layer = cv2.warpPerspective(
            texture, from_pixel, picture.shape[1::-1], flags=flags, borderMode=cv2.BORDER_WRAP
        )
        rows = round(len(picture) * at.elapsed_s / entry_s)
        picture[:rows] = layer[:rows, :, None]
        return picture, seen

    return fault


class Seamed:
    """An area whose map is shifted beyond a line through `at_ne_m`, square to `across_ne`."""

    def __init__(self, area, at_ne_m, across_ne, shift_ne_m):
        self._area, self._line, self._shift_ne_m = area, (at_ne_m, across_ne), shift_ne_m

    def __getattr__(self, name):
        return getattr(self._area, name)

    def read_grey(self, grid):
        (at_ne_m, across_ne), size = self._line, (grid.resolution_m, grid.rows, grid.cols)
        moved = type(grid).around(*(grid.centre_ne_m - self._shift_ne_m), *size)
        down, right = np.indices(size[1:]) - (np.array(size[1:]) - 1)[:, None, None] / 2
        ne_m = grid.centre_ne_m + np.dstack([-down, right]) * grid.resolution_m
        is_beyond = (ne_m - at_ne_m) @ across_ne > 0
        pairs = zip(self._area.read_grey(moved), self._area.read_grey(grid), strict=True)
        return tuple(np.where(is_beyond, far, near) for far, near in pairs)


def late(lag_s=0.0, growth=0.0, rewinds=False) -> Fault:
    """The pictures fall behind their timestamps, at once or by a share of the time."""

    def fault(at):
        shown_s = at.seen.time_s - lag_s - growth * at.elapsed_s
        shown_s = shown_s if rewinds else max(shown_s, at.before.time_s)
        times_s = np.array([each.time_s for each in at.observations])
        return at.picture_at(int(np.abs(times_s - shown_s).argmin())), at.seen

    return fault


def offset(per_s=False, **offsets) -> Fault:
    """The named readings step by so much, or drift by so much a second."""

    def fault(at):
        gain = at.elapsed_s if per_s else 1
        stated = {name: getattr(at.seen, name) for name in offsets}
        wrong = {
            name: value + gain * offsets[name]
            for name, value in stated.items()
            if value is not None
        }
        return at.picture, replace(at.seen, **wrong)

    return fault


def slewed(pitch_deg, rate_dps=15.0) -> Fault:
    """A gimbal reports a turn that it does not make."""

    def fault(at):
        share = min(rate_dps * at.elapsed_s / abs(pitch_deg), 1)
        return offset(pitch_deg=share * pitch_deg)(at)

    return fault


def frozen(*names) -> Fault:
    """The named readings keep their last values."""
    return lambda at: (at.picture, replace(at.seen, **{n: getattr(at.before, n) for n in names}))


def _warped(picture, affine, border=cv2.BORDER_CONSTANT):
    return cv2.warpAffine(picture, affine, picture.shape[1::-1], borderMode=border)
