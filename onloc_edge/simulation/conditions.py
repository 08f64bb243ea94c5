"""Weather, season and the camera's flaws."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

# Enough noise samples that frames cut from them at random places look unrelated.
_NOISE_BANK_SIZE = 1 << 22
_NOISE_BANK_SIGMA = 16.0


@dataclass(frozen=True)
class Conditions:
    """How a frame differs from the map. The defaults are a clear day and a good camera."""

    # The distance at which haze leaves 5 % of the contrast.
    visibility_m: float = 15_000.0
    sun_bearing_deg: float = 160.0
    # -1 turns foliage lush, 0 leaves it as mapped and 1 turns it brown.
    season: float = 0.0
    saturation: float = 1.0
    exposure: float = 1.0
    gamma: float = 1.0
    # Positive for the red light of a low sun, negative for blue shade; 0.1 is strong.
    warmth: float = 0.0
    # How much light the shadows of clouds take from the ground, from 0 to 1.
    cloud_shadow: float = 0.0
    # The share of the ground hidden by cloud below the aircraft.
    cloud_cover: float = 0.0
    # Chooses the pattern of clouds, which stays fixed over the ground.
    cloud_seed: int = 0
    # The contrast of detail on the ground that is finer than any map; 0.1 is like grass.
    grain: float = 0.0
    blur_px: float = 0.5
    # The length of a sideways smear, as from a vibrating mount.
    smear_px: float = 0.0
    # One sigma, in grey levels.
    noise: float = 2.0

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Conditions":
        """Any day on which one would fly by sight."""
        return cls(
            visibility_m=float(np.exp(rng.uniform(np.log(4_000), np.log(30_000)))),
            sun_bearing_deg=rng.uniform(0, 360),
            season=rng.uniform(-0.6, 1.0),
            saturation=rng.uniform(0.7, 1.3),
            exposure=rng.uniform(0.7, 1.25),
            gamma=float(np.exp(rng.uniform(-0.25, 0.25))),
            warmth=rng.uniform(-0.08, 0.1),
            cloud_shadow=max(0.0, rng.uniform(-0.4, 0.45)),
            cloud_seed=int(rng.integers(1 << 30)),
            blur_px=rng.uniform(0.3, 1.0),
            noise=rng.uniform(1.0, 5.0),
        )


# The map's own colours, for tests of geometry.
IDEAL = Conditions(visibility_m=1e9, blur_px=0.0, noise=0.0)


def change_season(ground_bgr: np.ndarray, season: float) -> np.ndarray:
    """Shift colours towards brown or green, as far as each pixel is green."""
    if season == 0:
        return ground_bgr
    blue, green, red = cv2.split(ground_bgr)
    greenness = cv2.subtract(green, cv2.addWeighted(blue, 0.5, red, 0.5, 0))
    return cv2.merge(
        [
            cv2.addWeighted(channel, 1.0, greenness, shift * season, 0)
            for channel, shift in ((blue, 0.2), (green, -0.2), (red, 1.0))
        ]
    )


def photograph(
    light_bgr: np.ndarray, conditions: Conditions, rng: np.random.Generator
) -> np.ndarray:
    """What the lens and the sensor make of the light that reaches them."""
    frame = light_bgr
    if conditions.blur_px > 0:
        frame = cv2.GaussianBlur(frame, (0, 0), conditions.blur_px)
    if conditions.smear_px > 1:
        frame = cv2.blur(frame, (2 * round(conditions.smear_px / 2) + 1, 1))
    if (conditions.saturation, conditions.warmth, conditions.exposure) != (1, 0, 1):
        mix = conditions.saturation * np.eye(3) + (1 - conditions.saturation) / 3
        gains = conditions.exposure * (1 + conditions.warmth * np.array([[-1.0], [0.0], [1.0]]))
        frame = cv2.transform(frame, gains * mix)
    if conditions.gamma != 1:
        curve = 255 * np.linspace(0, 1, 256) ** conditions.gamma
        frame = cv2.LUT(frame, np.round(curve).astype(np.uint8))
    if conditions.noise > 0:
        bank = _noise_bank(frame.size)
        noise = bank[rng.integers(_NOISE_BANK_SIZE) :][: frame.size].reshape(frame.shape)
        gain = conditions.noise / _NOISE_BANK_SIGMA
        frame = cv2.addWeighted(frame, 1.0, noise, gain, -128 * gain)
    return frame


@cache
def _noise_bank(frame_size: int) -> np.ndarray:
    """Gaussian noise about 128. Drawing it afresh would cost a fifth of a frame's time."""
    noise = np.random.default_rng(0).standard_normal(_NOISE_BANK_SIZE + frame_size, np.float32)
    return np.clip(128.5 + _NOISE_BANK_SIGMA * noise, 0, 255).astype(np.uint8)
