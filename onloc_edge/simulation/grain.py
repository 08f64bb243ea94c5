"""Grass and stones: from low down a map's pixels are a blur, where real ground shows detail."""

from functools import cache

import cv2
import numpy as np

from onloc_edge.simulation.noise import smooth_noise

# Two layers, with blobs of 10 and 56 cm. A prime side keeps their repeats out of step.
_TEXELS_M, _SIDE_PX, _BLOB_PX = (0.012, 0.07), 509, 8


def grain(origins_ne_m: np.ndarray, reach_ned_m: np.ndarray, footprint_m: np.ndarray) -> np.ndarray:
    """(rows, cols) noise of about unit variance, fixed to the surface that each pixel shows.

    A pixel shows the point `reach_ned_m`, (3, rows, cols), from its row's origin, (rows, 1, 2),
    and covers `footprint_m` of it.
    """
    total = np.zeros_like(footprint_m)
    for texel_m in _TEXELS_M:
        # It fades out before pixels outgrow it, or it would shimmer.
        strength = np.clip(1.5 - footprint_m / (2 * texel_m), 0, 1)
        if strength.any():
            start_px = np.moveaxis(origins_ne_m / texel_m % _SIDE_PX, -1, 0).astype(np.float32)
            y, x = start_px + reach_ned_m[:2] / texel_m
            total += strength * cv2.remap(
                _pattern(), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP
            )
    return total


@cache
def _pattern() -> np.ndarray:
    return smooth_noise(np.random.default_rng(0), _SIDE_PX, _SIDE_PX, _BLOB_PX, octaves=2)
