"""What a view and a map of another day have in common: where the edges are and how they run."""

import cv2
import numpy as np

# Edges are weighed against those within this many pixels, which evens out light and contrast.
_CONTEXT = (15, 15)
# The response to about two grey levels of noise: anything weaker is not structure.
_NOISE_ENERGY, _NOISE_VARIANCE = 100.0, 4.0
# Brightness reverses with sun and season, so it counts for less than edges do.
_BRIGHTNESS_WEIGHT = 0.3


def orientation_features(grey: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(2, rows, cols) complex64 with no local mean, zero where not `valid`.

    The first channel is the gradient with its angle doubled, so that an edge matches its own
    negative. The second holds edge strength and local brightness, as real and imaginary parts.
    """
    image = grey.astype(np.float32)
    across, down = cv2.Sobel(image, -1, 1, 0), cv2.Sobel(image, -1, 0, 1)
    across2, down2 = across * across, down * down
    energy = across2 + down2
    weight = 1 / (energy + 0.5 * cv2.blur(energy, _CONTEXT) + _NOISE_ENERGY)
    brightness = image - cv2.blur(image, _CONTEXT)
    brightness /= np.sqrt(cv2.blur(brightness * brightness, _CONTEXT) + _NOISE_VARIANCE)
    inside = cv2.erode(valid.astype(np.uint8), np.ones((3, 3), np.uint8)).astype(np.float32)

    def centred(plane: np.ndarray) -> np.ndarray:
        return (plane - cv2.blur(plane, _CONTEXT)) * inside

    channels = np.empty((2, *grey.shape), np.complex64)
    channels[0].real = centred((across2 - down2) * weight)
    channels[0].imag = centred(2 * across * down * weight)
    channels[1].real = centred(energy * weight)
    channels[1].imag = brightness * inside * _BRIGHTNESS_WEIGHT
    return channels
