"""Faults of the camera and the telemetry, laid over any flight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from onloc_edge.observation import Observation


@dataclass(frozen=True)
class Moment:
    """Frame `now` of a flight, in a fault that began with frame `first`."""

    picture_at: Callable[[int], np.ndarray]
    observations: Sequence[Observation]
    first: int
    now: int

    @property
    def picture(self):
        return self.picture_at(self.now)

    @property
    def seen(self):
        return self.observations[self.now]

    @property
    def before(self):
        """The last observation before the fault."""
        return self.observations[self.first - 1]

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


def late(lag_s=0.0, growth=0.0) -> Fault:
    """The pictures fall behind their timestamps, at once or by a share of the time."""

    def fault(at):
        shown_s = max(at.seen.time_s - lag_s - growth * at.elapsed_s, at.before.time_s)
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


def frozen(*names) -> Fault:
    """The named readings keep their last values."""
    return lambda at: (at.picture, replace(at.seen, **{n: getattr(at.before, n) for n in names}))


def _warped(picture, affine, border=cv2.BORDER_CONSTANT):
    return cv2.warpAffine(picture, affine, picture.shape[1::-1], borderMode=border)
